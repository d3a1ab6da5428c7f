//! The decoder for *recordings*, the `.btl` logs that Backtrail's own collector writes. It takes a
//! log's bytes as they arrive from any transport, checks its seal, sorts its events by time and
//! passes them to the source's run.
//!
//! A *source* is the store's description of a log, and its *run* turns the events into stored edges
//! and facts. The *scanner* decodes the log's *frames*, which are checksummed blocks of records. A
//! *checkpoint* is the saved state from which reading resumes.

mod digest;
mod header;
mod seal;

use std::sync::Arc;
use std::time::{Duration, Instant};

use backtrail_event::{BootNs, Event, Header, Scanner, Sorter, Summary};
use backtrail_graph::{
    BlindSpot, BlindSpotCode, FinishOptions, Gap, GapCode, Graph, InboxOp, Result, Seal, SealState,
    Source, SourceOrigin, SourceState, SourceWriter, Span, Time,
};

pub(crate) use self::digest::Digester;
pub(crate) use self::header::LogHeader;
use self::seal::SealCheck;
pub(crate) use self::seal::Unverifiable;
use crate::Policy;
use crate::checkpoint::{Checkpoint, Section};
use crate::resolve::Boot;
use crate::run::{Delivery, SourceRun};

const UNFINISHED_REASON: &str = "an import did not finish; run it again";
const NOT_YET_STORED_REASON: &str =
    "later records were still to come when the server last saved this host";

/// The options of [`Recording::open`].
pub(crate) struct RunOptions<'a> {
    pub delivery: Delivery,
    pub checkpoint: Option<&'a Checkpoint>,
    /// The reason why the seal cannot be verified, if the server found one when the log arrived.
    pub unverifiable: Option<Unverifiable>,
}

/// One `.btl` log that is being read. The caller feeds bytes to `scanner` and then calls `read`.
pub(crate) struct Recording {
    pub header: LogHeader,
    /// The description of the source before any frame is read. Later descriptions build on it.
    pub template: Source,
    pub scanner: Scanner,
    pub run: SourceRun,
    /// The digester of an imported log. Other recordings have none.
    pub digester: Option<Digester>,
    /// Whether the source has nothing from an earlier import, so that its digest is this run's.
    owns_digest: bool,
    seal_check: SealCheck,
    sorter: Sorter,
    max_sorter_bytes: usize,
    /// The heap size of the events that were added to the sorter since it was last measured.
    unmeasured_bytes: usize,
    /// The sorter's horizon at the last commit.
    committed_until: BootNs,
}

impl Recording {
    /// Begins or resumes a run of `source`. The source's host overrides the one in the header.
    pub fn open(
        graph: &Graph,
        policy: &Policy,
        source: &Source,
        writer: SourceWriter,
        header: LogHeader,
        options: RunOptions<'_>,
    ) -> Result<Self> {
        let RunOptions { delivery, checkpoint, unverifiable } = options;
        let fields = &header.fields;
        let offset_ns = graph.clock_offset(&source.id, &fields.boot, fields.clock_offset_ns())?;
        let boot = Boot::new(source.host(), &fields.boot, offset_ns);
        let stored = writer.source();
        let mut template = source_template(source, fields, boot.time(BootNs(fields.boot_ns)));
        let mut scanner = Scanner::new(fields, header.bytes.len());
        let mut seal_check = SealCheck::None;
        if source.id.origin == SourceOrigin::Agent {
            if let Some(stored) = &stored {
                template.skew = stored.skew;
                template.addresses.clone_from(&stored.addresses);
            }
            if template.seal.is_none() {
                let notice = seal::downgrade_notice(graph, &template);
                template.notices = Arc::new(notice.into_iter().collect());
            } else if let Some(sealing) = &policy.sealing {
                seal::pin(&mut template, stored.as_ref());
                if let Some(cause) = unverifiable {
                    let since = seal::session_verified_until(graph, &template);
                    seal_check = SealCheck::Impossible { cause, since };
                } else {
                    seal_check = SealCheck::Running;
                    // The server may have been given another key since it admitted the log.
                    if fields.seal.as_ref().is_some_and(|seal| seal.opens_with(&sealing.key)) {
                        scanner.enable_verification(fields, &sealing.key, false);
                    }
                }
            }
        }
        let earlier_digests = stored.as_ref().map_or(&[][..], |stored| &stored.digests);
        let mut recording = Self {
            digester: source.is_import().then(|| Digester::new(fields, earlier_digests)),
            owns_digest: !writer.has_earlier_slices()
                && stored.as_ref().is_none_or(|stored| !stored.state.is_finished()),
            run: SourceRun::open(writer, policy, &template, boot, delivery, checkpoint),
            committed_until: BootNs(fields.boot_ns),
            header,
            template,
            scanner,
            seal_check,
            sorter: Sorter::default(),
            max_sorter_bytes: policy.max_sorter_bytes(),
            unmeasured_bytes: 0,
        };
        if let Some(checkpoint) = checkpoint {
            recording.restore(checkpoint)?;
        }
        // A new source is stored at once with an open gap, so that answers show a crash from here on.
        if stored.is_none() {
            let initial = match delivery {
                Delivery::Stored { .. } => recording.template.clone(),
                Delivery::Published => recording.committed_source(),
            };
            recording.run.writer.store_source(initial)?;
        }
        Ok(recording)
    }

