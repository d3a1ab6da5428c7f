//! The state of a *stream*, which is one host's log that is still growing: how much of it has been
//! received, read and flushed. Its bytes are in the inbox, or for the local collector in a file.
//!
//! The code that reads a stream is in `reader`, `recording_stream` and `audit_stream`.
//!
//! The *inbox* is the store's table of uploaded *pieces*. Reading turns them into *slices* (batches
//! of edges and facts) in memory, and a *flush* stores those with a *checkpoint* to resume from.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use backtrail_graph::{Graph, Result, Source, SourceId, SourceOrigin};
use parking_lot::Mutex;

use super::label::{Label, StreamKind};
use super::live::{LiveRecording, Unflushed};
use crate::checkpoint::Checkpoint;

pub(super) struct Stream {
    /// The stream's source. Its key is also the key of the stream's pieces, label and checkpoint.
    pub source: Source,
    pub label: Label,
    /// The graph that the stream is written to. In a cluster it is fenced by the host's lease.
    pub graph: Graph,
    /// The log of `serve --collect`. Other streams are read from the inbox.
    pub file: Option<File>,
    /// Whether the stream has received its last piece.
    pub is_closed: AtomicBool,
    /// Whether the stream is in the queue of the reader threads.
    pub is_queued: AtomicBool,
    pub received_bytes: AtomicU64,
    /// The number of received bytes whose records queries can see.
    pub read_bytes: AtomicU64,
    /// The pieces that have yet to be read, oldest first.
    pub arrivals: Mutex<VecDeque<Arrival>>,
    /// The latest measurement of the slices in memory, readable without waiting for `reader`.
    pub unflushed: Mutex<Unflushed>,
    pub reader: Mutex<ReaderState>,
}

/// The arrival of one piece.
pub(super) struct Arrival {
    /// The offset at which the piece ends.
    pub end: u64,
    pub time: Instant,
}

/// The state of reading a stream. A crash or an error discards it, and it is then rebuilt from the
/// checkpoint.
#[derive(Default)]
pub(super) struct ReaderState {
    /// Whether the state has been built from the checkpoint.
    pub is_open: bool,
    /// Whether the stream has finished, or this server has given it up. Nothing more is read.
    pub is_retired: bool,
    /// Whether the last step failed.
    pub has_failed: bool,
    /// Whether the stream has been read since its last commit.
    pub is_dirty: bool,
    /// The decoder of a recording. An audit stream has none.
    pub recording: Option<LiveRecording>,
    /// The offset at which the last piece that was taken ends.
    pub offset: u64,
    /// The start offsets of the pieces that were taken since the checkpoint.
    pub taken_offsets: Vec<u64>,
    /// Whether the recording has been fed bytes that it has not read yet.
    pub has_unread_input: bool,
}

/// Returns how many bytes of its stream a stored checkpoint covers.
pub fn checkpoint_offset(bytes: &[u8]) -> Result<u64> {
    Checkpoint::parse(bytes)?.offset()
}

impl Stream {
    /// Creates an agent's stream that has received nothing yet.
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

    /// Creates the stream of a log that the local collector is writing.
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

    /// Resumes a stream that an earlier server has left in the inbox under `key`.
    pub fn recover(graph: &Graph, key: &str, label: Label) -> Result<Self> {
        let mut stream = Self::new(graph.clone(), label);
        key.clone_into(&mut stream.source.key);
        let mut offset = stream.committed_offset()?;
        stream.read_bytes.store(offset, SeqCst);
        while let Some(piece) = graph.read_piece(key, offset)? {
            offset += piece.len() as u64;
        }
        stream.received_bytes.store(offset, SeqCst);
        stream.arrivals.lock().push_back(Arrival { end: offset, time: Instant::now() });
        Ok(stream)
    }

    pub fn key(&self) -> &str {
        &self.source.key
    }

    /// Whether this is the local collector's stream.
    pub fn is_local(&self) -> bool {
        self.file.is_some()
    }

    /// Returns the offset of the stream's stored checkpoint, or 0 if it has none.
    pub fn committed_offset(&self) -> Result<u64> {
        self.graph.read_checkpoint(self.key())?.as_deref().map_or(Ok(0), checkpoint_offset)
    }

    /// Returns the number of bytes that have been received and not yet read.
    pub fn backlog_bytes(&self) -> u64 {
        self.received_bytes.load(SeqCst).saturating_sub(self.read_bytes.load(SeqCst))
    }

    /// Returns how long the oldest unread piece has waited, if there is one.
    pub fn backlog_age(&self) -> Option<Duration> {
        self.arrivals.lock().front().map(|arrival| arrival.time.elapsed())
    }

    /// Whether the stream is closed and all of it has been read.
    pub fn is_drained(&self) -> bool {
        self.is_closed.load(SeqCst) && self.backlog_bytes() == 0
    }

    /// Records that the stream has been read up to `offset`.
    pub fn note_read(&self, offset: u64) {
        self.read_bytes.store(offset, SeqCst);
        self.arrivals.lock().retain(|arrival| arrival.end > offset);
    }

    pub fn unflushed(&self) -> Unflushed {
        *self.unflushed.lock()
    }

    /// Returns how far the store is behind the slices in memory, or `None` if there are none.
    pub fn flush_lag(&self) -> Option<Duration> {
        let Unflushed { since, covered, .. } = self.unflushed();
        Some(since?.elapsed().max(covered))
    }
}
