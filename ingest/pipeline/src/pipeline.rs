//! Turns one source's ordered events into batches, within a bound on memory. It has no store and no threads.
//!
//! A log is hostile, and a few bytes of it can ask for much memory. So the tables are measured as they grow.
//! Past the bound, they first drop what the store has too, and then forget the rest, which is a gap.

use backtrail_event::Event;
use backtrail_graph::{Batch, Gap, GapCode, Result, Source, SourceId, Time};

use crate::checkpoint::{Checkpoint, Section};
use crate::resolve::Resolver;
use crate::{Policy, Tap};

const STATE_LOST_REASON: &str =
    "the server forgot the host's processes, so their mappings may be missing";
/// What an event can add to the tables beside its own text.
const EVENT_OVERHEAD_BYTES: usize = 64;
/// Measuring looks at every entry, so at least this part of the bound is added between two measurements.
const MAX_MEASUREMENTS_PER_LIMIT: usize = 16;

pub(crate) struct Pipeline {
    pub resolver: Resolver,
    taps: Vec<(Section, Box<dyn Tap>)>,
    batch_size: usize,
    /// The latest time of any event so far, and what that was when the batch in hand began.
    watermark: Time,
    batch_start: Option<Time>,
    max_table_bytes: usize,
    /// An upper estimate of what events have added to the tables, and the value at which to measure them.
    added_bytes: usize,
    next_measurement_bytes: usize,
    /// The first time at which the tables were forgotten.
    state_lost_at: Option<Time>,
}

impl Pipeline {
    /// A batch is full once it has `batch_size` edges and facts, or covers an hour.
    pub fn new(
        mut resolver: Resolver,
        policy: &Policy,
        source: &SourceId,
        batch_size: usize,
        checkpoint: Option<&Checkpoint>,
    ) -> Self {
        let taps = policy.taps.iter().map(|factory| {
            let section = Section::new(factory.name(), factory.version());
            (section, factory.open(source, checkpoint.and_then(|saved| saved.get_bytes(section))))
        });
        let is_whole = checkpoint.is_none_or(|checkpoint| resolver.restore(checkpoint));
        let mut pipeline = Self {
            watermark: resolver.instant(),
            resolver,
            taps: taps.collect(),
            batch_size,
            batch_start: None,
            max_table_bytes: policy.max_table_bytes(),
            added_bytes: 0,
            next_measurement_bytes: 0,
            state_lost_at: checkpoint
                .and_then(|checkpoint| checkpoint.get(Section::STATE_LOST_AT))
                .flatten(),
        };
        if !is_whole {
            pipeline.note_lost_state();
        }
        pipeline
    }

    /// All must have been published.
    pub fn save(&self, checkpoint: &mut Checkpoint) {
        self.resolver.save(checkpoint);
        checkpoint.put(Section::STATE_LOST_AT, &self.state_lost_at);
        for (section, tap) in &self.taps {
            checkpoint.put_bytes(*section, tap.save());
        }
    }

    /// Takes note of an event before its turn.
    pub fn preview(&mut self, event: &Event) {
        self.resolver.preview(event);
    }

    /// Whether the batch in hand should be taken before this event. The records of one instant stay together.
    pub fn is_batch_full(&mut self, next: &Event) -> bool {
        let time = self.resolver.origin().time(next.time);
        let size = self.resolver.batch().size();
        if time == self.resolver.instant() {
            return size >= 2 * self.batch_size;
        }
        let age_ns = self.batch_start.map_or(0, |start| time.0.saturating_sub(start.0));
        size >= self.batch_size || age_ns >= Batch::FULL_DURATION_NS
    }

    pub fn apply(&mut self, event: Event) -> Result<()> {
        let time = self.resolver.origin().time(event.time);
        self.watermark = self.watermark.max(time);
        self.batch_start.get_or_insert(self.watermark);
        self.added_bytes += EVENT_OVERHEAD_BYTES + event.heap_bytes();
        for (_, tap) in &mut self.taps {
            tap.on_event(&event, time);
        }
        self.resolver.apply(event)
    }

    /// Takes the batch in hand. Calls that named an unknown file go on waiting for a record that shows it.
    pub fn cut_batch(&mut self) -> Result<Batch> {
        self.resolver.flush_flows()?;
        self.take_batch()
    }

    /// Takes the batch with all that waits in it, and with no end to the flows that are going on.
    pub fn flush_batch(&mut self) -> Result<Batch> {
        self.resolver.flush()?;
        self.take_batch()
    }

    /// Takes the last batch. Whatever is still going on lasts until `end`.
    pub fn finish(&mut self, end: Time) -> Result<Batch> {
        self.resolver.finish(end)?;
        self.take_batch()
    }

    fn take_batch(&mut self) -> Result<Batch> {
        self.resolver.trim()?;
        self.batch_start = None;
        let mut batch = std::mem::take(self.resolver.batch());
        for (_, tap) in &mut self.taps {
            tap.on_batch(&mut batch);
        }
        Ok(batch)
    }

    /// If this is true, publish a batch and call `shrink`.
    pub fn is_over_memory_limit(&mut self) -> bool {
        let added = self.added_bytes + self.resolver.copied_bytes();
        if added < self.next_measurement_bytes {
            return false;
        }
        let bytes = self.resolver.memory_bytes();
        // A name is kept in up to four places.
        let room = self.max_table_bytes.saturating_sub(bytes) / 4;
        self.next_measurement_bytes =
            added + room.max(self.max_table_bytes / MAX_MEASUREMENTS_PER_LIMIT);
        bytes > self.max_table_bytes
    }

    /// Brings the tables within their bound. All must have been published and written.
    pub fn shrink(&mut self) {
        self.resolver.evict_names();
        while self.resolver.memory_bytes() > self.max_table_bytes {
            if !self.resolver.forget_quiet_processes() {
                self.resolver.forget_all();
                return self.note_lost_state();
            }
        }
    }

    /// Has the source show a gap from here on, since later events may depend on what has been forgotten.
    pub fn note_lost_state(&mut self) {
        self.state_lost_at.get_or_insert(self.watermark);
    }

    /// Adds to a source's description what the pipeline has found.
    pub fn describe(&self, source: &mut Source) {
        if let Some(time) = self.state_lost_at {
            source.gaps.push(Gap::open_ended(
                GapCode::StateLost,
                time.max(source.span.start),
                STATE_LOST_REASON,
            ));
        }
        source.blind_spots.extend(self.resolver.blind_spots());
        let own = std::mem::replace(&mut source.notices, self.resolver.notices.clone());
        if !own.is_empty() {
            std::sync::Arc::make_mut(&mut source.notices).extend(own.iter().cloned());
        }
    }
}
