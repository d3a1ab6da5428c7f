//! The steps of reading that recordings and audit streams share: opening a stream at its checkpoint,
//! taking its pieces, returning to the checkpoint after an error, and giving the stream up.
//!
//! A *stream* is a growing log. An agent's arrives in *pieces*, which wait in the store's *inbox*
//! beside a *label* that says whose log it is. Its *checkpoint* is the state that its last commit
//! saved.

use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use backtrail_graph::{
    Error, Gap, GapCode, InboxOp, Result, Source, SourceState, SourceWriter, Span, Time,
};

use super::label::StreamKind;
use super::live::{LiveRecording, Unflushed};
use super::state::Intake;
use super::stream::{Arrival, ReaderState, Stream};

/// The local collector's file is read in pieces of at most this size.
const MAX_FILE_PIECE_BYTES: u64 = 1 << 20;
const UNREADABLE_REASON: &str = "the server could not read what the agent sent";

impl Stream {
    /// Locks and opens the reader, and runs `step` on it. If either fails, the reader is reset, so
    /// that the next call starts again from the checkpoint. A retired stream returns the default.
    pub(super) fn with_reader<T: Default>(
        &self,
        intake: &Intake,
        step: impl FnOnce(&mut ReaderState) -> Result<T>,
    ) -> Result<T> {
        let reader = &mut *self.reader.lock();
        if reader.is_retired {
            return Ok(T::default());
        }
        let result = self
            .open_reader(intake, reader)
            .and_then(|()| if reader.is_retired { Ok(T::default()) } else { step(reader) });
        if result.is_err() {
            *reader = ReaderState { has_failed: true, ..ReaderState::default() };
            // Until it has been read again, the whole stream counts as a backlog of the greatest age.
            self.read_bytes.store(0, SeqCst);
            let end = self.received_bytes.load(SeqCst);
            self.arrivals.lock().push_front(Arrival { end, time: intake.started });
        }
        let unflushed = reader.recording.as_ref().map(LiveRecording::unflushed).unwrap_or_default();
        let since = reader.is_dirty.then(|| self.unflushed().since.unwrap_or_else(Instant::now));
        *self.unflushed.lock() = Unflushed { since, ..unflushed };
        result
    }

    /// Builds the reader's state from the checkpoint, unless it is open or there is nothing to read.
    fn open_reader(&self, intake: &Intake, reader: &mut ReaderState) -> Result<()> {
        // The error may have come after the stream's last commit had taken effect.
        if reader.has_failed && self.is_finished()? {
            reader.is_retired = true;
            intake.remove(self);
        }
        if reader.is_open || reader.is_retired || self.received_bytes.load(SeqCst) == 0 {
            return Ok(());
        }
        *reader = ReaderState { is_open: true, ..ReaderState::default() };
        match self.label.kind {
            StreamKind::Recording => self.open_recording(&intake.policy, reader)?,
            StreamKind::Audit => reader.offset = self.committed_offset()?,
        }
        Ok(())
    }

    /// Whether the store has the stream's last commit.
    fn is_finished(&self) -> Result<bool> {
        if self.is_local() {
            let source = self.graph.source(self.key());
            return Ok(source.is_some_and(|source| source.state.is_finished()));
        }
        Ok(self.graph.stream_labels()?.iter().all(|(key, _)| key != self.key()))
    }

    /// Takes the piece at the reader's offset, or returns `None` if none has been received.
    pub(super) fn next_piece(&self, reader: &mut ReaderState) -> Result<Option<Vec<u8>>> {
        let available = self.received_bytes.load(SeqCst).saturating_sub(reader.offset);
        if available == 0 {
            return Ok(None);
        }
        let piece = match &self.file {
            Some(file) => {
                let mut piece = vec![0; available.min(MAX_FILE_PIECE_BYTES) as usize];
                file.read_exact_at(&mut piece, reader.offset).ok().map(|()| piece)
            }
            None => self.graph.read_piece(self.key(), reader.offset)?,
        };
        let piece = piece.ok_or(Error::Corrupt("part of a log that was received is missing"))?;
        reader.taken_offsets.push(reader.offset);
        reader.offset += piece.len() as u64;
        Ok(Some(piece))
    }

    /// Marks the reader as clean, and returns the inbox operations for its commit. They delete the
    /// pieces that have been taken, and in the stream's last commit also its label.
    pub(super) fn prepare_commit(
        &self,
        reader: &mut ReaderState,
        is_last: bool,
    ) -> Vec<InboxOp<'_>> {
        let taken_offsets = std::mem::take(&mut reader.taken_offsets);
        reader.is_dirty = false;
        if self.is_local() {
            return Vec::new();
        }
        let mut inbox_ops = vec![InboxOp::DeletePieces {
            stream: self.key(),
            starts: taken_offsets,
            end: reader.offset,
        }];
        if is_last {
            inbox_ops.push(InboxOp::SetLabel(self.key(), None));
        }
        inbox_ops
    }

    /// Retires the stream on this server, and hides its unflushed slices from queries.
    pub(super) fn discard_unflushed(&self) {
        *self.reader.lock() = ReaderState { is_retired: true, ..ReaderState::default() };
    }

    /// Deletes a stream that would fail in the same way again, and leaves a gap in its place. Its
    /// agent continues under another log name.
    pub(super) fn abandon(&self) -> Result<()> {
        let reader = &mut *self.reader.lock();
        *reader = ReaderState { is_retired: true, ..ReaderState::default() };
        reader.offset = self.committed_offset()?;
        self.store_unreadable_gap()?;
        while self.next_piece(reader)?.is_some() {}
        let mut inbox_ops = self.prepare_commit(reader, true);
        inbox_ops.push(InboxOp::SetCheckpoint(self.key(), None));
        self.graph.commit_inbox(inbox_ops)
    }

    /// Ends the stream's source with an open gap from its start. A source that is not stored yet
    /// starts where the host's other live sources end.
    pub(super) fn store_unreadable_gap(&self) -> Result<()> {
        let writer = SourceWriter::open(&self.graph, &self.source)?;
        let mut source = writer.source().unwrap_or_else(|| {
            let others = self
                .graph
                .sources_where(|other| other.host() == self.label.host && !other.is_import());
            let known_until = others.iter().map(|other| other.span.end).max();
            Source { span: Span::instant(known_until.unwrap_or(Time::MIN)), ..Source::default() }
        });
        let gap = Gap::open_ended(GapCode::UploadUnreadable, source.span.start, UNREADABLE_REASON);
        source.gaps.retain(|gap| gap.code != GapCode::UploadUnreadable);
        source.gaps.push(gap);
        writer.store_source(Source { state: SourceState::Ended, ..source })
    }
}
