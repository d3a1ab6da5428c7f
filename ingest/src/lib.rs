//! From a log to the graph: order its events, resolve them into edges and facts, store those.

mod cgroup;
mod import;
mod order;
mod redact;
mod resolve;
mod run;

pub use import::{Error, Import, Imported, import};
pub use redact::Redaction;
