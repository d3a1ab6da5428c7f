//! Takes uploads in, and makes many durable with one write.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use backtrail_event::Header;
use backtrail_graph::{Graph, InboxOp};

use super::Intake;
use super::continuity::{self, SenderMarker};
use super::stream::{Label, Stream, StreamKind};

/// At most one write in so long.
const COMMIT_INTERVAL: Duration = Duration::from_millis(15);
const MAX_COMMIT_BYTES: usize = 16 << 20;
/// Each answer about its host repeats part of it.
const MAX_HEADER_BYTES: usize = 16 << 10;
/// Of what has come and not been read. A host may always have its part of the total, and a little.
const TOTAL_BACKLOG_BYTES: u64 = 256 << 20;
const HOST_BACKLOG_BYTES: std::ops::RangeInclusive<u64> = (64 << 10)..=(16 << 20);
const MAX_STREAMS_PER_HOST: usize = 4;

pub struct Upload {
    pub host: String,
    /// The host can get another, once this one is revoked.
    pub sender: String,
    pub name: String,
    pub kind: StreamKind,
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// The agent says that the log lacks records after its header, which a server had acknowledged.
    pub is_continuation: bool,
    /// The agent says that one of its earlier runs has recorded the log.
    pub is_from_earlier_run: bool,
    pub is_last: bool,
}

pub enum UploadOutcome {
    /// So many bytes of the stream are durable. If the upload did not start there, it was not taken.
    Received(u64),
    /// The stream takes no more.
    Closed,
    Busy,
    /// The host is not this server's.
    NotOwner,
    Invalid(String),
    Failed(Arc<backtrail_graph::Error>),
}

pub(super) type Submission = (Upload, Box<dyn FnOnce(UploadOutcome) + Send>);

/// An upload that is to be written, and the streams that it closes.
struct Accepted {
    stream: Arc<Stream>,
    len: u64,
    closed: Vec<Arc<Stream>>,
    marker: Option<SenderMarker>,
}

pub(super) fn run(intake: &Intake, offers: &Receiver<Option<Submission>>) {
    while let Ok(Some(first)) = offers.recv() {
        let (start, mut bytes, mut is_over) = (Instant::now(), 0, false);
        let more = offers.try_iter().map_while(|offer| {
            is_over = offer.is_none();
            offer
        });
        let mut batch = vec![first];
        for offer in more {
            bytes += offer.0.bytes.len();
            batch.push(offer);
            if bytes > MAX_COMMIT_BYTES {
                break;
            }
        }
        commit(intake, batch);
        if is_over {
            return;
        }
        thread::sleep(COMMIT_INTERVAL.saturating_sub(start.elapsed()));
    }
}

fn commit(intake: &Intake, batch: Vec<Submission>) {
    let _counting = intake.commit_lock.lock();
    let (mut hosts, mut accepted, mut pieces) = (HashSet::new(), Vec::new(), Vec::new());
    for (upload, reply) in batch {
        match if hosts.insert(upload.host.clone()) {
            validate(intake, &upload)
        } else {
            Err(UploadOutcome::Busy)
        } {
            Ok(found) => {
                accepted.push((found, reply));
                pieces.push((upload.offset, upload.bytes));
            }
            Err(verdict) => reply(verdict),
        }
    }
    let (mut mail, mut labels) = (Vec::new(), Vec::new());
    for ((Accepted { stream, len, closed, marker }, _), (offset, bytes)) in
        accepted.iter().zip(pieces)
    {
        mail.extend((*len > 0).then_some(InboxOp::PutPiece(stream.key(), offset, bytes)));
        let begun = (offset == 0).then(|| stream.label.inbox_op(stream.key()));
        let ended = closed
            .iter()
            .map(|it| Label { is_closed: true, ..it.label.clone() }.inbox_op(it.key()));
        let own = begun.into_iter().chain(ended).chain(marker.iter().map(SenderMarker::inbox_op));
        labels.push((&stream.graph, Vec::from_iter(own)));
    }
    // In a cluster they follow the pieces, each behind its own host's fence.
    if !intake.graph.is_shared() {
        labels.iter_mut().for_each(|(_, own)| mail.append(own));
    }
    let receive = |graph: &Graph, mail: Vec<_>| match mail.is_empty() {
        true => Ok(()),
        false => graph.commit_inbox(mail).map_err(Arc::new),
    };
    let all = receive(&intake.graph, mail);
    let each = Vec::from_iter(
        labels.into_iter().map(|(graph, own)| all.clone().and_then(|()| receive(graph, own))),
    );
    for ((Accepted { stream, len, closed, .. }, reply), written) in accepted.into_iter().zip(each) {
        if let Err(error) = written {
            reply(UploadOutcome::Failed(error));
            continue;
        }
        let received = stream.received_bytes.load(SeqCst) + len;
        stream.arrivals.lock().extend((len > 0).then(|| (received, Instant::now())));
        if stream.received_bytes.swap(received, SeqCst) == 0 {
            intake.host(&stream.label.host).streams.lock().push(stream.clone());
        }
        closed.iter().for_each(|stream| stream.is_closed.store(true, SeqCst));
        intake.enqueue(&stream);
        reply(UploadOutcome::Received(received));
    }
}

