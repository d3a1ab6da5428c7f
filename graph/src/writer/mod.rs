//! The one writer of a source. It can change no other source's slices, and never retires a held one.
//!
//! | call      | what it stores                                              | after a crash            |
//! |-----------|-------------------------------------------------------------|--------------------------|
//! | `publish` | nothing: readers see the batch in memory                    | it is gone               |
//! | `append`  | a *provisional* slice, which no checkpoint covers yet       | the next run replaces it |
//! | `commit`  | all that was published, together with a checkpoint          | the next run resumes     |
//! | `finish`  | the source as it ends, in place of what earlier runs left   |                          |
//!
//! There is one way to recover. A run resumes from the checkpoint, or starts over if there is none. The
//! slices that the checkpoint does not cover are hidden from it, so that it does just what the first
//! run did. It takes over those that come out the same, and retires the others when it finishes.
//!
//! A *source* is one log, and a *slice* is an immutable batch of its edges and facts. A *run* is
//! the work of one writer, and a *checkpoint* is the caller's saved state. To *retire* a slice is
//! to take it off the store's list, and a *held* one is protected from retention.

mod names;
mod run;

use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

pub use self::names::{NameGuess, StoredNames};
use self::run::RunState;
use crate::store::{Batch, Change, Graph, InboxOp, Level, Manifest, Purge};
use crate::store::{Replacement, Slice, SliceId};
use crate::{Error, Result, Source, SourceOrigin};

/// The size of what has been published and not committed.
#[derive(Clone, Copy, Default)]
pub struct UncommittedSize {
    pub memory_bytes: usize,
    /// The sum of the batches' [`Batch::size`].
    pub batch_size: usize,
}

/// Says how [`SourceWriter::finish`] ends a run.
#[derive(Default)]
pub struct FinishOptions<'a> {
    /// The run has read all that earlier runs did, so their slices are no longer needed.
    pub replaces_earlier: bool,
    /// The log may still grow. The checkpoint stays, and the slices after it stay provisional.
    pub may_continue: bool,
    /// These changes to the inbox commit together with the source.
    pub inbox_ops: Vec<InboxOp<'a>>,
}

/// Adds one source's batches to the store. Dropping the writer withdraws what it has only published.
pub struct SourceWriter {
    graph: Graph,
    /// The source with only its key and its id filled in.
    identity: Source,
    run: Arc<Mutex<RunState>>,
    /// The hashes of the slices that were provisional when the writer was opened. The manifest has the
    /// current list, which `append` and `commit` change.
    provisional_at_open: Vec<u64>,
    /// Whether retention had dropped some of the source, which a run that starts over brings back.
    restores_dropped_data: bool,
    /// The in-memory slices that the next commit stores.
    published: Vec<Arc<Slice>>,
    uncommitted: UncommittedSize,
}

impl Drop for SourceWriter {
    fn drop(&mut self) {
        if let Some(thread) = self.run.lock().pending_write.take() {
            let _ = thread.join();
        }
        let mut changes: Vec<_> = self.published.drain(..).map(Change::Retire).collect();
        changes.push(Change::UnpublishSource(self.identity.key.clone()));
        self.graph.apply_in_memory(changes);
        self.graph.sources_with_writers().remove(&self.identity.key);
    }
}

/// Returns the handle for a new writer of a source. In a shared store, any other writer fails from now on.
fn fence_out_other_writers(graph: &Graph, source_key: &str) -> Result<Graph> {
    let Some(shared) = graph.shared() else { return Ok(graph.clone()) };
    let fence = Graph::source_fence_name(source_key);
    shared.raise_fence(&fence, shared.fence_number(&fence)? + 1)
}

impl SourceWriter {
    /// Begins a run. A source has one writer at a time: this fails if the process has another, and in
    /// a cluster it makes the writer of any other process fail.
    pub fn open(graph: &Graph, source: &Source) -> Result<Self> {
        let key = &source.key;
        if !graph.sources_with_writers().insert(key.clone()) {
            return Err(Error::SourceBusy);
        }
        let graph = fence_out_other_writers(graph, key).inspect_err(|_| {
            graph.sources_with_writers().remove(key);
        })?;
        let manifest = graph.manifest();
        let earlier = manifest.slices_of(key).map(|slice| slice.id).collect();
        Ok(Self {
            graph,
            identity: source.identity_only(),
            run: Arc::new(Mutex::new(RunState { earlier, ..RunState::default() })),
            provisional_at_open: manifest.provisional_hashes(key).to_vec(),
            restores_dropped_data: !manifest.dropped_spans(key).is_empty(),
            published: Vec::new(),
            uncommitted: UncommittedSize::default(),
        })
    }

    /// Returns the source as readers see it.
    pub fn source(&self) -> Option<Source> {
        self.graph.source(&self.identity.key)
    }

