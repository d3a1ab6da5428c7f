//! One log of one host that is still growing, from its bytes in the inbox or in a file to its slices on disk.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use backtrail_graph::{
    Error, Gap, GapCode, Graph, InboxOp, Result, Source, SourceId, SourceOrigin, SourceState,
    SourceWriter, Span, Time,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::live::LiveRecording;
use super::{HostInfo, Intake};
use crate::checkpoint::{Checkpoint, Section};
use crate::recording::{LogHeader, Unverifiable};
use crate::{Import, external};

const MAX_AUDIT_BATCH_BYTES: usize = 16 << 20;
const MAX_FILE_PIECE_BYTES: u64 = 1 << 20;
const UNREADABLE_REASON: &str = "the server could not read what the agent sent";
/// An audit stream's events go to its host's journal. It has a source of its own only to hold a gap.
const AUDIT_STREAM_SENSOR: &str = "audit-stream";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StreamKind {
    /// A `.btl` log, whose first piece has its whole header.
    Recording,
    /// Whole lines of an audit log.
    Audit,
}

/// Says whose a stream in the inbox is. It is stored as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Label {
    pub host: String,
    pub sender: String,
    pub name: String,
    pub kind: StreamKind,
    pub is_closed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unverifiable: Option<Unverifiable>,
}

pub(super) struct Stream {
    /// The key of this source is also that of the stream's pieces and checkpoint.
    pub source: Source,
    pub label: Label,
    pub graph: Graph,
    /// The log of `serve --collect`. Other streams are read from the inbox.
    file: Option<File>,
    /// No more will come.
    pub is_closed: AtomicBool,
    pub is_queued: AtomicBool,
    /// How many bytes have been received, and how many of those readers have been shown.
    pub received_bytes: AtomicU64,
    pub read_bytes: AtomicU64,
    /// The end of each piece that has yet to be read, and when it came.
    pub arrivals: Mutex<VecDeque<(u64, Instant)>>,
    unflushed: Mutex<Unflushed>,
    reader: Mutex<ReaderState>,
}

/// A stream's slices that are only in memory.
#[derive(Clone, Copy, Default)]
pub(super) struct Unflushed {
    pub bytes: usize,
    /// Their size as a batch.
    pub batch_size: usize,
    /// How much of the host's time they cover. A spool of hours is read in seconds.
    pub covered: Duration,
    /// When the first was made.
    pub since: Option<Instant>,
}

/// All of this is lost in a crash or an error, and is made again from the checkpoint.
#[derive(Default)]
struct ReaderState {
    is_open: bool,
    is_retired: bool,
    has_failed: bool,
    /// The stream has been read since its last commit.
    is_dirty: bool,
    recording: Option<LiveRecording>,
    /// The end of the last piece that was taken, and the starts of those since the checkpoint.
    offset: u64,
    taken_offsets: Vec<u64>,
    /// The recording has not read all that it was fed.
    has_unread_input: bool,
}

impl Label {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(|_| Error::Corrupt("a stream's label"))
    }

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

    pub fn inbox_op<'a>(&self, key: &'a str) -> InboxOp<'a> {
        InboxOp::SetLabel(key, Some(serde_json::to_vec(self).expect("a label is plain data")))
    }
}

/// How much of its stream a checkpoint covers.
pub fn checkpoint_offset(bytes: &[u8]) -> Result<u64> {
    Checkpoint::parse(bytes)?.offset()
}

pub fn host_of_label(bytes: &[u8]) -> Result<String> {
    Ok(Label::parse(bytes)?.host)
}

fn committed_offset(graph: &Graph, key: &str) -> Result<u64> {
    graph.read_checkpoint(key)?.as_deref().map_or(Ok(0), checkpoint_offset)
}

impl Stream {
    pub fn new(graph: Graph, label: Label) -> Self {
        Self {
            source: Source::new(label.source_id()),
            is_closed: label.is_closed.into(),
            label,
            graph,
            file: None,
            is_queued: AtomicBool::default(),
            received_bytes: AtomicU64::default(),
            read_bytes: AtomicU64::default(),
            arrivals: Mutex::default(),
            unflushed: Mutex::default(),
            reader: Mutex::default(),
        }
    }

