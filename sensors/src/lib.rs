//! Other sensors' logs. Each format is read into [`Report`]s, and those are replayed as events.

mod format;
#[allow(dead_code)]
mod json;
mod report;
mod syscall;

pub use format::{Format, Sensor};
pub use report::*;
pub use syscall::Syscall;