fn validate(intake: &Intake, upload: &Upload) -> Result<Accepted, UploadOutcome> {
    let Upload { host, sender, name, kind, offset, bytes, is_last, .. } = upload;
    let graph = intake.graph_of(host).ok_or(UploadOutcome::NotOwner)?;
    let streams = intake.host(host).streams.lock().clone();
    let (known, len) = (streams.iter().find(|it| it.label.name == *name), bytes.len() as u64);
    let key = intake.policy.sealing.as_ref().map(|sealing| &sealing.key);
    let failed = |error| UploadOutcome::Failed(Arc::new(error));
    let mut marker = None;
    let mut closed = Vec::new();
    let stream = match known {
        Some(stream) if stream.is_closed.load(SeqCst) || stream.label.kind != *kind => {
            return Err(UploadOutcome::Closed);
        }
        Some(stream) => stream.clone(),
        None => {
            let mut label = Label {
                host: host.clone(),
                sender: sender.clone(),
                name: name.clone(),
                kind: *kind,
                is_closed: false,
                unverifiable: None,
            };
            match graph.find_source(&label.source_id()) {
                // A backup has brought the source without its stream. The agent must not take the log
                // for finished, but send the rest under another name.
                Some(source) if *offset > 0 && !source.state.is_finished() => {
                    return Err(UploadOutcome::Received(0));
                }
                Some(_) => return Err(UploadOutcome::Closed),
                None if *offset > 0 || len == 0 => return Err(UploadOutcome::Received(0)),
                None => {}
            }
            if *kind == StreamKind::Recording {
                let header = read_header(bytes)?;
                if let Some(key) = key {
                    let admission = continuity::admit(&graph, key, upload, &header, &streams)
                        .map_err(failed)?;
                    label.unverifiable = admission.unverifiable;
                    marker = admission.marker;
                }
            }
            // An agent sends its logs in order, so the one before has all that it will get.
            closed.extend(
                streams
                    .iter()
                    .filter(|it| it.label.kind == *kind && !it.is_closed.load(SeqCst))
                    .cloned(),
            );
            Arc::new(Stream::new(graph, label))
        }
    };
    let received = stream.received_bytes.load(SeqCst);
    let accept = |stream: Arc<Stream>, len, closed: Vec<Arc<Stream>>| {
        let ends_verifiable =
            closed.iter().any(|it| it.label.sender == *sender && it.label.is_verifiable());
        let marker = match (marker, key) {
            (None, Some(key)) if ends_verifiable => {
                SenderMarker::if_missing(&stream.graph, sender, key).map_err(failed)?
            }
            (marker, _) => marker,
        };
        Ok(Accepted { stream, len, closed, marker })
    };
    // It has all come before, but not as the last.
    if *is_last && received > 0 && offset.checked_add(len) == Some(received) {
        return accept(stream.clone(), 0, vec![stream]);
    }
    if *offset != received {
        return Err(UploadOutcome::Received(received));
    }
    let share = TOTAL_BACKLOG_BYTES / intake.busy_hosts.load(SeqCst).max(1) as u64;
    let share = share.clamp(*HOST_BACKLOG_BYTES.start(), *HOST_BACKLOG_BYTES.end());
    let is_crowded = known.is_none() && streams.len() >= MAX_STREAMS_PER_HOST;
    if is_crowded || streams.iter().map(|stream| stream.backlog_bytes()).sum::<u64>() > share {
        return Err(UploadOutcome::Busy);
    }
    closed.extend(is_last.then(|| stream.clone()));
    accept(stream, len, closed)
}

fn read_header(piece: &[u8]) -> Result<Header, UploadOutcome> {
    match Header::read(&mut &piece[..piece.len().min(MAX_HEADER_BYTES)]) {
        Ok((header, _)) => Ok(header),
        Err(backtrail_event::Error::HeaderCut(_)) => Err(UploadOutcome::Invalid(format!(
            "the first upload must have the log's whole header, of at most {MAX_HEADER_BYTES} bytes"
        ))),
        Err(error) => Err(UploadOutcome::Invalid(error.to_string())),
    }
}
