//! The thread that validates agents' uploads and writes them to the inbox. It gathers the uploads of
//! many hosts into one durable write, a *group commit*, and acknowledges each only after that.
//!
//! Each upload is a *piece* of a *stream*, which is one growing log, and the *inbox* is the store's
//! table of them. `label.rs` explains *labels*, `continuity.rs` *markers*, and `lease.rs` *fences*.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use backtrail_event::Header;
use backtrail_graph::{Error, Graph, InboxOp};

use super::continuity::{self, SenderMarker};
use super::label::{Label, StreamKind};
use super::state::Intake;
use super::stream::{Arrival, Stream};
use super::upload::{Reply, Submission, Upload, UploadOutcome};

/// The least time between the starts of two commits.
const COMMIT_INTERVAL: Duration = Duration::from_millis(15);
/// A commit takes no further upload once it has this many bytes.
const MAX_COMMIT_BYTES: usize = 16 << 20;
/// The limit of an uploaded log's header. Every answer about the host repeats part of the header.
const MAX_HEADER_BYTES: usize = 16 << 10;
/// The limit of the bytes that have been received and not yet read, which the busy hosts share
/// equally. Each host's share is clamped to the two limits below.
const TOTAL_BACKLOG_BYTES: u64 = 256 << 20;
const MIN_HOST_BACKLOG_BYTES: u64 = 64 << 10;
const MAX_HOST_BACKLOG_BYTES: u64 = 16 << 20;
const MAX_STREAMS_PER_HOST: usize = 4;

/// The changes that a valid upload makes.
struct Accepted {
    stream: Arc<Stream>,
    /// The upload's position in the stream.
    offset: u64,
    /// The number of bytes to append. It is 0 if the upload only closes the stream.
    len: u64,
    /// The streams that the upload closes.
    closed: Vec<Arc<Stream>>,
    marker: Option<SenderMarker>,
}

/// Commits the submitted uploads in groups, until it receives `None`.
pub(super) fn run(intake: &Intake, submissions: &Receiver<Option<Submission>>) {
    while let Ok(Some(first)) = submissions.recv() {
        let start = Instant::now();
        let mut group = vec![first];
        let mut bytes = 0;
        let mut is_stopping = false;
        for submission in submissions.try_iter() {
            let Some(submission) = submission else {
                is_stopping = true;
                break;
            };
            bytes += submission.upload.bytes.len();
            group.push(submission);
            if bytes > MAX_COMMIT_BYTES {
                break;
            }
        }
        commit(intake, group);
        if is_stopping {
            return;
        }
        thread::sleep(COMMIT_INTERVAL.saturating_sub(start.elapsed()));
    }
}

/// Validates a group of uploads, writes the valid ones, and replies to each.
fn commit(intake: &Intake, group: Vec<Submission>) {
    let _commit_guard = intake.commit_lock.lock();
    let mut hosts = HashSet::new();
    let mut accepted = Vec::new();
    let mut pieces = Vec::new();
    let mut replies = Vec::<Reply>::new();
    for Submission { upload, reply } in group {
        // An upload is validated against the state before the commit, so each host gets only one.
        if !hosts.insert(upload.host.clone()) {
            reply(UploadOutcome::Busy);
            continue;
        }
        match validate(intake, &upload) {
            Ok(changes) => {
                accepted.push(changes);
                pieces.push(upload.bytes);
                replies.push(reply);
            }
            Err(outcome) => reply(outcome),
        }
    }
    let results = write(intake, &accepted, pieces);
    for ((changes, result), reply) in accepted.iter().zip(results).zip(replies) {
        match result {
            Ok(()) => reply(UploadOutcome::Received(changes.apply(intake))),
            Err(error) => reply(UploadOutcome::Failed(error)),
        }
    }
}

