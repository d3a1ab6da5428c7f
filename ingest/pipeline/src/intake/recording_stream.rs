//! Reads a stream that is a `.btl` recording into slices in memory, and flushes those to the store.
//!
//! A *stream* is a growing log that arrives in *pieces*. *Slices* are batches of edges and facts,
//! and the *checkpoint* that is stored with them is the state from which reading resumes.

use std::time::{Duration, Instant};

use backtrail_graph::{Error, Result, SourceWriter};

use super::host_info::HostInfo;
use super::live::LiveRecording;
use super::state::Intake;
use super::stream::{ReaderState, Stream};
use crate::Policy;
use crate::checkpoint::{Checkpoint, Section};
use crate::recording::LogHeader;

/// How long one stream is read at a time. Equal turns give each host a fair share of the readers.
pub(super) const READ_QUANTUM: Duration = Duration::from_millis(10);

impl Stream {
    /// Opens the stream's decoder at its checkpoint, or else at its first piece.
    pub(super) fn open_recording(&self, policy: &Policy, reader: &mut ReaderState) -> Result<()> {
        // The writer is opened before the checkpoint is read, because a commit that seemed to fail
        // could still take effect until the new writer has fenced it out.
        let writer = SourceWriter::open(&self.graph, &self.source)?;
        let checkpoint = Checkpoint::load(&writer)?;
        let first_bytes = match &checkpoint {
            Some(checkpoint) => {
                reader.offset = checkpoint.offset()?;
                checkpoint.get_bytes(Section::HEADER).map(<[u8]>::to_vec)
            }
            None => self.next_piece(reader)?,
        };
        let mut input = first_bytes.as_deref().unwrap_or_default();
        let header =
            LogHeader::read(&mut input).map_err(|_| Error::Corrupt("an upload's header"))?;
        let mut recording = LiveRecording::open(
            &self.graph,
            policy,
            &self.source,
            writer,
            header,
            checkpoint.as_ref(),
            self.label.unverifiable,
        )?;
        // Feeding no bytes would mean the end of the log.
        if !input.is_empty() {
            recording.feed(input);
        }
        reader.recording = Some(recording);
        Ok(())
    }

    /// Reads until `deadline` at most, and makes the result visible to queries. Returns whether more
    /// is waiting to be read.
    pub(super) fn read_until(
        &self,
        intake: &Intake,
        host_info: &HostInfo,
        deadline: Instant,
    ) -> Result<bool> {
        self.with_reader(intake, |reader| {
            let Some(mut recording) = reader.recording.take() else { return Ok(false) };
            let had_unread_input = reader.has_unread_input;
            loop {
                reader.has_unread_input = !recording.read(deadline)?;
                if reader.has_unread_input {
                    break;
                }
                match self.next_piece(reader)? {
                    Some(piece) => recording.feed(&piece),
                    None => break,
                }
            }
            intake.note_progress(self, &recording.publish(host_info)?);
            reader.recording = Some(recording);
            reader.is_dirty |=
                had_unread_input || reader.has_unread_input || !reader.taken_offsets.is_empty();
            // A piece that is only partly read still counts as backlog.
            let read_offset = match reader.taken_offsets.last() {
                Some(&piece_start) if reader.has_unread_input => piece_start,
                _ => reader.offset,
            };
            self.note_read(read_offset);
            Ok(reader.has_unread_input)
        })
    }

    /// Stores the slices that are in memory, with a checkpoint. If the stream is drained, this
    /// finishes its source instead, and returns true.
    pub(super) fn flush(&self, intake: &Intake) -> Result<bool> {
        self.with_reader(intake, |reader| {
            let is_drained = self.is_drained();
            let Some(mut recording) = reader.recording.take() else { return Ok(false) };
            let inbox_ops = self.prepare_commit(reader, is_drained);
            if is_drained {
                recording.finish(inbox_ops)?;
                reader.is_retired = true;
                return Ok(true);
            }
            recording.commit(reader.offset, inbox_ops)?;
            reader.recording = Some(recording);
            Ok(false)
        })
    }
}
