//! One log of one host, from its pieces in the inbox to its slices on disk.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use backtrail_event::Header;
use backtrail_graph::{Error, Gap, Graph, Mail, Result, Source, Span, Time};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::recording::Recording;
use super::{Intake, Site};
use crate::{Import, sensed};

const MAX_AUDIT_BATCH_BYTES: usize = 16 << 20;
const UNREADABLE: &str = "the server could not read what the agent sent";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    /// A `.btl` log, whose first piece has its whole header.
    Recording,
    /// Whole lines of an audit log.
    Audit,
}

/// Stored as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Label {
    pub host: String,
    pub sender: String,
    pub name: String,
    pub kind: Kind,
    pub is_closed: bool,
}

/// Stored with postcard.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    offset: u64,
    header: ByteBuf,
    state: ByteBuf,
}

pub(super) struct Stream {
    /// That of its source too.
    pub id: String,
    pub label: Label,
    pub graph: Graph,
    /// No more will come.
    pub is_closed: AtomicBool,
    pub is_queued: AtomicBool,
    /// How many bytes are durable, and how many of those readers have been shown.
    pub received: AtomicU64,
    pub read: AtomicU64,
    /// The end of each piece that has yet to be read, and when it came.
    pub arrivals: Mutex<VecDeque<(u64, Instant)>>,
    unkept: Mutex<Unkept>,
    work: Mutex<Work>,
}

/// A stream's slices that are only in memory.
#[derive(Clone, Copy, Default)]
pub(super) struct Unkept {
    pub bytes: usize,
    /// As a batch.
    pub size: usize,
    /// How much of the host's time they cover. A spool of hours is read in seconds.
    pub covered: Duration,
    /// When the first was made.
    pub since: Option<Instant>,
}

/// All of it is lost in a crash or an error, and is made again from the bookmark.
#[derive(Default)]
struct Work {
    is_open: bool,
    is_gone: bool,
    has_failed: bool,
    /// It has been read since it was last stored.
    is_ahead: bool,
    recording: Option<Recording>,
    /// The end of the last piece that was taken, and the starts of those since the bookmark.
    offset: u64,
    taken: Vec<u64>,
    /// The recording has not read all that it was fed.
    is_midway: bool,
}

impl Label {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        serde_json::from_slice(bytes).map_err(|_| Error::Corrupt("a stream's label"))
    }

    pub fn id(&self) -> String {
        format!("{} {}", self.name, self.host)
    }

    pub fn mail<'a>(&self, id: &'a str) -> Mail<'a> {
        Mail::Label(id, Some(serde_json::to_vec(self).expect("it is plain data")))
    }
}

fn parse_bookmark(bytes: &[u8]) -> Result<Bookmark> {
    postcard::from_bytes(bytes).map_err(|_| Error::Corrupt("a bookmark"))
}

/// How much of its stream has been stored.
pub fn bookmark_offset(bytes: &[u8]) -> Result<u64> {
    Ok(parse_bookmark(bytes)?.offset)
}

pub fn host_of_label(bytes: &[u8]) -> Result<String> {
    Ok(Label::parse(bytes)?.host)
}

fn bookmark(graph: &Graph, id: &str) -> Result<Bookmark> {
    graph.bookmark(id)?.as_deref().map_or(Ok(Bookmark::default()), parse_bookmark)
}

impl Stream {
    pub fn new(graph: Graph, label: Label) -> Self {
        let (is_queued, received, read, arrivals, unkept, work) = Default::default();
        let (id, is_closed) = (label.id(), label.is_closed.into());
        Self { id, label, graph, is_closed, is_queued, received, read, arrivals, unkept, work }
    }

    /// One that an earlier server left.
    pub fn recover(graph: &Graph, label: Label) -> Result<Self> {
        let stream = Self::new(graph.clone(), label);
        let mut offset = bookmark(graph, &stream.id)?.offset;
        stream.read.store(offset, SeqCst);
        while let Some(piece) = graph.piece(&stream.id, offset)? {
            offset += piece.len() as u64;
        }
        stream.received.store(offset, SeqCst);
        stream.arrivals.lock().push_back((offset, Instant::now()));
        Ok(stream)
    }

    pub fn backlog(&self) -> u64 {
        self.received.load(SeqCst).saturating_sub(self.read.load(SeqCst))
    }

    pub fn unkept(&self) -> Unkept {
        *self.unkept.lock()
    }

