//! Decodes a `.btl` log as its bytes come, from whichever transport, and puts its events in order.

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

/// How a run begins.
pub(crate) struct RunOptions<'a> {
    pub delivery: Delivery,
    pub checkpoint: Option<&'a Checkpoint>,
    /// Set if the server found on the log's arrival that it cannot check its seal.
    pub unverifiable: Option<Unverifiable>,
}

pub(crate) struct Recording {
    pub header: LogHeader,
    /// What is known of the source before any of its frames.
    pub template: Source,
    pub scanner: Scanner,
    pub run: SourceRun,
    /// Only an import has one.
    pub digester: Option<Digester>,
    /// The stored source has no slices of an earlier import, so its digest is this run's.
    owns_digest: bool,
    seal_check: SealCheck,
    sorter: Sorter,
    max_sorter_bytes: usize,
    /// What the events that have gone to the sorter own, since it was last measured.
    unmeasured_bytes: usize,
    committed_until: BootNs,
}

impl Recording {
    /// Begins or resumes a run of `source`, whose host stands in place of the one in the header.
    pub fn open(
        graph: &Graph,
        policy: &Policy,
        source: &Source,
        writer: SourceWriter,
        header: LogHeader,
        RunOptions { delivery, checkpoint, unverifiable }: RunOptions<'_>,
    ) -> Result<Self> {
        let fields = &header.fields;
        let offset_ns = graph.clock_offset(&source.id, &fields.boot, fields.clock_offset_ns())?;
        let origin = Boot::new(source.host(), &fields.boot, offset_ns);
        let stored = writer.source();
        let mut template = source_template(source, fields, origin.time(BootNs(fields.boot_ns)));
        let mut scanner = Scanner::new(fields, header.bytes.len());
        let mut seal_check = SealCheck::None;
        if source.id.origin == SourceOrigin::Agent {
            if let Some(stored) = &stored {
                template.skew = stored.skew;
                template.addresses.clone_from(&stored.addresses);
            }
            if template.seal.is_none() {
                template.notices =
                    Arc::new(Vec::from_iter(seal::downgrade_notice(graph, &template)));
            } else if let Some(sealing) = &policy.sealing {
                seal::pin(&mut template, stored.as_ref());
                seal_check = match unverifiable {
                    Some(cause) => {
                        SealCheck::Impossible(cause, seal::session_verified_until(graph, &template))
                    }
                    None => SealCheck::Running,
                };
                // The server may have been given another key since it admitted the log.
                let opens = || fields.seal.as_ref().is_some_and(|it| it.opens_with(&sealing.key));
                if unverifiable.is_none() && opens() {
                    scanner.enable_verification(fields, &sealing.key, false);
                }
            }
        }
        let earlier_digests = stored.as_ref().map_or(&[][..], |stored| &stored.digests);
        let mut recording = Self {
            digester: source.is_import().then(|| Digester::new(fields, earlier_digests)),
            owns_digest: !writer.has_earlier_slices()
                && stored.as_ref().is_none_or(|stored| !stored.state.is_finished()),
            run: SourceRun::open(writer, policy, &template, origin, delivery, checkpoint),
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
        // From here on, a crash leaves a gap.
        if stored.is_none() {
            let first = match delivery {
                Delivery::Stored(_) => recording.template.clone(),
                Delivery::Published => recording.committed_source(),
            };
            recording.run.writer.store_source(first)?;
        }
        Ok(recording)
    }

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

    pub fn time(&self, time: BootNs) -> Time {
        self.run.pipeline.resolver.origin().time(time)
    }

    /// No event from before this time is still waiting.
    pub fn watermark(&self) -> Time {
        self.time(self.sorter.horizon).max(self.template.span.start)
    }

    /// How much of the host's time has been read since the last commit.
    pub fn uncommitted_time(&self) -> Duration {
        Duration::from_nanos(self.sorter.horizon.0.saturating_sub(self.committed_until.0))
    }

    /// Reads what the scanner has been fed. Returns false if `deadline` came first.
    pub fn read(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let mut events = Vec::new();
        let mut ready = Vec::new();
        while self.scanner.next_frame(&mut events) {
            if let Some(digester) = &mut self.digester {
                let (lane, sequence, bytes) = self.scanner.last_frame();
                digester.add_frame(lane, sequence, bytes);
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

    fn is_sorter_over_limit(&mut self) -> bool {
        let step = self.max_sorter_bytes / 8;
        if self.unmeasured_bytes < step {
            return false;
        }
        self.unmeasured_bytes = 0;
        self.sorter.heap_bytes() + step > self.max_sorter_bytes
    }

    fn apply(&mut self, mut events: impl Iterator<Item = Event>) -> Result<()> {
        let digester = self.digester.as_ref().filter(|_| self.owns_digest);
        let with_digest =
            || Some(Source { digests: vec![digester?.digest()], ..self.template.clone() });
        events.try_for_each(|event| self.run.apply(event, with_digest))
    }

    /// Shows readers all that has been put in order, flows that are still going on included.
    pub fn publish(&mut self) -> Result<()> {
        let batch = self.run.pipeline.flush_batch()?;
        let source = self.source_until(SourceState::Live, self.watermark());
        self.run.write(batch, Some(source))
    }

    /// Stores all that has been read, together with `mail` and a checkpoint at `offset`.
    pub fn commit(&mut self, offset: u64, mail: Vec<InboxOp<'_>>) -> Result<()> {
        self.publish()?;
        // A server has these tables for each of its hosts.
        self.run.pipeline.resolver.evict_names();
        let mut checkpoint = Checkpoint::at_offset(offset);
        checkpoint.put_bytes(Section::HEADER, self.header.bytes.clone());
        checkpoint.put(Section::SCANNER, &self.scanner);
        checkpoint.put(Section::SORTER, &self.sorter);
        self.committed_until = self.committed_until.max(self.sorter.horizon);
        self.run.commit(self.committed_source(), checkpoint, mail)
    }

    /// Call this once the scanner has been fed the end of the log and all is read. Returns the source as
    /// the whole log has it, for `finish`.
    pub fn close(&mut self) -> Result<(Source, Summary)> {
        let waiting = Vec::from_iter(self.sorter.release_all());
        self.apply(waiting.into_iter())?;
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

    pub fn finish(&mut self, source: Source, ending: FinishOptions<'_>) -> Result<()> {
        self.run.finish(source, ending)
    }

    fn committed_source(&self) -> Source {
        let mut source = self.source_until(SourceState::Live, self.watermark());
        source.gaps.push(Gap::open_ended(
            GapCode::NotYetStored,
            source.span.end,
            NOT_YET_STORED_REASON,
        ));
        source
    }

    /// What the log has shown of itself up to `end`.
    fn source_until(&self, state: SourceState, end: Time) -> Source {
        let gaps = self.scanner.summary().gaps.iter().map(|hole| self.run.to_gap(hole));
        let mut source = Source { state, gaps: gaps.collect(), ..self.template.clone() };
        source.span.end = end.max(source.span.start);
        self.run.pipeline.describe(&mut source);
        match (self.seal_check, self.scanner.verdict()) {
            (SealCheck::None, _) => {}
            (SealCheck::Running, Some(verdict)) => {
                seal::add_verdict(&mut source, verdict, self.time(verdict.trusted_until));
            }
            (SealCheck::Running, None) => seal::add_lost_verdict(&mut source),
            (SealCheck::Impossible(cause, since), _) => {
                seal::add_unverifiable(&mut source, cause, since);
            }
        }
        source
    }
}

/// The source as it stands until an import has ended.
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
