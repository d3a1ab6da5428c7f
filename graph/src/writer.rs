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

use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use crate::names::StoredNames;
use crate::store::{Change, Level, Manifest, Purge, Slice, SliceId};
use crate::{Batch, Error, Graph, InboxOp, Result, Source, SourceOrigin, Span};

/// The slices of one run, which its writer and its name lookups share.
#[derive(Default)]
pub(crate) struct Run {
    /// The slices that earlier runs have left, and that this run has not made again.
    pub earlier: Vec<SliceId>,
    /// The slices that this run has appended or taken over since its last commit.
    appended: Vec<(SliceId, u64)>,
    /// A batch is packed and written while the next is being filled.
    pending: Option<JoinHandle<Result<Option<Slice>>>>,
}

impl Run {
    /// Waits until the last batch that was appended is in the store.
    pub fn wait(&mut self) -> Result<()> {
        let Some(pending) = self.pending.take() else { return Ok(()) };
        if let Some(slice) = pending.join().unwrap_or_else(|panic| resume_unwind(panic))? {
            self.appended.push((slice.id, slice.hash));
            self.earlier.retain(|&id| id != slice.id);
        }
        Ok(())
    }
}

/// The size of what has been published and not committed.
#[derive(Clone, Copy, Default)]
pub struct UncommittedSize {
    pub memory_bytes: usize,
    pub batch_size: usize,
}

/// How a run ends.
#[derive(Default)]
pub struct FinishOptions<'a> {
    /// The run has read all that earlier runs did, so their slices are no longer needed.
    pub replaces_earlier: bool,
    /// The log may still grow. The checkpoint stays, and the slices after it stay provisional.
    pub may_continue: bool,
    /// These changes to the inbox commit together with the source.
    pub inbox_ops: Vec<InboxOp<'a>>,
}

pub struct SourceWriter {
    graph: Graph,
    /// Has only the key and the id.
    identity: Source,
    run: Arc<Mutex<Run>>,
    /// The slices that were provisional when the writer was opened.
    was_provisional: Vec<u64>,
    /// The times that retention had dropped, which a run that starts over brings back.
    dropped: Vec<Span>,
    published: Vec<Arc<Slice>>,
    uncommitted: UncommittedSize,
}

impl Drop for SourceWriter {
    fn drop(&mut self) {
        if let Some(pending) = self.run.lock().pending.take() {
            let _ = pending.join();
        }
        let retired = self.published.drain(..).map(Change::Retire);
        self.graph.apply_in_memory(
            retired.chain([Change::UnpublishSource(self.identity.key.clone())]).collect(),
        );
        self.graph.sources_with_writers().remove(&self.identity.key);
    }
}

impl SourceWriter {
    /// A source has one writer at a time. In a cluster, one in another process fails from then on.
    pub fn open(graph: &Graph, source: &Source) -> Result<Self> {
        let key = &source.key;
        if !graph.sources_with_writers().insert(key.clone()) {
            return Err(Error::SourceBusy);
        }
        let fence = Graph::source_fence_name(key);
        let fenced =
            graph.fence_number(&fence).and_then(|number| graph.raise_fence(&fence, number + 1));
        let graph = fenced.inspect_err(|_| _ = graph.sources_with_writers().remove(key))?;
        let manifest = graph.manifest();
        let earlier = manifest.slices_of(key).map(|slice| slice.id).collect();
        Ok(Self {
            graph,
            identity: source.identity_only(),
            run: Arc::new(Mutex::new(Run { earlier, ..Run::default() })),
            was_provisional: manifest.provisional_hashes(key).to_vec(),
            dropped: manifest.dropped_spans(key).to_vec(),
            published: Vec::new(),
            uncommitted: UncommittedSize::default(),
        })
    }

    /// The source as readers see it.
    pub fn source(&self) -> Option<Source> {
        self.graph.source(&self.identity.key)
    }

    pub fn checkpoint(&self) -> Result<Option<Vec<u8>>> {
        self.graph.read_checkpoint(&self.identity.key)
    }

