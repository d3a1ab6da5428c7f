//! Decides whether the server can verify a log that an agent begins, and if not, whether that is suspicious.
//!
//! An agent can always claim that the server has lost a log's start, so the server goes by its own state.
//! The inbox has a *marker* for each sender whose log the server has had under its present key. A backup does
//! not copy the inbox, and a new enrolment is a new sender. So the marker is absent exactly when the
//! server has a reason of its own to be missing something, and the first log that it can open ends that.
//!
//! Logs from before enrolment come first, and one whose run was killed has lost its deferred root. So they set
//! only a provisional marker, which excuses that loss and nothing else. It becomes final with the first other
//! log that opens, which is the enrolling run's at the latest, or else when its time is up.

use std::sync::Arc;

use backtrail_event::seal::SecretKey;
use backtrail_event::{Header, Scanner};
use backtrail_graph::{Graph, InboxOp, Result, SourceOrigin, Time};

use super::Upload;
use super::stream::Stream;
use crate::recording::Unverifiable;

const PROVISIONAL_NS: u64 = 24 * 3600 * 1_000_000_000;
/// The lane of the recorder's own records, which every checkpoint adds a frame to.
const AGENT_LANE: u16 = u16::MAX;

/// A row of the inbox that holds the server's public key, and for a provisional marker also its deadline.
pub(super) struct SenderMarker {
    name: String,
    value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SenderStatus {
    Unknown,
    Provisional,
    Known,
}

impl SenderMarker {
    fn new(sender: &str, key: &SecretKey) -> Self {
        Self { name: format!("sender/{sender}"), value: key.public().to_string() }
    }

    /// A stream that came with an upgrade or a migration has no marker until it is closed.
    pub fn if_missing(graph: &Graph, sender: &str, key: &SecretKey) -> Result<Option<Self>> {
        let marker = Self::new(sender, key);
        Ok(graph.read_checkpoint(&marker.name)?.is_none().then_some(marker))
    }

    fn provisional(self, now: Time) -> Self {
        Self { value: format!("{} {}", self.value, now.0 + PROVISIONAL_NS), ..self }
    }

    /// Compares a stored row with this marker, which is a final one.
    fn status(&self, stored: &[u8], now: Time) -> SenderStatus {
        let Some(rest) = stored.strip_prefix(self.value.as_bytes()) else {
            return SenderStatus::Unknown;
        };
        match String::from_utf8_lossy(rest).trim().parse::<u64>() {
            Ok(deadline) if now.0 < deadline => SenderStatus::Provisional,
            _ => SenderStatus::Known,
        }
    }

    pub fn inbox_op(&self) -> InboxOp<'_> {
        InboxOp::SetCheckpoint(&self.name, Some(self.value.clone().into_bytes()))
    }
}

pub(super) struct Admission {
    pub unverifiable: Option<Unverifiable>,
    /// It is to be written together with the log's first piece.
    pub marker: Option<SenderMarker>,
}

/// `upload` is the first piece of a recording, and `streams` are its host's other streams.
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
    let is_own = |it: &Arc<Stream>| it.label.sender == upload.sender && it.label.is_verifiable();
    let standing = match graph.read_checkpoint(&marker.name)? {
        Some(stored) => marker.status(&stored, Time::now()),
        None if streams.iter().any(is_own) => SenderStatus::Known,
        None => SenderStatus::Unknown,
    };
    let opens = seal.opens_with(key);
    // Agents of release 0.1.0 do not say that a log is a continuation.
    let is_continuation = upload.is_continuation
        || (standing == SenderStatus::Unknown && lacks_start(graph, upload, header));
    let precedes_enrolment = seal.commitment.is_some() && upload.is_from_earlier_run;
    let unverifiable = match standing {
        _ if opens && !is_continuation => None,
        SenderStatus::Unknown => Some(Unverifiable::Expected),
        SenderStatus::Provisional
            if precedes_enrolment && seal.root.is_empty() && !is_continuation =>
        {
            Some(Unverifiable::Expected)
        }
        _ => Some(Unverifiable::Unexplained),
    };
    let marker = match standing {
        _ if !opens => None,
        SenderStatus::Unknown if precedes_enrolment => Some(marker.provisional(Time::now())),
        SenderStatus::Provisional if precedes_enrolment => None,
        _ => Some(marker),
    };
    Ok(Admission { unverifiable, marker })
}

/// Goes by the sequence numbers of the first frames. If they do not tell, a session that the store has part of is
/// taken to go on.
fn lacks_start(graph: &Graph, upload: &Upload, header: &Header) -> bool {
    let mut frames = &upload.bytes[..];
    if Header::read(&mut frames).is_err() {
        return false;
    }
    let mut scanner = Scanner::new(header, upload.bytes.len() - frames.len());
    scanner.feed(frames);
    let mut events = Vec::new();
    while scanner.next_frame(&mut events) {
        let (lane, sequence, _) = scanner.last_frame();
        let is_first = scanner.summary().frames == 1;
        if lane == AGENT_LANE || (is_first && sequence > 0) {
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
        let standing =
            |key, now| SenderMarker::new("agent", key).status(stored.as_bytes(), Time(now));
        assert_eq!(standing(&key, 6), SenderStatus::Provisional);
        assert_eq!(standing(&key, 5 + PROVISIONAL_NS), SenderStatus::Known);
        assert_eq!(standing(&SecretKey::generate(), 6), SenderStatus::Unknown);
    }
}