/// Makes the accepted uploads durable, and returns the result for each. `pieces` has their bytes.
fn write(
    intake: &Intake,
    accepted: &[Accepted],
    pieces: Vec<Vec<u8>>,
) -> Vec<Result<(), Arc<Error>>> {
    let graph = &intake.graph;
    let mut inbox_ops = Vec::new();
    for (changes, bytes) in accepted.iter().zip(pieces) {
        if changes.len > 0 {
            let stream = changes.stream.key();
            inbox_ops.push(InboxOp::PutPiece { stream, offset: changes.offset, bytes });
        }
    }
    if !intake.needs_leases {
        inbox_ops.extend(accepted.iter().flat_map(Accepted::metadata_ops));
        return vec![commit_inbox(graph, inbox_ops); accepted.len()];
    }
    // In a cluster, each host's metadata is written after the pieces, behind that host's own fence.
    let pieces_result = commit_inbox(graph, inbox_ops);
    let write_metadata = |changes: &Accepted| {
        pieces_result.clone()?;
        commit_inbox(&changes.stream.graph, changes.metadata_ops())
    };
    accepted.iter().map(write_metadata).collect()
}

fn commit_inbox(graph: &Graph, inbox_ops: Vec<InboxOp<'_>>) -> Result<(), Arc<Error>> {
    if inbox_ops.is_empty() {
        return Ok(());
    }
    graph.commit_inbox(inbox_ops).map_err(Arc::new)
}

impl Accepted {
    /// Returns the operations that store the labels of the new and the closed streams, and the
    /// sender's marker.
    fn metadata_ops(&self) -> Vec<InboxOp<'_>> {
        let mut inbox_ops = Vec::new();
        if self.offset == 0 {
            inbox_ops.push(self.stream.label.inbox_op(self.stream.key()));
        }
        for stream in &self.closed {
            let label = Label { is_closed: true, ..stream.label.clone() };
            inbox_ops.push(label.inbox_op(stream.key()));
        }
        if let Some(marker) = &self.marker {
            inbox_ops.push(marker.inbox_op());
        }
        inbox_ops
    }

    /// Applies the changes in memory, once they are durable. Returns the stream's new length.
    fn apply(&self, intake: &Intake) -> u64 {
        let stream = &self.stream;
        let received_bytes = stream.received_bytes.load(SeqCst) + self.len;
        if self.len > 0 {
            stream.arrivals.lock().push_back(Arrival { end: received_bytes, time: Instant::now() });
        }
        let is_new = stream.received_bytes.swap(received_bytes, SeqCst) == 0;
        if is_new {
            intake.host(&stream.label.host).streams.lock().push(stream.clone());
        }
        for closed in &self.closed {
            closed.is_closed.store(true, SeqCst);
        }
        intake.enqueue(stream);
        received_bytes
    }
}

/// Decides what an upload changes. If it is not to be written, the error is the reply to it.
fn validate(intake: &Intake, upload: &Upload) -> Result<Accepted, UploadOutcome> {
    let graph = intake.graph_of(&upload.host).ok_or(UploadOutcome::NotOwner)?;
    let streams = intake.host(&upload.host).streams.lock().clone();
    let existing = streams.iter().find(|stream| stream.label.name == upload.name);
    let len = upload.bytes.len() as u64;
    let mut accepted = match existing {
        Some(stream) if stream.is_closed.load(SeqCst) || stream.label.kind != upload.kind => {
            return Err(UploadOutcome::Closed);
        }
        Some(stream) => Accepted {
            stream: stream.clone(),
            offset: upload.offset,
            len,
            closed: Vec::new(),
            marker: None,
        },
        None => begin_stream(intake, graph, upload, &streams)?,
    };

    let received_bytes = accepted.stream.received_bytes.load(SeqCst);
    let is_repeat = received_bytes > 0 && upload.offset.checked_add(len) == Some(received_bytes);
    if upload.is_last && is_repeat {
        // These bytes have arrived before, but not as the last piece. So only the close is new.
        accepted.len = 0;
    } else if upload.offset != received_bytes {
        return Err(UploadOutcome::Received(received_bytes));
    } else if (existing.is_none() && streams.len() >= MAX_STREAMS_PER_HOST)
        || is_over_backlog_limit(intake, &streams)
    {
        return Err(UploadOutcome::Busy);
    }
    if upload.is_last {
        accepted.closed.push(accepted.stream.clone());
    }

    // While a verifiable stream is open, it stands in for its sender's marker.
    let closes_verifiable_stream = accepted
        .closed
        .iter()
        .any(|stream| stream.label.sender == upload.sender && stream.label.is_verifiable());
    if closes_verifiable_stream
        && accepted.marker.is_none()
        && let Some(sealing) = &intake.policy.sealing
    {
        let graph = &accepted.stream.graph;
        accepted.marker =
            SenderMarker::if_missing(graph, &upload.sender, &sealing.key).map_err(failed)?;
    }
    Ok(accepted)
}

