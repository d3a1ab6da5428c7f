//! Imports a stream that is an audit log which an agent follows. Its text is added to the host's
//! journal and replayed, like any external sensor's log. The journal drops duplicates, so text that
//! is read again after a crash does no harm.
//!
//! A *stream* is a log that an agent uploads in *pieces*, which wait in the store's *inbox*. A
//! *journal* is the stored events of one host, and a *replay* turns them into the graph.

use std::sync::atomic::Ordering::SeqCst;

use backtrail_graph::{InboxOp, Result, SourceOrigin};

use super::state::Intake;
use super::stream::Stream;
use crate::checkpoint::Checkpoint;
use crate::external::{self, JournalOptions};
use crate::{DateOptions, Error, Progress};

/// One import takes no further piece once it has this much text.
const MAX_BATCH_BYTES: usize = 16 << 20;

impl Stream {
    /// Imports the next part of the stream. Returns whether that has finished the stream.
    pub(super) fn import_audit(&self, intake: &Intake) -> Result<bool> {
        self.with_reader(intake, |reader| {
            let host = &*self.label.host;
            let is_closed = self.is_closed.load(SeqCst);
            let mut text = Vec::new();
            while text.len() < MAX_BATCH_BYTES
                && let Some(piece) = self.next_piece(reader)?
            {
                text.extend(piece);
            }
            self.add_to_journal(intake, &text)?;
            let addresses = intake.host(host).info.lock().addresses.clone();
            external::replay_host(&self.graph, &intake.policy, host, &addresses)?;
            let is_last = is_closed && reader.offset == self.received_bytes.load(SeqCst);
            reader.is_retired = is_last;
            let checkpoint = (!is_last).then(|| Checkpoint::at_offset(reader.offset).to_bytes());
            let mut inbox_ops = self.prepare_commit(reader, is_last);
            inbox_ops.push(InboxOp::SetCheckpoint(self.key(), checkpoint));
            self.graph.commit_inbox(inbox_ops)?;
            self.note_read(reader.offset);
            Ok(is_last)
        })
    }

    /// Adds the events in `text` to the host's journal. Only a failure of the store is returned as an
    /// error. Text without audit records is reported, and text that cannot be read becomes a gap.
    fn add_to_journal(&self, intake: &Intake, text: &[u8]) -> Result<()> {
        let host = &*self.label.host;
        let options = JournalOptions {
            policy: &intake.policy,
            origin: SourceOrigin::Agent,
            host: Some(host),
            dates: DateOptions::default(),
        };
        let observer = &intake.observer;
        match external::read(&self.graph, &options, text) {
            Ok(summary) => {
                let progress = Progress { records: summary.new_events, ..Progress::default() };
                intake.note_progress(self, &progress);
            }
            Err(Error::Store(error)) => return Err(error),
            Err(Error::Sensor(error)) if error.is_not_a_log() => {
                if !text.is_empty() {
                    observer.report_error(&format_args!(
                        "{host} has sent lines that are not audit records"
                    ));
                }
            }
            Err(error) => {
                observer
                    .report_error(&format_args!("cannot read the audit log of {host}: {error}"));
                self.store_unreadable_gap()?;
            }
        }
        Ok(())
    }
}
