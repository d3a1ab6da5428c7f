//! Decides whether the server can verify a log that an agent begins to upload, and if not, whether
//! that is suspicious enough for an alert.
//!
//! An agent can always claim that the server has lost the start of a log, so the server relies on
//! its own state. The inbox has a *marker* for each sender from which the server has had a log under
//! its present key. A backup does not copy the inbox, and a new enrolment is a new sender. So the
//! marker is absent exactly when the server has a reason of its own to be missing something, and the
//! first log that its key opens ends that excuse.
//!
//! Logs that were recorded before the enrolment arrive first. The root secret of their seal is sent
//! only later, and is lost if the agent was killed. Such logs therefore set only a *provisional*
//! marker, which excuses a missing root secret and nothing else. The marker becomes final with the
//! first other log that the key opens, which at the latest is the log of the run that enrolled, or
//! else when its deadline passes.
//!
//! The *inbox* is the store's table of uploads, and a *sender* is one enrolment of an agent. A
//! seal's *root secret* is in the log's header, encrypted to the server's key, which thus *opens*
//! it.

use std::sync::Arc;

use backtrail_event::seal::SecretKey;
use backtrail_event::{Header, Scanner};
use backtrail_graph::{Graph, InboxOp, Result, SourceOrigin, Time};

use super::stream::Stream;
use super::upload::Upload;
use crate::recording::Unverifiable;

/// How long a marker stays provisional.
const PROVISIONAL_NS: u64 = 24 * 3600 * 1_000_000_000;
/// The frame stream of the recorder's own records. Each of its checkpoint records adds a frame there.
const AGENT_STREAM: u16 = u16::MAX;

/// A sender's row in the inbox. Its value is the server's public key, which in a provisional marker
/// is followed by a space and the deadline.
pub(super) struct SenderMarker {
    name: String,
    value: String,
}

/// What a sender's marker says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SenderStatus {
    /// The sender has no marker for the server's present key.
    Unknown,
    Provisional,
    /// The sender's marker is final.
    Known,
}

impl SenderMarker {
    fn new(sender: &str, key: &SecretKey) -> Self {
        Self { name: format!("sender/{sender}"), value: key.public().to_string() }
    }

    /// Returns a final marker if the sender has none stored. A stream that came with an upgrade or a
    /// migration has no marker until it is closed.
    pub fn if_missing(graph: &Graph, sender: &str, key: &SecretKey) -> Result<Option<Self>> {
        let marker = Self::new(sender, key);
        Ok(graph.read_checkpoint(&marker.name)?.is_none().then_some(marker))
    }

    fn provisional(self, now: Time) -> Self {
        Self { value: format!("{} {}", self.value, now.0 + PROVISIONAL_NS), ..self }
    }

    /// Returns the status that a `stored` row gives, by comparing it with this final marker.
    fn status(&self, stored: &[u8], now: Time) -> SenderStatus {
        let Some(suffix) = stored.strip_prefix(self.value.as_bytes()) else {
            return SenderStatus::Unknown;
        };
        match String::from_utf8_lossy(suffix).trim().parse::<u64>() {
            Ok(deadline) if now.0 < deadline => SenderStatus::Provisional,
            _ => SenderStatus::Known,
        }
    }

    /// Returns the operation that stores the marker, in the inbox's table of checkpoints.
    pub fn inbox_op(&self) -> InboxOp<'_> {
        InboxOp::SetCheckpoint(&self.name, Some(self.value.clone().into_bytes()))
    }
}

/// The decision on a new recording.
pub(super) struct Admission {
    /// The reason why the recording cannot be verified, if there is one.
    pub unverifiable: Option<Unverifiable>,
    /// The marker to write together with the recording's first piece.
    pub marker: Option<SenderMarker>,
}

/// Decides on the recording whose first piece is `upload`. `streams` are its host's other streams.
pub(super) fn admit(
    graph: &Graph,
    key: &SecretKey,
    upload: &Upload,
    header: &Header,
    streams: &[Arc<Stream>],
) -> Result<Admission> {
    let Some(seal) = &header.seal else {
        return Ok(Admission { unverifiable: None, marker: None });
    };
    let marker = SenderMarker::new(&upload.sender, key);
    let is_senders_verifiable =
        |stream: &Arc<Stream>| stream.label.sender == upload.sender && stream.label.is_verifiable();
    let status = match graph.read_checkpoint(&marker.name)? {
        Some(stored) => marker.status(&stored, Time::now()),
        None if streams.iter().any(is_senders_verifiable) => SenderStatus::Known,
        None => SenderStatus::Unknown,
    };
    let is_sealed_to_key = seal.opens_with(key);
    // Agents of release 0.1.0 do not say that a log is a continuation.
    let is_continuation = upload.is_continuation
        || (status == SenderStatus::Unknown && lacks_start(graph, upload, header));
    let precedes_enrolment = seal.commitment.is_some() && upload.is_from_earlier_run;
    let unverifiable = match status {
        _ if is_sealed_to_key && !is_continuation => None,
        SenderStatus::Unknown => Some(Unverifiable::Expected),
        SenderStatus::Provisional
            if precedes_enrolment && seal.root.is_empty() && !is_continuation =>
        {
            Some(Unverifiable::Expected)
        }
        _ => Some(Unverifiable::Unexplained),
    };
    let marker = match status {
        _ if !is_sealed_to_key => None,
        SenderStatus::Unknown if precedes_enrolment => Some(marker.provisional(Time::now())),
        SenderStatus::Provisional if precedes_enrolment => None,
        _ => Some(marker),
    };
    Ok(Admission { unverifiable, marker })
}

/// Whether the log that `upload` begins lacks its first frames, judging by their sequence numbers.
/// If those do not settle it, the log is taken for a continuation if the store has part of its session.
fn lacks_start(graph: &Graph, upload: &Upload, header: &Header) -> bool {
    let mut frames = &upload.bytes[..];
    if Header::read(&mut frames).is_err() {
        return false;
    }
    let mut scanner = Scanner::new(header, upload.bytes.len() - frames.len());
    scanner.feed(frames);
    let mut events = Vec::new();
    while scanner.next_frame(&mut events) {
        let (stream, sequence, _) = scanner.last_frame();
        let is_first = scanner.summary().frames == 1;
        if stream == AGENT_STREAM || (is_first && sequence > 0) {
            return sequence > 0;
        }
    }
    let fingerprint = header.fingerprint();
    let earlier_parts = graph.sources_where(|source| {
        source.id.origin == SourceOrigin::Agent
            && source.host() == upload.host
            && source.seal.as_ref().map(|seal| &seal.fingerprint) == fingerprint.as_ref()
    });
    !earlier_parts.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provisional_marker_becomes_final_when_its_time_is_up() {
        let key = SecretKey::generate();
        let stored = SenderMarker::new("agent", &key).provisional(Time(5)).value;
        let status =
            |key, now| SenderMarker::new("agent", key).status(stored.as_bytes(), Time(now));
        assert_eq!(status(&key, 6), SenderStatus::Provisional);
        assert_eq!(status(&key, 5 + PROVISIONAL_NS), SenderStatus::Known);
        assert_eq!(status(&SecretKey::generate(), 6), SenderStatus::Unknown);
    }
}
