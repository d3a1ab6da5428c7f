//! The questions. The CLI and the REST API both ask them through these functions.

mod answer;
mod coverage;
mod holders;
mod node;
mod place;
mod related;
mod resolve;
mod search;
mod status;
mod story;
mod target;
mod trace;
mod walk;

pub use answer::*;
pub use holders::{holder, holders_under};
pub use search::{Search, search};
pub use status::status;
pub use target::Target;
pub use trace::{DEFAULT_MAX_NODES, Granularity, Trace, View, trace};
