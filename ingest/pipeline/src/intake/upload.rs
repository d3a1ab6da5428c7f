//! The request and the reply with which the server's HTTP routes hand a piece of an agent's log to
//! the intake.
//!
//! The *intake* is the part of the server that reads growing logs, which it calls *streams*.

use std::sync::Arc;

use super::label::StreamKind;

/// One piece of an agent's log.
pub struct Upload {
    pub host: String,
    /// The id of the agent's enrolment. The host can enrol again once this one is revoked.
    pub sender: String,
    /// The name that the agent has given the log.
    pub name: String,
    pub kind: StreamKind,
    /// The position of `bytes` in the log.
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// Whether the agent claims that the log lacks records after its header, because a server had
    /// already acknowledged them.
    pub is_continuation: bool,
    /// Whether the agent claims that one of its earlier runs recorded the log.
    pub is_from_earlier_run: bool,
    /// Whether this piece ends the log.
    pub is_last: bool,
}

/// The server's answer to an [`Upload`].
pub enum UploadOutcome {
    /// This many bytes of the stream are durable. An upload is stored only if it begins where the
    /// stream ended, so any other number than the upload's end tells the agent where to continue.
    Received(u64),
    /// The stream accepts no more pieces.
    Closed,
    /// The server is too far behind with this host, and the agent must try again later.
    Busy,
    /// This server does not hold the host's lease.
    NotOwner,
    /// The piece is malformed, for the given reason.
    Invalid(String),
    /// The store could not be read or written.
    Failed(Arc<backtrail_graph::Error>),
}

pub(super) type Reply = Box<dyn FnOnce(UploadOutcome) + Send>;

/// An upload that is waiting for a group commit.
pub(super) struct Submission {
    pub upload: Upload,
    pub reply: Reply,
}