    /// Reads the checkpoint that the last `commit` stored.
    pub fn checkpoint(&self) -> Result<Option<Vec<u8>>> {
        self.graph.read_checkpoint(&self.identity.key)
    }

    /// Makes the run continue from the checkpoint, and so keeps the slices that the checkpoint covers.
    pub fn resume(&mut self) {
        let manifest = self.graph.manifest();
        let is_provisional =
            |id: &SliceId| manifest.slices.get(id).is_some_and(|slice| self.was_provisional(slice));
        self.run.lock().earlier.retain(is_provisional);
        self.restores_dropped_data = false;
    }

    /// Deletes the checkpoint, so that this run and any later one start over.
    pub fn discard_checkpoint(&self) -> Result<()> {
        self.graph.commit_inbox(vec![InboxOp::SetCheckpoint(&self.identity.key, None)])
    }

    /// Marks the source's journal for a replay from its start. Returns false if retention has dropped it.
    pub fn reopen_journal(&self) -> Result<bool> {
        let Some(source) = self.source() else { return Ok(false) };
        let key = &self.identity.key;
        let replacement = Replacement {
            old: &[],
            batch: &Batch::default(),
            level: Level::Full,
            changes: vec![Change::Source(Source { frames: 0, ..source })],
            inbox_ops: vec![InboxOp::SetCheckpoint(key, None)],
        };
        self.graph.replace_slices(replacement, |manifest| manifest.has_whole_journal(key))
    }

    /// Whether earlier runs have left slices that this run has not made again.
    pub fn has_earlier_slices(&self) -> bool {
        !self.run.lock().earlier.is_empty()
    }

    /// Whether retention has dropped any of the source that this run would bring back.
    pub fn restores_dropped_data(&self) -> bool {
        self.restores_dropped_data
    }

    pub fn stored_edge_count(&self) -> u64 {
        self.graph.manifest().slices_of(&self.identity.key).map(|slice| slice.edges).sum()
    }

    pub fn uncommitted(&self) -> UncommittedSize {
        self.uncommitted
    }

    /// Returns a handle that looks up names in the whole store, this run's batches included.
    pub fn names(&self) -> StoredNames {
        StoredNames::new(self.graph.clone(), self.identity.clone(), self.run.clone())
    }

    fn was_provisional(&self, slice: &Slice) -> bool {
        self.provisional_at_open.contains(&slice.hash)
    }

    /// Gives `source` this writer's key and id, so that it cannot replace another source.
    fn with_identity(&self, source: Source, provisional: Vec<u64>) -> Source {
        let Source { key, id, .. } = self.identity.identity_only();
        Source { key, id, provisional, ..source }
    }

    /// Gives `source` this writer's key and id, and the manifest's current list of provisional slices.
    fn with_current_provisional(&self, source: Source) -> Source {
        let provisional = self.graph.manifest().provisional_hashes(&self.identity.key).to_vec();
        self.with_identity(source, provisional)
    }

    /// Stores the source's description without adding a slice.
    pub fn store_source(&self, source: Source) -> Result<()> {
        self.run.lock().wait_for_write()?;
        self.graph.put_source(&self.with_current_provisional(source))
    }

    /// Makes a batch and the updated source visible to readers. Only `commit` and `finish` store them.
    pub fn publish(&mut self, batch: &Batch, source: Source) {
        // A run that publishes appends nothing, and a fleet publishes too often to ask the manifest.
        let source = self.with_identity(source, self.provisional_at_open.clone());
        if let Some(slice) = self.graph.add_in_memory(source, batch) {
            let bytes = slice.in_memory.as_ref().map_or(0, |rows| rows.bytes_in_memory());
            self.uncommitted.memory_bytes += bytes;
            self.uncommitted.batch_size += slice.size;
            self.published.push(slice);
        }
    }

    /// Stores a batch as a provisional slice, together with `source` if one is given. The write runs in
    /// the background, so its error may be returned only by the next call.
    pub fn append(&mut self, batch: Batch, source: Option<Source>) -> Result<()> {
        self.run.lock().wait_for_write()?;
        // The small slices of an agent's journal are soon replaced or merged.
        let is_small =
            self.identity.id.origin == SourceOrigin::Agent && batch.size() < Batch::FULL_SIZE / 5;
        let level = if is_small { Level::Unmerged } else { Level::Full };
        let source =
            source.or_else(|| self.source()).map(|source| self.with_current_provisional(source));
        let graph = self.graph.clone();
        let key = self.identity.key.clone();
        let write = move || graph.add_provisional(&key, level, &batch, source);
        self.run.lock().pending_write = Some(thread::spawn(write));
        Ok(())
    }