    /// Goes on from the checkpoint, and so keeps the slices that it covers.
    pub fn resume(&mut self) {
        let manifest = self.graph.manifest();
        let is_provisional = |id: &SliceId| {
            manifest.slices.get(id).is_some_and(|slice| self.was_provisional.contains(&slice.hash))
        };
        self.run.lock().earlier.retain(is_provisional);
        self.dropped.clear();
    }

    /// Deletes the checkpoint, so that this run and any later one start over.
    pub fn discard_checkpoint(&self) -> Result<()> {
        self.graph.commit_inbox(vec![InboxOp::SetCheckpoint(&self.identity.key, None)])
    }

    /// Marks a journal as one that has to be replayed from its start. Returns false if retention has dropped it.
    pub fn reopen_journal(&self) -> Result<bool> {
        let Some(source) = self.source() else { return Ok(false) };
        let key = &self.identity.key;
        let changes = vec![Change::Source(Source { frames: 0, ..source })];
        let mail = vec![InboxOp::SetCheckpoint(key, None)];
        let is_whole = |manifest: &Manifest| manifest.has_whole_journal(key);
        self.graph.replace_slices(&[], (Level::Full, &Batch::default()), (changes, mail), is_whole)
    }

    pub fn has_earlier_slices(&self) -> bool {
        !self.run.lock().earlier.is_empty()
    }

    /// Whether retention has dropped any of the source that this run would bring back.
    pub fn restores_dropped_data(&self) -> bool {
        !self.dropped.is_empty()
    }

    pub fn stored_edge_count(&self) -> u64 {
        self.graph.manifest().slices_of(&self.identity.key).map(|slice| slice.edges).sum()
    }

    pub fn uncommitted(&self) -> UncommittedSize {
        self.uncommitted
    }

    /// Looks up names in all that the store has, this run's batches included.
    pub fn names(&self) -> StoredNames {
        StoredNames::new(self.graph.clone(), self.identity.clone(), self.run.clone())
    }

    /// Gives a description this writer's key and id, so that it cannot replace another source's.
    fn own(&self, source: Source, provisional: Vec<u64>) -> Source {
        let Source { key, id, .. } = self.identity.identity_only();
        Source { key, id, provisional, ..source }
    }

    fn with_same_slices(&self, source: Source) -> Source {
        self.own(source, self.graph.manifest().provisional_hashes(&self.identity.key).to_vec())
    }

    /// Stores the source's description alone.
    pub fn store_source(&self, source: Source) -> Result<()> {
        self.run.lock().wait()?;
        self.graph.put_source(&self.with_same_slices(source))
    }

    /// Shows a batch to readers, with the source as it is by then. Only `commit` and `finish` store them.
    pub fn publish(&mut self, batch: &Batch, source: Source) {
        // A run that publishes appends nothing, and a fleet publishes too often to ask the manifest.
        let source = self.own(source, self.was_provisional.clone());
        if let Some(slice) = self.graph.add_in_memory(source, batch) {
            let bytes = slice.in_memory.as_ref().map_or(0, |tail| tail.bytes_in_memory());
            self.uncommitted.memory_bytes += bytes;
            self.uncommitted.batch_size += slice.size;
            self.published.push(slice);
        }
    }

    /// Stores a batch as a provisional slice, together with `source` if one is given. An error may show
    /// only in the next call.
    pub fn append(&mut self, batch: Batch, source: Option<Source>) -> Result<()> {
        self.run.lock().wait()?;
        // The small slices of an agent's journal are soon replaced or merged.
        let is_small =
            self.identity.id.origin == SourceOrigin::Agent && batch.size() < Batch::FULL_SIZE / 5;
        let level = if is_small { Level::Unmerged } else { Level::Full };
        let source = source.or_else(|| self.source()).map(|source| self.with_same_slices(source));
        let graph = self.graph.clone();
        let key = self.identity.key.clone();
        let write = move || graph.add_provisional(&key, level, &batch, source);
        self.run.lock().pending = Some(thread::spawn(write));
        Ok(())
    }