    /// How far the store is behind what is in memory.
    pub fn unstored(&self) -> Option<Duration> {
        let Unkept { since, covered, .. } = self.unkept();
        Some(since?.elapsed().max(covered))
    }

    /// Runs `step`, and if that fails goes back to the bookmark.
    fn with_work<T: Default>(
        &self,
        intake: &Intake,
        step: impl FnOnce(&mut Work) -> Result<T>,
    ) -> Result<T> {
        let work = &mut *self.work.lock();
        if work.is_gone {
            return Ok(T::default());
        }
        let done = self
            .open(intake, work)
            .and_then(|()| if work.is_gone { Ok(T::default()) } else { step(work) });
        if done.is_err() {
            *work = Work { has_failed: true, ..Work::default() };
            self.read.store(0, SeqCst);
            self.arrivals.lock().push_front((self.received.load(SeqCst), intake.started));
        }
        let unkept = work.recording.as_mut().map(Recording::unkept).unwrap_or_default();
        let since = self.unkept().since.or(Some(Instant::now())).filter(|_| work.is_ahead);
        *self.unkept.lock() = Unkept { since, ..unkept };
        done
    }

    fn open(&self, intake: &Intake, work: &mut Work) -> Result<()> {
        // What failed may have come after its last commit.
        if work.has_failed && self.graph.labels()?.iter().all(|(id, _)| *id != self.id) {
            work.is_gone = true;
            intake.remove(self);
        }
        while !work.is_open && !work.is_gone {
            let Bookmark { offset, header, state } = bookmark(&self.graph, &self.id)?;
            *work = Work { is_open: true, offset, ..Work::default() };
            if !header.is_empty() {
                self.begin(intake, work, &header)?.restore(intake, &state, offset);
                // Until that fenced it out, a commit that had seemed to fail could still take effect.
                work.is_open = bookmark(&self.graph, &self.id)?.offset == offset;
            }
        }
        Ok(())
    }

