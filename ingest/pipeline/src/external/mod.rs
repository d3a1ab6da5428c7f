//! The decoder for the logs of external sensors: auditd, Auditbeat, Tetragon and Tracee.
//!
//! An import has two steps. [`read`] adds a log's new events to the *journal* of their host and
//! sensor, and [`replay`] brings the graph's slices up to date with the journals. The journal is
//! needed because the meaning of a system call depends on all earlier calls, which may be in a log
//! that is imported later. With it, the graph depends only on which events the store has been given,
//! and not on their order of arrival.
//!
//! A journal is the sensor's events as the store keeps them. *Slices* are the stored batches of
//! edges and facts that a replay makes from them.

mod chunk;
mod journal;
mod machines;
mod merged;
mod partition;
mod replay;
mod resume;

pub use self::partition::ExternalLogSummary;
pub(crate) use self::partition::{JournalOptions, read};
pub(crate) use self::replay::replay_host;
pub use self::replay::{ReplaySummary, replay};
