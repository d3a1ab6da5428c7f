//! From a log to the graph: order its events, resolve them into edges and facts, store those.

mod cgroup;
mod import;
pub mod intake;
mod progress;
mod redact;
mod resolve;
mod run;
mod sensed;

pub use backtrail_sensors::Options;
pub use import::{Error, Import, Imported, Taken, import};
pub use progress::{Observer, Progress};
pub use redact::Redaction;
pub use resolve::sequence;
pub use sensed::{Replayed, Sensed, replay};