    /// Makes the stream of a log that the local collector is writing.
    pub fn from_file(graph: Graph, host: &str, session: &str, file: File) -> Self {
        let label = Label {
            host: host.to_owned(),
            sender: String::new(),
            name: session.to_owned(),
            kind: StreamKind::Recording,
            is_closed: false,
            unverifiable: None,
        };
        let source = Source::new(SourceId::recording(SourceOrigin::Collector, host, session));
        Self { source, file: Some(file), ..Self::new(graph, label) }
    }

    /// Takes up a stream that an earlier server has left in the inbox under `key`.
    pub fn recover(graph: &Graph, key: &str, label: Label) -> Result<Self> {
        let mut stream = Self::new(graph.clone(), label);
        key.clone_into(&mut stream.source.key);
        let mut offset = committed_offset(graph, key)?;
        stream.read_bytes.store(offset, SeqCst);
        while let Some(piece) = graph.read_piece(key, offset)? {
            offset += piece.len() as u64;
        }
        stream.received_bytes.store(offset, SeqCst);
        stream.arrivals.lock().push_back((offset, Instant::now()));
        Ok(stream)
    }

    pub fn key(&self) -> &str {
        &self.source.key
    }

    pub fn is_local(&self) -> bool {
        self.file.is_some()
    }

    pub fn backlog_bytes(&self) -> u64 {
        self.received_bytes.load(SeqCst).saturating_sub(self.read_bytes.load(SeqCst))
    }

    pub fn unflushed(&self) -> Unflushed {
        *self.unflushed.lock()
    }

    /// How far the store is behind what is in memory.
    pub fn flush_lag(&self) -> Option<Duration> {
        let Unflushed { since, covered, .. } = self.unflushed();
        Some(since?.elapsed().max(covered))
    }

    /// Runs `step`, and if that fails goes back to the checkpoint.
    fn with_reader<T: Default>(
        &self,
        intake: &Intake,
        step: impl FnOnce(&mut ReaderState) -> Result<T>,
    ) -> Result<T> {
        let work = &mut *self.reader.lock();
        if work.is_retired {
            return Ok(T::default());
        }
        let done = self
            .open_reader(intake, work)
            .and_then(|()| if work.is_retired { Ok(T::default()) } else { step(work) });
        if done.is_err() {
            *work = ReaderState { has_failed: true, ..ReaderState::default() };
            self.read_bytes.store(0, SeqCst);
            self.arrivals.lock().push_front((self.received_bytes.load(SeqCst), intake.started));
        }
        let unkept = work.recording.as_ref().map(LiveRecording::unflushed).unwrap_or_default();
        let since = self.unflushed().since.or(Some(Instant::now())).filter(|_| work.is_dirty);
        *self.unflushed.lock() = Unflushed { since, ..unkept };
        done
    }

    /// Whether the stream's last commit has been made. An error may have come after that.
    fn is_finished(&self) -> Result<bool> {
        if self.is_local() {
            return Ok(self.graph.source(self.key()).is_some_and(|it| it.state.is_finished()));
        }
        Ok(self.graph.stream_labels()?.iter().all(|(key, _)| key != self.key()))
    }

