//! Answers a pipeline's questions about the file names that the store already has.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::query::holders;
use crate::store::terms::Index;
use crate::store::{Reader, Slice};
use crate::writer::Run;
use crate::{Detail, Graph, ObjectId, Result, Source, Span, Time};

/// Sees the batches of its writer's run, and none of the slices that the run is replacing.
#[derive(Clone)]
pub struct StoredNames {
    graph: Graph,
    source: Source,
    run: Arc<Mutex<Run>>,
}

/// A call that used a name, and the file that it was taken to have meant.
pub struct NameGuess {
    pub file: ObjectId,
    pub name: Vec<u8>,
    pub time: Time,
}

impl StoredNames {
    pub(crate) fn new(graph: Graph, source: Source, run: Arc<Mutex<Run>>) -> Self {
        Self { graph, source, run }
    }

    /// Says when the source's log begins. Without this, a recording is taken to cover all earlier times.
    pub fn starting_at(mut self, start: Time) -> Self {
        self.source.span = Span::instant(start);
        self
    }

    fn reader(&self) -> Result<Reader<'_>> {
        let mut run = self.run.lock();
        run.wait()?;
        Ok(self.graph.reader_without_refresh().without_slices(&run.earlier))
    }

    /// The object that a stored name led to on this host at `time`. A recording prefers recorded files.
    pub fn object_at_path(&self, name: &[u8], time: Time) -> Result<Option<ObjectId>> {
        holders::find_holder(&self.reader()?, &self.source, name, time)
    }

    /// Every path below `directory` on this host at `time`, with the object that it led to.
    pub fn paths_under(&self, directory: &[u8], time: Time) -> Result<Vec<(Vec<u8>, ObjectId)>> {
        holders::find_holders_under(&self.reader()?, &self.source, directory, time)
    }

    /// The guesses that the host's other sources have made from `start` on.
    pub fn guesses_since(&self, start: Time) -> Result<Vec<NameGuess>> {
        let reader = self.reader()?;
        let host = self.source.host();
        let postings =
            reader.find_terms_where(Index::Guess, [host.as_bytes(); 2], Some(host), |_| true)?;
        let is_later = |slice: &Slice| slice.source != self.source.key && slice.span.end >= start;
        let mut guesses = Vec::new();
        for slice in postings.slices().filter(|&slice| is_later(reader.slice(slice))) {
            for object in reader.objects(&reader.object_ids(slice, &postings.ordinals(slice))?)? {
                for fact in
                    object.views().flat_map(|view| view.facts_in(Span::new(start, Time::MAX)))
                {
                    if let Detail::Guessed { name, .. } = &fact.detail {
                        guesses.push(NameGuess {
                            file: object.id,
                            name: name.clone(),
                            time: fact.time,
                        });
                    }
                }
            }
        }
        Ok(guesses)
    }
}
