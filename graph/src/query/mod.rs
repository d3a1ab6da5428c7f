//! The questions. The CLI and the REST API both ask them through these functions.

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
mod matches;
mod no_match;
mod node;
mod path;
mod related;
mod roots;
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
pub use around::{STORY_MAX_NODES, story};
pub use budget::{Budget, Cancel, Limit};
pub use path::path;
pub use search::{DEFAULT_PAGE, MAX_PAGE, Search, Sighting, search, sightings};
pub use show::{Show, show};
pub use status::{hosts, status};
pub use story::STORY_NODES;
pub use target::Target;
pub use trace::{DEFAULT_MAX_NODES, Granularity, Trace, View, trace};
