//! One run of one source: it passes a decoder's events through the pipeline, and the batches to the writer.

use backtrail_event::{Event, GapCause, LogGap, LossCause};
use backtrail_graph::{
    Batch, Edge, FinishOptions, Gap, GapCode, InboxOp, ObjectId, Op, Result, Source, SourceWriter,
    Span, StoredNames, Time,
};

use crate::Policy;
use crate::checkpoint::Checkpoint;
use crate::pipeline::Pipeline;
use crate::resolve::{Boot, NameLookup, Resolver};

/// How a run's batches reach readers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// Each batch is stored as a slice once it has this many edges and facts.
    Stored(usize),
    /// Batches are published from memory, and each commit stores them as one slice.
    Published,
}

pub(crate) struct SourceRun {
    pub pipeline: Pipeline,
    pub writer: SourceWriter,
    delivery: Delivery,
    /// When the log begins.
    start: Time,
    /// Other sources' guesses before this time have been set against this source's names.
    joined_until: Time,
}

impl NameLookup for StoredNames {
    fn holder(&self, name: &[u8], time: Time) -> Result<Option<ObjectId>> {
        Self::object_at_path(self, name, time)
    }

    fn holders_under(&self, directory: &[u8], time: Time) -> Result<Vec<(Vec<u8>, ObjectId)>> {
        Self::paths_under(self, directory, time)
    }
}

impl SourceRun {
    /// Resumes from `checkpoint`, or else starts over. The log begins at the start of `source`'s span.
    pub fn open(
        mut writer: SourceWriter,
        policy: &Policy,
        source: &Source,
        origin: Boot,
        delivery: Delivery,
        checkpoint: Option<&Checkpoint>,
    ) -> Self {
        if checkpoint.is_some() {
            writer.resume();
        }
        let batch_size = match delivery {
            Delivery::Stored(size) => size,
            Delivery::Published => Batch::FULL_SIZE / 16,
        };
        let start = source.span.start;
        let names = writer.names().starting_at(start);
        let resolver = Resolver::new(origin, Box::new(names), start, policy.redactor());
        let pipeline = Pipeline::new(resolver, policy, &source.id, batch_size, checkpoint);
        Self { pipeline, writer, delivery, start, joined_until: start }
    }

    /// If a batch is written first, `describe` may give the source that is stored with it.
    pub fn apply(&mut self, event: Event, describe: impl Fn() -> Option<Source>) -> Result<()> {
        if self.pipeline.is_batch_full(&event) {
            let batch = self.pipeline.cut_batch()?;
            self.write(batch, describe())?;
        }
        self.pipeline.apply(event)?;
        if self.pipeline.is_over_memory_limit() {
            let batch = self.pipeline.flush_batch()?;
            self.write(batch, describe())?;
            self.pipeline.shrink();
        }
        Ok(())
    }

    /// Without a `source`, the description stays as it is.
    pub fn write(&mut self, batch: Batch, source: Option<Source>) -> Result<()> {
        if self.delivery != Delivery::Published {
            return self.writer.append(batch, source);
        }
        let source = source.or_else(|| self.writer.source()).unwrap_or_default();
        self.writer.publish(&batch, source);
        Ok(())
    }

    /// Stores all that has been written, with a checkpoint. The pipeline must have published all that it has.
    pub fn commit(
        &mut self,
        source: Source,
        mut checkpoint: Checkpoint,
        mail: Vec<InboxOp<'_>>,
    ) -> Result<()> {
        self.pipeline.save(&mut checkpoint);
        self.writer.commit(source, checkpoint.to_bytes(), mail)
    }

    /// The pipeline must have finished, and its last batch must have been written.
    pub fn finish(&mut self, source: Source, ending: FinishOptions<'_>) -> Result<()> {
        self.join_guesses(Time::MAX)?;
        self.writer.finish(source, ending)
    }

    /// For a run that resumes after an earlier one has joined the guesses up to `time`.
    pub fn skip_guesses(&mut self, time: Time) {
        self.joined_until = time;
    }

    /// Later logs that were imported first may have taken a name for another file than this log shows
    /// there. `same` edges then join the two.
    pub fn join_guesses(&mut self, until: Time) -> Result<()> {
        let names = self.writer.names().starting_at(self.start);
        let mut batch = Batch::default();
        let guesses = names.guesses_since(std::mem::replace(&mut self.joined_until, until))?;
        for guess in guesses.into_iter().filter(|guess| guess.time < until) {
            let before = Time(guess.time.0.saturating_sub(1));
            let Some(file) =
                names.object_at_path(&guess.name, before)?.filter(|&file| file != guess.file)
            else {
                continue;
            };
            for (cause, effect) in [(file, guess.file), (guess.file, file)] {
                let edge = Edge::new(cause, effect, Op::Same, Span::new(guess.time, Time::MAX));
                batch.add_edge(Edge { is_unverified: true, ..edge });
            }
        }
        self.write(batch, None)
    }

    /// The gap that answers show for a hole in the log.
    pub fn to_gap(&self, hole: &LogGap) -> Gap {
        let origin = self.pipeline.resolver.origin();
        let start = origin.time(hole.from);
        let end = hole.until.map(|until| origin.time(until));
        let mut cause = hole.cause.description().to_owned();
        if hole.cause == GapCause::Loss(LossCause::Shed) {
            let flooders = self.pipeline.resolver.flooders(Span::new(start, end.unwrap_or(start)));
            if !flooders.is_empty() {
                cause += &format!("; those were such as {}", flooders.join(", "));
            }
        }
        Gap { code: gap_code(hole.cause), start, end, lost: hole.lost, cause }
    }
}

fn gap_code(cause: GapCause) -> GapCode {
    match cause {
        GapCause::Loss(LossCause::RingFull) => GapCode::RecorderBehind,
        GapCause::Loss(LossCause::Shed) => GapCode::FloodShed,
        GapCause::Loss(LossCause::LanesBusy) => GapCode::BuffersBusy,
        GapCause::Loss(LossCause::Untracked) => GapCode::ThreadsUntracked,
        GapCause::Loss(LossCause::Skipped) => GapCode::ProbesSkipped,
        GapCause::Loss(LossCause::Unfollowed) => GapCode::AsyncIoUnfollowed,
        GapCause::Loss(LossCause::Unknown) => GapCode::Other,
        GapCause::Damaged => GapCode::LogDamaged,
        GapCause::Cut => GapCode::LogCut,
        GapCause::RecordingStopped => GapCode::RecordingStopped,
        GapCause::EventsMissing => GapCode::EventsMissing,
        GapCause::EventIncomplete => GapCode::EventIncomplete,
        GapCause::SensorLostEvents => GapCode::SensorLostEvents,
        GapCause::SensorStopped => GapCode::SensorStopped,
        GapCause::HostRebooted => GapCode::HostRebooted,
    }
}
