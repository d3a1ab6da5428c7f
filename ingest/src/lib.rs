//! From a log to the graph: order its events, resolve them into edges and facts, store those.

mod import;
mod order;
mod resolve;

pub use import::{Error, Imported, import};