    fn begin<'a>(
        &self,
        intake: &Intake,
        work: &'a mut Work,
        bytes: &[u8],
    ) -> Result<&'a mut Recording> {
        let (header, len) =
            Header::read(&mut &*bytes).map_err(|_| Error::Corrupt("an upload's header"))?;
        let (names, rest) = ((&*self.id, &*self.label.host), &bytes[len..]);
        let mut recording = Recording::new((intake, &self.graph), names, header, &bytes[..len])?;
        if !rest.is_empty() {
            recording.feed(rest);
        }
        Ok(work.recording.insert(recording))
    }

    fn next_piece(&self, work: &mut Work) -> Result<Option<Vec<u8>>> {
        if work.offset >= self.received.load(SeqCst) {
            return Ok(None);
        }
        let piece = self
            .graph
            .piece(&self.id, work.offset)?
            .ok_or(Error::Corrupt("an upload is missing"))?;
        work.taken.push(work.offset);
        work.offset += piece.len() as u64;
        Ok(Some(piece))
    }

    fn note_read(&self, offset: u64) {
        self.read.store(offset, SeqCst);
        self.arrivals.lock().retain(|&(end, _)| end > offset);
    }

    /// Reads a recording until `deadline`, and shows that. Returns whether more is waiting.
    pub fn take_turn(&self, intake: &Intake, site: &Site, deadline: Instant) -> Result<bool> {
        self.with_work(intake, |work| {
            let was_midway = work.is_midway;
            loop {
                if let Some(recording) = &mut work.recording {
                    work.is_midway = !recording.read(deadline)?;
                }
                if work.is_midway {
                    break;
                }
                match (self.next_piece(work)?, &mut work.recording) {
                    (Some(piece), Some(recording)) => recording.feed(&piece),
                    (Some(piece), None) => drop(self.begin(intake, work, &piece)?),
                    (None, _) => break,
                }
            }
            if let Some(recording) = &mut work.recording {
                intake.note_progress(&self.label.host, &recording.show(site)?);
            }
            work.is_ahead |= work.is_midway || !work.taken.is_empty() || was_midway;
            let read = work.taken.last().filter(|_| work.is_midway);
            self.note_read(read.copied().unwrap_or(work.offset));
            Ok(work.is_midway)
        })
    }

    /// The pieces that have been taken go, and with `None` the stream does.
    fn mail(&self, work: &mut Work, bookmark: Option<Bookmark>) -> Vec<Mail<'_>> {
        let bookmark = bookmark.map(|it| postcard::to_stdvec(&it).expect("it is plain data"));
        work.is_ahead = false;
        let mut mail = vec![Mail::Read(&self.id, std::mem::take(&mut work.taken), work.offset)];
        mail.extend(bookmark.is_none().then_some(Mail::Label(&self.id, None)));
        mail.push(Mail::Bookmark(&self.id, bookmark));
        mail
    }

    /// Whether all has come, and been read.
    pub fn is_over(&self) -> bool {
        self.is_closed.load(SeqCst) && self.backlog() == 0
    }

    /// Stores what has been shown of a recording. Returns whether that was all of it.
    pub fn keep(&self, intake: &Intake) -> Result<bool> {
        self.with_work(intake, |work| {
            let is_over = self.is_over();
            let Some(mut recording) = work.recording.take() else { return Ok(false) };
            if is_over {
                recording.feed(&[]);
                while !recording.read(Instant::now() + super::TURN)? {}
                let mut mail = self.mail(work, None);
                mail.extend(recording.take_part(intake, &self.id));
                recording.finish(mail)?;
                work.is_gone = true;
                return Ok(true);
            }
            let (header, state) = (recording.header_bytes.clone().into(), recording.saved().into());
            let mut mail = self.mail(work, Some(Bookmark { offset: work.offset, header, state }));
            mail.extend(recording.take_part(intake, &self.id));
            recording.keep(mail)?;
            work.recording = Some(recording);
            Ok(false)
        })
    }

    /// Adds some of an audit log to its host's journal. Returns whether that was the last of it.
    pub fn import_audit(&self, intake: &Intake) -> Result<bool> {
        self.with_work(intake, |work| {
            let (graph, host, mut text) = (&self.graph, &*self.label.host, Vec::new());
            let is_closed = self.is_closed.load(SeqCst);
            while text.len() < MAX_AUDIT_BATCH_BYTES
                && let Some(piece) = self.next_piece(work)?
            {
                text.extend(piece);
            }
            let redaction = intake.redaction.clone();
            let how =
                Import { host: Some(host), redaction, is_collected: true, ..Import::default() };
            match sensed::read(graph, &how, &text[..]) {
                Err(crate::Error::Store(error)) => return Err(error),
                Err(crate::Error::Sensor(error)) if error.is_no_log() && text.is_empty() => {}
                Err(crate::Error::Sensor(error)) if error.is_no_log() => {
                    intake
                        .observer
                        .trouble(&format_args!("{host} has sent lines that are no audit records"));
                }
                Err(error) => {
                    intake
                        .observer
                        .trouble(&format_args!("cannot read the audit log of {host}: {error}"));
                    self.note_unreadable(graph)?;
                }
                Ok(read) => intake.note_progress(
                    host,
                    &crate::Progress { records: read.new_events, ..Default::default() },
                ),
            }
            let addresses = intake.host(host).site.lock().addresses.clone();
            sensed::replay_host(graph, host, &addresses)?;
            work.is_gone = is_closed && work.offset == self.received.load(SeqCst);
            let bookmark = Some(Bookmark { offset: work.offset, ..Bookmark::default() })
                .filter(|_| !work.is_gone);
            graph.receive(self.mail(work, bookmark))?;
            self.note_read(work.offset);
            Ok(work.is_gone)
        })
    }

    /// Takes what is only in memory out of sight.
    pub fn forget(&self) {
        *self.work.lock() = Work { is_gone: true, ..Work::default() };
    }

    /// Gives up on a stream that would fail the same way again. Its agent goes on under another name.
    pub fn abandon(&self) -> Result<()> {
        let (graph, work) = (&self.graph, &mut *self.work.lock());
        *work =
            Work { is_gone: true, offset: bookmark(graph, &self.id)?.offset, ..Work::default() };
        self.note_unreadable(graph)?;
        while self.next_piece(work)?.is_some() {}
        graph.receive(self.mail(work, None))
    }

    fn note_unreadable(&self, graph: &Graph) -> Result<()> {
        let (id, host) = (self.id.clone(), self.label.host.clone());
        let known_until =
            graph.sources_where(|it| it.host == host).iter().map(|it| it.span.end).max();
        let span = Span::instant(known_until.unwrap_or(Time::MIN));
        let mut source =
            graph.source(&id)?.unwrap_or(Source { id, host, span, ..Source::default() });
        source.gaps.retain(|gap| gap.cause != UNREADABLE);
        source.gaps.push(Gap::open(source.span.start, UNREADABLE));
        graph.put_source(&Source { frames: 1, followed_bytes: None, ..source })
    }
}
