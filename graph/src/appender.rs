//! Adds one source's batches to the store.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crate::query::holders;
use crate::store::terms::Index;
use crate::store::{Change, Level, Purge, Reader, Slice, SliceId};
use crate::{Batch, Detail, Edge, Error, Graph, ObjectId, Op, Result, Span, Time};

/// How many slices of one level make one of the next.
const MERGED: usize = 16;
const LEVELS: [Level; 4] = [Level::Tail, Level::MergedOnce, Level::MergedTwice, Level::Full];

pub struct Appender<'a> {
    graph: &'a Graph,
    source: String,
    host: String,
    /// What earlier imports of the source have left, and this one has not made again. It is out of
    /// sight, so that an import that is run again does just what the first did.
    earlier: Vec<SliceId>,
    /// What it has added or taken over, and the times that retention had dropped before it began.
    made: Vec<SliceId>,
    dropped: Vec<Span>,
    /// A batch is packed and written while the next is being filled.
    writer: Option<JoinHandle<Result<Option<Slice>>>>,
}

impl Drop for Appender<'_> {
    fn drop(&mut self) {
        self.writer.take().map(JoinHandle::join);
        self.graph.importing().remove(&self.source);
    }
}

impl<'a> Appender<'a> {
    /// A source has one at a time.
    pub fn new(graph: &'a Graph, source: &str, host: &str) -> Result<Self> {
        if !graph.importing().insert(source.to_owned()) {
            return Err(Error::Busy);
        }
        let manifest = graph.manifest();
        Ok(Self {
            graph,
            source: source.to_owned(),
            host: host.to_owned(),
            earlier: manifest.slices_of(source).map(|slice| slice.id).collect(),
            dropped: manifest.dropped_of(source).to_vec(),
            made: Vec::new(),
            writer: None,
        })
    }

    /// Goes on from where an earlier import stopped, and not from the start of the log.
    pub fn resume(&mut self) {
        (self.earlier, self.dropped) = Default::default();
    }

    /// Whether retention has taken any of the source that this import would bring back.
    pub fn restores(&self) -> bool {
        !self.dropped.is_empty()
    }

    pub fn edges(&self) -> u64 {
        self.graph.manifest().slices_of(&self.source).map(|slice| slice.edges).sum()
    }

    /// An error may show only in the next call.
    pub fn add(&mut self, batch: Batch) -> Result<()> {
        self.wait()?;
        let (graph, source) = (self.graph.clone(), self.source.clone());
        self.writer = Some(thread::spawn(move || graph.add(&source, Level::Full, &batch)));
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.take() {
            let slice = writer.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            self.made.extend(slice.as_ref().map(|slice| slice.id));
            self.earlier.retain(|&id| Some(id) != slice.as_ref().map(|slice| slice.id));
        }
        Ok(())
    }

    /// For the small batches of a log that is followed. They are merged as they pile up.
    pub fn add_tail(&mut self, batch: &Batch) -> Result<()> {
        self.graph.add(&self.source, Level::Tail, batch)?;
        for (&level, &next) in LEVELS.iter().zip(&LEVELS[1..]) {
            let run = self.slices(|other| other == level);
            let span = run.iter().map(|slice| slice.span).reduce(Span::hull);
            let is_full = run.iter().map(|slice| slice.size).sum::<usize>() >= Batch::FULL_SIZE / 2
                || span.is_some_and(|span| span.length_ns() >= Batch::FULL_NS);
            if is_full || run.len() >= MERGED {
                self.merge(run, if is_full { Level::Full } else { next })?;
            }
        }
        self.graph.purge(Purge::SmallSlices).map(drop)
    }

    fn slices(&self, has_level: impl Fn(Level) -> bool) -> Vec<Arc<Slice>> {
        let manifest = self.graph.manifest();
        manifest.slices_of(&self.source).filter(|slice| has_level(slice.level)).cloned().collect()
    }

    /// Retention may have taken one of them meanwhile. The rest then wait for the next time.
    fn merge(&self, slices: Vec<Arc<Slice>>, level: Level) -> Result<()> {
        let (mut batch, reader) = (Batch::default(), self.graph.reader());
        for slice in slices.iter().filter(|slice| reader.manifest.slices.contains_key(&slice.id)) {
            reader.unpack(slice.id, &mut batch)?;
        }
        self.graph.replace(slices, (level, &batch), Vec::new()).map(drop)
    }

    /// `is_whole` if all of the log was added, which leaves no use for what earlier imports left.
    pub fn finish(&mut self, start: Time, is_whole: bool) -> Result<()> {
        let joined = self.join_guesses(start)?;
        self.add(joined)?;
        self.wait()?;
        if is_whole {
            self.retire_earlier()?;
        }
        self.merge(self.slices(|level| level < Level::Full), Level::Full)?;
        self.graph.purge(Purge::AllSlices).map(drop)
    }

    /// Unless retention has been at the new slices too.
    fn retire_earlier(&mut self) -> Result<()> {
        let (_keeping, manifest) = (self.graph.keeping(), self.graph.manifest());
        if !self.made.iter().all(|id| manifest.slices.contains_key(id)) {
            return Ok(());
        }
        let old = self.earlier.drain(..).filter_map(|id| manifest.slices.get(&id).cloned());
        let mut changes = Vec::from_iter(old.map(Change::Retire));
        changes.extend(self.restores().then(|| Change::Dropped(self.source.clone(), Vec::new())));
        self.graph.change(changes)
    }

    /// Later logs that were imported first may have taken a name for another file than this one shows.
    fn join_guesses(&mut self, start: Time) -> Result<Batch> {
        let (reader, mut batch) = (self.reader()?, Batch::default());
        let guesses = reader.find(Index::Guess, self.host.as_bytes())?;
        let is_later = |slice: &Slice| slice.source != self.source && slice.span.end >= start;
        for slice in guesses.slices().filter(|&slice| is_later(reader.slice(slice))) {
            for guess in reader.objects(&reader.ids(slice, &guesses.ordinals(slice))?)? {
                for fact in guess.facts_in(Span::new(start, Time::MAX)) {
                    let Detail::Guessed { name, .. } = &fact.detail else { continue };
                    let before = Time(fact.time.0.saturating_sub(1));
                    let found = holders::holder(&reader, &self.host, name, before)?;
                    for id in found.into_iter().filter(|&id| id != guess.id) {
                        for (a, b) in [(id, guess.id), (guess.id, id)] {
                            let edge = Edge::new(a, b, Op::Same, Span::new(fact.time, Time::MAX));
                            batch.edge(Edge { is_unverified: true, ..edge });
                        }
                    }
                }
            }
        }
        Ok(batch)
    }

    fn reader(&mut self) -> Result<Reader<'a>> {
        self.wait().map(|()| self.graph.reader().without(&self.earlier))
    }

    /// The object that a stored name led to on this host at `time`.
    pub fn holder(&mut self, name: &[u8], time: Time) -> Result<Option<ObjectId>> {
        holders::holder(&self.reader()?, &self.host, name, time)
    }

    /// The same for every path below `folder`.
    pub fn holders_under(&mut self, folder: &[u8], time: Time) -> Result<Vec<(Vec<u8>, ObjectId)>> {
        holders::holders_under(&self.reader()?, &self.host, folder, time)
    }
}
