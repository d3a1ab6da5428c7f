//! Other sensors' logs. Each format is read into [`Report`]s, and those are replayed as events.

mod audit;
mod dump;
mod format;
mod json;
mod kinds;
mod machines;
mod merge;
mod order;
mod read;
mod replay;
mod report;
mod serials;
mod shared;
mod syscall;
mod text;

pub use dump::dump_as_audit;
pub use format::{Format, Sensor};
pub use machines::Series;
pub use merge::Stamp;
pub use read::{Error, Found, Options, Reader, Skipped, Tally, decompressed};
pub use replay::{Coverage, Frontier, Limitation, Replay, UNNUMBERED};
pub use report::*;
pub use syscall::Syscall;
pub use text::Text;