    /// Stores what has been published as one slice, together with the source, the checkpoint and `inbox_ops`.
    /// Readers go on seeing the source as it was last published. `Graph::merge_small_slices` should follow.
    pub fn commit(
        &mut self,
        source: Source,
        checkpoint: Vec<u8>,
        inbox_ops: Vec<InboxOp<'_>>,
    ) -> Result<()> {
        self.run.lock().wait_for_write()?;
        let replaceable = self.replaceable_slices(&self.graph.manifest());
        let provisional: Vec<_> = replaceable.iter().map(|slice| slice.hash).collect();
        let mut changes = vec![Change::Source(self.with_identity(source, provisional.clone()))];
        if let Some(published) = self.graph.manifest().published_source(&self.identity.key) {
            changes.push(Change::PublishSource(self.with_identity(published.clone(), provisional)));
        }
        let key = self.identity.key.clone();
        // Rebinding shortens the operations' lifetime, so that one of them can borrow `key`.
        let mut inbox_ops = inbox_ops;
        inbox_ops.push(InboxOp::SetCheckpoint(&key, Some(checkpoint)));
        self.store_published(changes, inbox_ops)?;
        self.run.lock().appended.clear();
        Ok(())
    }

    /// Replaces the published slices by one stored slice, in one commit with the other arguments.
    fn store_published(&mut self, changes: Vec<Change>, inbox_ops: Vec<InboxOp<'_>>) -> Result<()> {
        let replacement = Replacement {
            old: &self.published,
            batch: &self.graph.unpack_slices(&self.published)?,
            level: self.graph.level_for_published(),
            changes,
            inbox_ops,
        };
        self.graph.replace_slices(replacement, |_| true)?;
        self.published.clear();
        self.uncommitted = UncommittedSize::default();
        Ok(())
    }

    /// Returns the slices of earlier runs that may be retired. A hold protects all but the provisional
    /// end of an agent's journal, which is made again with every upload.
    fn replaceable_slices(&self, manifest: &Manifest) -> Vec<Arc<Slice>> {
        let is_from_agent = self.identity.id.origin == SourceOrigin::Agent;
        let may_retire = |slice: &&Arc<Slice>| {
            (is_from_agent && self.was_provisional(slice)) || !manifest.is_held(slice)
        };
        let run = self.run.lock();
        let earlier = run.earlier.iter().filter_map(|id| manifest.slices.get(id));
        earlier.filter(may_retire).cloned().collect()
    }

    /// Ends the run, and stores `source` together with what has been published.
    pub fn finish(&mut self, source: Source, options: FinishOptions<'_>) -> Result<()> {
        self.run.lock().wait_for_write()?;
        if options.replaces_earlier {
            self.retire_earlier_slices()?;
        }
        let key = self.identity.key.clone();
        let mut inbox_ops = options.inbox_ops;
        let mut provisional = Vec::new();
        if options.may_continue {
            provisional = self.hashes_after_checkpoint();
        } else {
            inbox_ops.push(InboxOp::SetCheckpoint(&key, None));
        }
        let source = self.with_identity(source, provisional);
        self.store_published(vec![Change::Source(source)], inbox_ops)?;
        if !options.may_continue {
            let small_slices = self.graph.mergeable_slices(&key, |level| level < Level::Full);
            self.graph.merge(small_slices, Level::Full)?;
        }
        self.graph.purge(Purge::AllSlices)?;
        Ok(())
    }

    /// Returns the hashes of the slices that the checkpoint does not cover: the provisional slices of
    /// earlier runs that are still listed, and the slices appended since the last commit.
    fn hashes_after_checkpoint(&self) -> Vec<u64> {
        let manifest = self.graph.manifest();
        let run = self.run.lock();
        let earlier = run.earlier.iter().filter_map(|id| manifest.slices.get(id));
        let earlier = earlier.filter(|slice| self.was_provisional(slice)).map(|slice| slice.hash);
        earlier.chain(run.appended.iter().map(|slice| slice.hash)).collect()
    }

    /// Retires the slices of earlier runs, unless retention has meanwhile dropped one of their replacements.
    fn retire_earlier_slices(&mut self) -> Result<()> {
        let _retention_lock = self.graph.lock_retention();
        let appended = self.run.lock().appended.clone();
        let has_replacements = |manifest: &Manifest| {
            appended.iter().all(|slice| manifest.slices.contains_key(&slice.id))
        };
        loop {
            let manifest = self.graph.manifest();
            let mut changes: Vec<_> =
                self.replaceable_slices(&manifest).into_iter().map(Change::Retire).collect();
            if self.restores_dropped_data {
                changes.push(Change::Dropped(self.identity.key.clone(), Vec::new()));
            }
            if changes.is_empty() || !has_replacements(&manifest) {
                return Ok(());
            }
            // Another server of a cluster may add a hold at any moment.
            let is_unchanged =
                |current: &Manifest| has_replacements(current) && current.holds == manifest.holds;
            if self.graph.commit_changes_if(changes, is_unchanged)? {
                return Ok(());
            }
        }
    }
}
