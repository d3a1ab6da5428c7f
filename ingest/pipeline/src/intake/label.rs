//! The *label* of a stream, which says whose log it is, so that a server can resume the stream after
//! a restart.
//!
//! Layout: one JSON object in the inbox, under the stream's key. Crash rule: a stream exists for as
//! long as its label does. The label is written with the first piece and deleted by the last commit.
//!
//! A *stream* is a log that arrives in *pieces*, and the *inbox* is the store's table of those.

use backtrail_graph::{Error, InboxOp, Result, SourceId, SourceOrigin};
use serde::{Deserialize, Serialize};

use crate::recording::Unverifiable;

/// The sensor name in the source of an audit stream. The stream's events go to its host's journal,
/// so it has a source of its own only to hold a gap.
const AUDIT_STREAM_SENSOR: &str = "audit-stream";

/// The format of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StreamKind {
    /// A `.btl` log, whose first piece has its whole header.
    Recording,
    /// An audit log, whose pieces are whole lines.
    Audit,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Label {
    pub host: String,
    /// The id of the enrolment of the agent that sends the stream.
    pub sender: String,
    /// The name that the agent has given the log.
    pub name: String,
    pub kind: StreamKind,
    /// Whether the stream had received its last piece when the label was written.
    pub is_closed: bool,
    /// The reason why the log's seal cannot be verified, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unverifiable: Option<Unverifiable>,
}

impl Label {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(|_| Error::Corrupt("a stream's label"))
    }

    /// Whether the stream is a recording with no known obstacle to verifying it.
    pub fn is_verifiable(&self) -> bool {
        self.kind == StreamKind::Recording && self.unverifiable.is_none()
    }

    pub fn source_id(&self) -> SourceId {
        let sensor = match self.kind {
            StreamKind::Recording => SourceId::RECORDER,
            StreamKind::Audit => AUDIT_STREAM_SENSOR,
        };
        SourceId::new(SourceOrigin::Agent, &self.host, sensor, &self.name)
    }

    /// Returns the operation that stores this label for the stream `key`.
    pub fn inbox_op<'a>(&self, key: &'a str) -> InboxOp<'a> {
        InboxOp::SetLabel(key, Some(serde_json::to_vec(self).expect("a label is plain data")))
    }
}

/// Returns the host that a stored label names.
pub fn host_of_label(bytes: &[u8]) -> Result<String> {
    Ok(Label::parse(bytes)?.host)
}