    fn open_reader(&self, intake: &Intake, work: &mut ReaderState) -> Result<()> {
        if work.has_failed && self.is_finished()? {
            work.is_retired = true;
            intake.remove(self);
        }
        if work.is_open || work.is_retired || self.received_bytes.load(SeqCst) == 0 {
            return Ok(());
        }
        *work = ReaderState { is_open: true, ..ReaderState::default() };
        if self.label.kind == StreamKind::Audit {
            work.offset = committed_offset(&self.graph, self.key())?;
            return Ok(());
        }
        // Until the writer has fenced it out, a commit that seemed to fail could still take effect.
        let writer = SourceWriter::open(&self.graph, &self.source)?;
        let checkpoint = writer.checkpoint()?.map(|bytes| Checkpoint::parse(&bytes)).transpose()?;
        let first = match &checkpoint {
            Some(checkpoint) => {
                work.offset = checkpoint.offset()?;
                checkpoint.get_bytes(Section::HEADER).map(<[u8]>::to_vec)
            }
            None => self.next_piece(work)?,
        };
        let first = first.unwrap_or_default();
        let mut rest = &first[..];
        let header =
            LogHeader::read(&mut rest).map_err(|_| Error::Corrupt("an upload's header"))?;
        let recording = work.recording.insert(LiveRecording::open(
            &self.graph,
            &intake.policy,
            &self.source,
            writer,
            header,
            checkpoint.as_ref(),
            self.label.unverifiable,
        )?);
        if !rest.is_empty() {
            recording.feed(rest);
        }
        Ok(())
    }

    fn next_piece(&self, work: &mut ReaderState) -> Result<Option<Vec<u8>>> {
        let left = self.received_bytes.load(SeqCst).saturating_sub(work.offset);
        if left == 0 {
            return Ok(None);
        }
        let piece = match &self.file {
            Some(file) => {
                let mut piece = vec![0; left.min(MAX_FILE_PIECE_BYTES) as usize];
                file.read_exact_at(&mut piece, work.offset).ok().map(|()| piece)
            }
            None => self.graph.read_piece(self.key(), work.offset)?,
        };
        let piece = piece.ok_or(Error::Corrupt("part of a log that was received is missing"))?;
        work.taken_offsets.push(work.offset);
        work.offset += piece.len() as u64;
        Ok(Some(piece))
    }

    fn note_read(&self, offset: u64) {
        self.read_bytes.store(offset, SeqCst);
        self.arrivals.lock().retain(|&(end, _)| end > offset);
    }

    /// Reads a recording until `deadline`, and publishes that. Returns whether more is waiting.
    pub fn read_until(&self, intake: &Intake, site: &HostInfo, deadline: Instant) -> Result<bool> {
        self.with_reader(intake, |work| {
            let Some(mut recording) = work.recording.take() else { return Ok(false) };
            let was_midway = work.has_unread_input;
            loop {
                work.has_unread_input = !recording.read(deadline)?;
                if work.has_unread_input {
                    break;
                }
                match self.next_piece(work)? {
                    Some(piece) => recording.feed(&piece),
                    None => break,
                }
            }
            intake.note_progress(self, &recording.publish(site)?);
            work.recording = Some(recording);
            work.is_dirty |= work.has_unread_input || !work.taken_offsets.is_empty() || was_midway;
            let read = work.taken_offsets.last().filter(|_| work.has_unread_input);
            self.note_read(read.copied().unwrap_or(work.offset));
            Ok(work.has_unread_input)
        })
    }