/// Validates an upload for a stream that the intake does not have, and creates the stream.
/// `streams` are the host's other streams.
fn begin_stream(
    intake: &Intake,
    graph: Graph,
    upload: &Upload,
    streams: &[Arc<Stream>],
) -> Result<Accepted, UploadOutcome> {
    let mut label = Label {
        host: upload.host.clone(),
        sender: upload.sender.clone(),
        name: upload.name.clone(),
        kind: upload.kind,
        is_closed: false,
        unverifiable: None,
    };
    match graph.find_source(&label.source_id()) {
        // A restored backup has the source but not its stream. The agent must not take the log for
        // finished, but must send the remainder under another name.
        Some(source) if upload.offset > 0 && !source.state.is_finished() => {
            return Err(UploadOutcome::Received(0));
        }
        Some(_) => return Err(UploadOutcome::Closed),
        None if upload.offset > 0 || upload.bytes.is_empty() => {
            return Err(UploadOutcome::Received(0));
        }
        None => {}
    }
    let mut marker = None;
    if upload.kind == StreamKind::Recording {
        let header = read_header(&upload.bytes)?;
        if let Some(sealing) = &intake.policy.sealing {
            let admission = continuity::admit(&graph, &sealing.key, upload, &header, streams)
                .map_err(failed)?;
            label.unverifiable = admission.unverifiable;
            marker = admission.marker;
        }
    }
    // An agent sends its logs in order, so its earlier logs of this kind will get no more pieces.
    let closed = streams
        .iter()
        .filter(|stream| stream.label.kind == upload.kind && !stream.is_closed.load(SeqCst))
        .cloned()
        .collect();
    let stream = Arc::new(Stream::new(graph, label));
    Ok(Accepted { stream, offset: 0, len: upload.bytes.len() as u64, closed, marker })
}

/// Whether the `streams` of one host have more unread bytes than the host's share.
fn is_over_backlog_limit(intake: &Intake, streams: &[Arc<Stream>]) -> bool {
    let share = TOTAL_BACKLOG_BYTES / intake.busy_hosts.load(SeqCst).max(1) as u64;
    let backlog_bytes: u64 = streams.iter().map(|stream| stream.backlog_bytes()).sum();
    backlog_bytes > share.clamp(MIN_HOST_BACKLOG_BYTES, MAX_HOST_BACKLOG_BYTES)
}

fn failed(error: Error) -> UploadOutcome {
    UploadOutcome::Failed(Arc::new(error))
}

/// Parses the header at the start of a recording's first piece.
fn read_header(piece: &[u8]) -> Result<Header, UploadOutcome> {
    match Header::read(&mut &piece[..piece.len().min(MAX_HEADER_BYTES)]) {
        Ok((header, _)) => Ok(header),
        Err(backtrail_event::Error::HeaderCut(_)) => Err(UploadOutcome::Invalid(format!(
            "the first upload must have the log's whole header, of at most {MAX_HEADER_BYTES} bytes"
        ))),
        Err(error) => Err(UploadOutcome::Invalid(error.to_string())),
    }
}
