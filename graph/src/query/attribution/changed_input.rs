//! A changed file or a pipe that a process took in, and what it was to that process.

use crate::{Edge, NodeId};

/// What a file is to the process that reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum InputRole {
    Code,
    Configuration,
    Data,
}

/// A file that had been changed when a process read it, or a pipe.
#[derive(Clone)]
pub(super) struct ChangedInput {
    pub node: NodeId,
    pub path: Vec<u8>,
    pub read: Edge,
    pub role: InputRole,
    /// The last write of each of the last writers, latest first.
    pub writes: Vec<Edge>,
    pub is_shared: bool,
    /// Whether the process read it before this activity, and may still hold it in memory.
    pub is_earlier: bool,
    /// Whether a daemon has since read another file of the same directory, as a worker takes its next job.
    pub is_superseded: bool,
}