    /// Restores the scanner and the sorter. If either section is unreadable, the source gets a gap.
    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        match checkpoint.get(Section::SCANNER) {
            Some(scanner) => self.scanner = scanner,
            None => {
                self.scanner = Scanner::new(&self.header.fields, checkpoint.offset()? as usize);
                self.run.pipeline.note_lost_state();
            }
        }
        match checkpoint.get(Section::SORTER) {
            Some(sorter) => self.sorter = sorter,
            None => self.run.pipeline.note_lost_state(),
        }
        self.committed_until = self.committed_until.max(self.sorter.horizon);
        Ok(())
    }

    /// Converts a time on the host's boot clock to the graph's time.
    pub fn time(&self, time: BootNs) -> Time {
        self.run.pipeline.resolver.boot().time(time)
    }

    /// Returns the time before which every event has left the sorter.
    pub fn watermark(&self) -> Time {
        self.time(self.sorter.horizon).max(self.template.span.start)
    }

    /// Returns how much of the host's time has been read since the last commit.
    pub fn uncommitted_time(&self) -> Duration {
        Duration::from_nanos(self.sorter.horizon.0.saturating_sub(self.committed_until.0))
    }

    /// Decodes and applies the frames that the scanner has been fed. Returns false if it stopped
    /// early because `deadline` had passed.
    pub fn read(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let mut events = Vec::new();
        let mut ready = Vec::new();
        while self.scanner.next_frame(&mut events) {
            if let Some(digester) = &mut self.digester {
                let (stream, sequence, bytes) = self.scanner.last_frame();
                digester.add_frame(stream, sequence, bytes);
            }
            for event in events.drain(..) {
                self.unmeasured_bytes += event.heap_bytes();
                self.run.pipeline.preview(&event);
                ready.extend(self.sorter.push(event));
            }
            if self.is_sorter_over_limit() {
                ready.extend(self.sorter.release_all());
            }
            self.apply(ready.drain(..))?;
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the sorter could exceed its limit before the next measurement. Measuring is costly,
    /// so it happens only after each eighth of the limit has been added.
    fn is_sorter_over_limit(&mut self) -> bool {
        let step = self.max_sorter_bytes / 8;
        if self.unmeasured_bytes < step {
            return false;
        }
        self.unmeasured_bytes = 0;
        self.sorter.heap_bytes() + step > self.max_sorter_bytes
    }

    /// Passes sorted events to the run. A batch that this stores carries the digest so far, so that
    /// a later import can prove that it covers an interrupted one.
    fn apply(&mut self, mut events: impl Iterator<Item = Event>) -> Result<()> {
        let digester = self.digester.as_ref().filter(|_| self.owns_digest);
        let with_digest =
            || Some(Source { digests: vec![digester?.digest()], ..self.template.clone() });
        events.try_for_each(|event| self.run.apply(event, with_digest))
    }

    /// Makes all sorted events visible to queries, including the flows that are still in progress.
    pub fn publish(&mut self) -> Result<()> {
        let batch = self.run.pipeline.flush_batch()?;
        let source = self.source_until(SourceState::Live, self.watermark());
        self.run.write(batch, Some(source))
    }

    /// Stores all that has been read, together with `inbox_ops` and a checkpoint at `offset`.
    pub fn commit(&mut self, offset: u64, inbox_ops: Vec<InboxOp<'_>>) -> Result<()> {
        self.publish()?;
        // A server holds these tables for each of its hosts, so they must stay small.
        self.run.pipeline.resolver.evict_names();
        let mut checkpoint = Checkpoint::at_offset(offset);
        checkpoint.put_bytes(Section::HEADER, self.header.bytes.clone());
        checkpoint.put(Section::SCANNER, &self.scanner);
        checkpoint.put(Section::SORTER, &self.sorter);
        self.committed_until = self.committed_until.max(self.sorter.horizon);
        self.run.commit(self.committed_source(), checkpoint, inbox_ops)
    }

    /// Applies the remaining events, and returns the source's final description and the log's
    /// summary. Call this after `read` has reached the end of the log, and then call `finish`.
    pub fn close(&mut self) -> Result<(Source, Summary)> {
        let remaining: Vec<_> = self.sorter.release_all().collect();
        self.apply(remaining.into_iter())?;
        let summary = self.scanner.close().clone();
        let end = self.time(summary.end);
        let batch = self.run.pipeline.finish(end)?;
        self.run.write(batch, None)?;
        let state = if summary.is_whole() { SourceState::Complete } else { SourceState::Ended };
        let mut source = Source { frames: summary.frames.max(1), ..self.source_until(state, end) };
        if source.id.origin == SourceOrigin::Agent {
            seal::add_end_gap(&mut source);
        }
        Ok((source, summary))
    }

    /// Ends the run, and stores `source` as the final description.
    pub fn finish(&mut self, source: Source, options: FinishOptions<'_>) -> Result<()> {
        self.run.finish(source, options)
    }

    /// Returns the description to store with a commit. It ends in an open gap, because later
    /// records are not yet in the store.
    fn committed_source(&self) -> Source {
        let mut source = self.source_until(SourceState::Live, self.watermark());
        source.gaps.push(Gap::open_ended(
            GapCode::NotYetStored,
            source.span.end,
            NOT_YET_STORED_REASON,
        ));
        source
    }

    /// Returns the description of the source according to the log up to `end`.
    fn source_until(&self, state: SourceState, end: Time) -> Source {
        let gaps = self.scanner.summary().gaps.iter().map(|gap| self.run.to_gap(gap));
        let mut source = Source { state, gaps: gaps.collect(), ..self.template.clone() };
        source.span.end = end.max(source.span.start);
        self.run.pipeline.describe(&mut source);
        match (self.seal_check, self.scanner.verdict()) {
            (SealCheck::None, _) => {}
            (SealCheck::Running, Some(verdict)) => {
                seal::add_verdict(&mut source, verdict, self.time(verdict.trusted_until));
            }
            (SealCheck::Running, None) => seal::add_lost_verdict(&mut source),
            (SealCheck::Impossible { cause, since }, _) => {
                seal::add_unverifiable(&mut source, cause, since);
            }
        }
        source
    }
}

/// Returns the description that follows from the header alone. Its gap marks an unfinished import.
fn source_template(source: &Source, header: &Header, start: Time) -> Source {
    let blind_spot = |reason: &String| BlindSpot::new(BlindSpotCode::RecorderLimit, reason);
    Source {
        scope: header.scope.clone(),
        span: Span::instant(start),
        window_ns: header.window_ns,
        gaps: vec![Gap::open_ended(GapCode::ImportUnfinished, start, UNFINISHED_REASON)],
        blind_spots: header.blind_spots.iter().map(blind_spot).collect(),
        seal: header.fingerprint().map(|fingerprint| Seal {
            fingerprint,
            state: SealState::Unchecked,
            verified_until: None,
            pinned_at: None,
        }),
        ..source.identity_only()
    }
}