    /// Deletes from the inbox the pieces that have been taken, and at the end the stream's label.
    fn inbox_changes(&self, work: &mut ReaderState, is_last: bool) -> Vec<InboxOp<'_>> {
        let taken = std::mem::take(&mut work.taken_offsets);
        work.is_dirty = false;
        if self.is_local() {
            return Vec::new();
        }
        let mut mail = vec![InboxOp::DeletePieces(self.key(), taken, work.offset)];
        if is_last {
            mail.push(InboxOp::SetLabel(self.key(), None));
        }
        mail
    }

    /// Whether all has come, and been read.
    pub fn is_drained(&self) -> bool {
        self.is_closed.load(SeqCst) && self.backlog_bytes() == 0
    }

    /// Stores what has been published of a recording. Returns whether that was all of it.
    pub fn flush(&self, intake: &Intake) -> Result<bool> {
        self.with_reader(intake, |work| {
            let is_over = self.is_drained();
            let Some(mut recording) = work.recording.take() else { return Ok(false) };
            let mail = self.inbox_changes(work, is_over);
            if is_over {
                recording.finish(mail)?;
                work.is_retired = true;
                return Ok(true);
            }
            recording.commit(work.offset, mail)?;
            work.recording = Some(recording);
            Ok(false)
        })
    }

    /// Adds some of an audit log to its host's journal. Returns whether that was the last of it.
    pub fn import_audit(&self, intake: &Intake) -> Result<bool> {
        self.with_reader(intake, |work| {
            let host = &*self.label.host;
            let is_closed = self.is_closed.load(SeqCst);
            let mut text = Vec::new();
            while text.len() < MAX_AUDIT_BATCH_BYTES
                && let Some(piece) = self.next_piece(work)?
            {
                text.extend(piece);
            }
            self.add_to_journal(intake, &text)?;
            let addresses = intake.host(host).info.lock().addresses.clone();
            external::replay_host(&self.graph, &intake.policy, host, &addresses)?;
            work.is_retired = is_closed && work.offset == self.received_bytes.load(SeqCst);
            let checkpoint =
                (!work.is_retired).then(|| Checkpoint::at_offset(work.offset).to_bytes());
            let mut mail = self.inbox_changes(work, work.is_retired);
            mail.push(InboxOp::SetCheckpoint(self.key(), checkpoint));
            self.graph.commit_inbox(mail)?;
            self.note_read(work.offset);
            Ok(work.is_retired)
        })
    }

    /// Only a failure of the store is an error. Text that cannot be read becomes a gap.
    fn add_to_journal(&self, intake: &Intake, text: &[u8]) -> Result<()> {
        let host = &*self.label.host;
        let import = Import {
            policy: intake.policy.clone(),
            origin: SourceOrigin::Agent,
            host: Some(host),
            ..Import::default()
        };
        let observer = &intake.observer;
        match external::read(&self.graph, &import, text) {
            Err(crate::Error::Store(error)) => return Err(error),
            Err(crate::Error::Sensor(error)) if error.is_not_a_log() && text.is_empty() => {}
            Err(crate::Error::Sensor(error)) if error.is_not_a_log() => {
                observer
                    .report_error(&format_args!("{host} has sent lines that are no audit records"));
            }
            Err(error) => {
                observer
                    .report_error(&format_args!("cannot read the audit log of {host}: {error}"));
                self.note_unreadable()?;
            }
            Ok(read) => {
                let progress = crate::Progress { records: read.new_events, ..Default::default() };
                intake.note_progress(self, &progress);
            }
        }
        Ok(())
    }

    /// Takes what is only in memory out of sight.
    pub fn discard_unflushed(&self) {
        *self.reader.lock() = ReaderState { is_retired: true, ..ReaderState::default() };
    }

    /// Gives up on a stream that would fail the same way again. Its agent goes on under another name.
    pub fn abandon(&self) -> Result<()> {
        let work = &mut *self.reader.lock();
        *work = ReaderState { is_retired: true, ..ReaderState::default() };
        work.offset = committed_offset(&self.graph, self.key())?;
        self.note_unreadable()?;
        while self.next_piece(work)?.is_some() {}
        let mut mail = self.inbox_changes(work, true);
        mail.push(InboxOp::SetCheckpoint(self.key(), None));
        self.graph.commit_inbox(mail)
    }

    fn note_unreadable(&self) -> Result<()> {
        let writer = SourceWriter::open(&self.graph, &self.source)?;
        let mut source = writer.source().unwrap_or_else(|| {
            let recordings =
                self.graph.sources_where(|it| it.host() == self.label.host && !it.is_import());
            let known_until = recordings.iter().map(|source| source.span.end).max();
            Source { span: Span::instant(known_until.unwrap_or(Time::MIN)), ..Source::default() }
        });
        source.gaps.retain(|gap| gap.code != GapCode::UploadUnreadable);
        source.gaps.push(Gap::open_ended(
            GapCode::UploadUnreadable,
            source.span.start,
            UNREADABLE_REASON,
        ));
        writer.store_source(Source { state: SourceState::Ended, ..source })
    }
}