    /// Stores what has been published as one slice, together with the source, the checkpoint and `mail`.
    /// Readers go on seeing the source as it was last published. `Graph::merge_small` should follow.
    pub fn commit(
        &mut self,
        source: Source,
        checkpoint: Vec<u8>,
        mail: Vec<InboxOp<'_>>,
    ) -> Result<()> {
        self.run.lock().wait()?;
        let replaceable = self.replaceable(&self.graph.manifest());
        let provisional = Vec::from_iter(replaceable.iter().map(|slice| slice.hash));
        let mut changes = vec![Change::Source(self.own(source, provisional.clone()))];
        if let Some(shown) = self.graph.manifest().published_source(&self.identity.key) {
            changes.push(Change::PublishSource(self.own(shown.clone(), provisional)));
        }
        let key = self.identity.key.clone();
        let mut mail = mail;
        mail.push(InboxOp::SetCheckpoint(&key, Some(checkpoint)));
        self.store_published(changes, mail)?;
        self.run.lock().appended.clear();
        Ok(())
    }

    fn store_published(&mut self, changes: Vec<Change>, mail: Vec<InboxOp<'_>>) -> Result<()> {
        let batch = self.graph.unpack_slices(&self.published)?;
        // A cluster's slices are stored every few seconds, so that its other servers see them.
        let level = if self.graph.is_shared() { Level::Unmerged } else { Level::MergedTwice };
        self.graph.replace_slices(&self.published, (level, &batch), (changes, mail), |_| true)?;
        self.published.clear();
        self.uncommitted = UncommittedSize::default();
        Ok(())
    }

    /// The slices of earlier runs that may be retired. A hold protects all but the provisional end of
    /// an agent's journal, which is made again with every upload.
    fn replaceable(&self, manifest: &Manifest) -> Vec<Arc<Slice>> {
        let is_followed = self.identity.id.origin == SourceOrigin::Agent;
        let may_go = |slice: &&Arc<Slice>| {
            (is_followed && self.was_provisional.contains(&slice.hash)) || !manifest.is_held(slice)
        };
        let run = self.run.lock();
        let earlier = run.earlier.iter().filter_map(|id| manifest.slices.get(id));
        earlier.filter(may_go).cloned().collect()
    }

    /// Ends the run, and stores `source`.
    pub fn finish(&mut self, source: Source, ending: FinishOptions<'_>) -> Result<()> {
        self.run.lock().wait()?;
        if ending.replaces_earlier {
            self.retire_earlier()?;
        }
        let key = self.identity.key.clone();
        let mut mail = ending.inbox_ops;
        let mut provisional = Vec::new();
        if ending.may_continue {
            let manifest = self.graph.manifest();
            let run = self.run.lock();
            let left = run.earlier.iter().filter_map(|id| manifest.slices.get(id));
            let held = left.map(|slice| slice.hash);
            provisional.extend(held.filter(|hash| self.was_provisional.contains(hash)));
            provisional.extend(run.appended.iter().map(|&(_, hash)| hash));
        } else {
            mail.push(InboxOp::SetCheckpoint(&key, None));
        }
        self.store_published(vec![Change::Source(self.own(source, provisional))], mail)?;
        if !ending.may_continue {
            let small = self.graph.mergeable_slices(&key, |level| level < Level::Full);
            self.graph.merge(small, Level::Full)?;
        }
        self.graph.purge(Purge::AllSlices).map(drop)
    }

    /// Does nothing if retention has meanwhile dropped one of the slices that replace them.
    fn retire_earlier(&mut self) -> Result<()> {
        let _keeping = self.graph.lock_retention();
        let appended = self.run.lock().appended.clone();
        loop {
            let manifest = self.graph.manifest();
            let has_all =
                |now: &Manifest| appended.iter().all(|(id, _)| now.slices.contains_key(id));
            let retired = self.replaceable(&manifest).into_iter().map(Change::Retire);
            let mut changes = Vec::from_iter(retired);
            if self.restores_dropped_data() {
                changes.push(Change::Dropped(self.identity.key.clone(), Vec::new()));
            }
            // Another server of a cluster may add a hold at any moment.
            let is_unchanged = |now: &Manifest| has_all(now) && now.holds == manifest.holds;
            if changes.is_empty()
                || !has_all(&manifest)
                || self.graph.commit_changes_if(changes, is_unchanged)?
            {
                return Ok(());
            }
        }
    }
}
