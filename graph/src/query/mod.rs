//! The questions. The CLI and the REST API both ask them through these functions.

mod across;
mod answer;
mod around;
mod budget;
mod candidates;
mod condition;
mod coverage;
mod edge;
mod glob;
pub(crate) mod holders;
mod json;
mod kinds;
mod matches;
mod no_match;
mod node;
mod path;
mod related;
mod rivals;
mod roots;
mod seals;
mod search;
mod show;
mod site;
mod status;
mod story;
mod subgraph;
mod target;
mod trace;
mod tracer;
mod walk;

pub use answer::*;
pub use around::{STORY_MAX_NODES, story, story_with_extra_roots};
pub use budget::{Budget, CancelToken, Limit};
pub use kinds::SourceKind;
pub use path::path;
pub use seals::{HostSeal, ImportSeal, Session, Sessions, sessions};
pub use search::{
    DEFAULT_PAGE_SIZE, LatestMatchesQuery, MAX_PAGE_SIZE, SearchQuery, latest_matches, search,
};
pub use show::{ShowQuery, show};
pub use status::{hosts, status};
pub use story::MAX_SHOWN_STORY_NODES;
pub use target::Target;
pub use trace::{DEFAULT_MAX_NODES, Granularity, TraceQuery, View, trace};
