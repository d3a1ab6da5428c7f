//! The stages of a recording, which the recorder reports to its caller as it reaches them.

use crate::Error;

/// A stage that the caller may need to act on, or to tell its user about.
pub enum Progress<'a> {
    /// Everything in scope is being recorded, and the processes that were already running have their
    /// snapshots.
    Ready,
    /// The command, if there is one, has been started.
    Started,
    /// The command has ended, but this many threads of its descendants are still running.
    WaitingForThreads(u64),
    /// A critical event has just been written to the log, and must be passed on at once.
    Urgent,
    /// Only the last records remain to be written.
    Ending,
    /// The recording has failed. The command is left to finish.
    Failed(&'a Error),
}
