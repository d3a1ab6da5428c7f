//! The units of simulated time, which is counted in nanoseconds on the boot clock.
//!
//! A *key* is the 64-bit id by which the log refers to a process or object.

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

/// The length of the collector's window. In each window it describes a key once, and drops
/// repeated reads.
pub const WINDOW_NS: u64 = 10 * SECOND;
