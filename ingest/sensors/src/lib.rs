//! Other sensors' logs. Each format is read into [`Report`]s, and those are replayed as events.

mod audit;
mod dump;
mod format;
mod json;
mod kinds;
mod merge;
mod order;
mod read;
mod replay;
mod sensor_event;
mod serial_series;
mod serials;
mod shared;
mod shared_bytes;
mod syscall;

pub use dump::dump_as_audit;
pub use format::{Format, Sensor};
pub use merge::Stamp;
pub use read::{DateOptions, Error, ParsedEvent, ReadStats, Reader, SkippedLines, decompress};
pub use replay::{Coverage, Frontier, Limitation, Replay, SYNTHETIC_UIDS};
pub use sensor_event::*;
pub use serial_series::SerialSeries;
pub use shared_bytes::SharedBytes;
pub use syscall::Syscall;
