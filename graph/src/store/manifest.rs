//! The *manifest* lists what the store holds at one moment: slices, sources, journals and holds. A slice
//! counts only while the manifest lists it. Each query keeps the manifest that it began with.
//!
//! A *source* is one log, and a *slice* is an immutable batch of its edges and facts. A *journal*
//! has another sensor's events, from which a *replay* makes slices. A *hold* protects data from
//! retention. A source is *published* if readers see a newer state of it than the stored one.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::{Change, JournalChunk, Loss, Slice, SliceId};
use crate::{Gap, Hold, ObjectId, Source, SourceId, SourceState, Span, upgrade};

/// The manifest changes thousands of times a second while queries keep their copies. So its large maps
/// are persistent ones, whose copies share what they can.
#[derive(Clone, Default)]
pub(crate) struct Manifest {
    /// The stored slices, followed by the in-memory ones.
    pub slices: OrdMap<SliceId, Arc<Slice>>,
    /// The ids of the stored slices, each after the hash of its source's key.
    slices_by_source: OrdSet<(u64, SliceId)>,
    /// The number of stored slices that are loose.
    /// Those are so small that a merge will soon replace them.
    pub(super) loose_count: usize,
    /// The sources as readers see them, by key.
    pub sources: OrdMap<String, Arc<Source>>,
    /// The keys of the sources that are imports.
    imports: OrdSet<String>,
    /// For each source that is published ahead of its stored state, that stored state, if it has one.
    stored_sources: OrdMap<String, Option<Arc<Source>>>,
    /// The hosts whose absences this process keeps track of, though another may take their uploads. This
    /// is never stored.
    pub monitored_hosts: OrdSet<String>,
    /// The number of each fence that has been raised, by name.
    fences: OrdMap<String, u64>,
    /// For each host whose latest records have not come, a gap that says why, and the host's addresses.
    /// The gap's start counts only if the host has no source. This is never stored.
    pub absences: OrdMap<String, (Gap, Vec<IpAddr>)>,
    /// The times that retention has dropped, in order, by source key.
    pub dropped: OrdMap<String, Vec<Span>>,
    /// The chunks of each journal, in no order, by source key.
    pub journals: OrdMap<String, Arc<Vec<JournalChunk>>>,
    /// The nanoseconds to add to each boot's clock. A key is the host, a zero byte and the boot.
    pub(super) clock_offsets: OrdMap<String, i128>,
    pub holds: Vec<Hold>,
    /// The data that repairs could not save, including what has come back since.
    pub(super) losses: Arc<Vec<Loss>>,
    /// The number of changes since the store was opened.
    pub(super) generation: u64,
    pub(super) next_slice: SliceId,
    /// The retired slices whose rows are yet to be deleted. Readers may still be using them.
    pub(super) garbage: BTreeMap<SliceId, Arc<Slice>>,
}

fn source_hash(source_key: &str) -> u64 {
    ObjectId::scope(&[source_key])
}

impl Manifest {
    /// Returns the changes that rebuild the stored state from an empty manifest, without its garbage.
    pub(super) fn stored_changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for (key, visible) in &self.sources {
            if let Some(stored) = self.stored_sources.get(key).map_or(Some(visible), Option::as_ref)
            {
                changes.push(Change::Source(Source::clone(stored)));
            }
        }
        for (key, spans) in &self.dropped {
            changes.push(Change::Dropped(key.clone(), spans.clone()));
        }
        for (boot, &offset_ns) in &self.clock_offsets {
            changes.push(Change::ClockOffset(boot.clone(), offset_ns));
        }
        for (name, &number) in &self.fences {
            changes.push(Change::Fence(name.clone(), number));
        }
        changes.extend(self.stored_slices().map(|slice| Change::Add(Slice::clone(slice))));
        for (key, chunks) in &self.journals {
            changes.extend(chunks.iter().map(|&chunk| Change::AddChunk(key.clone(), chunk)));
        }
        changes.extend(self.losses.iter().cloned().map(Change::AddLoss));
        changes.push(Change::Holds(self.holds.clone()));
        changes
    }

    pub(super) fn apply(&mut self, change: Change) {
        self.generation += 1;
        match change {
            Change::Source(source) => {
                self.stored_sources.remove(&source.key);
                self.insert_source(Arc::new(source));
            }
            Change::PublishSource(source) => {
                if !self.stored_sources.contains_key(&source.key) {
                    let stored = self.sources.get(&source.key).cloned();
                    self.stored_sources.insert(source.key.clone(), stored);
                }
                self.insert_source(Arc::new(source));
            }
            Change::UnpublishSource(key) => match self.stored_sources.remove(&key) {
                Some(Some(stored)) => self.insert_source(stored),
                Some(None) => {
                    self.sources.remove(&key);
                    self.imports.remove(&key);
                }
                None => {}
            },
            Change::Monitor(host, true) => _ = self.monitored_hosts.insert(host),
            Change::Monitor(host, false) => _ = self.monitored_hosts.remove(&host),
            Change::Fence(name, number) => _ = self.fences.insert(name, number),
            Change::Dropped(key, spans) => _ = self.dropped.insert(key, spans),
            Change::ClockOffset(boot, offset_ns) => _ = self.clock_offsets.insert(boot, offset_ns),
            Change::Holds(holds) => self.holds = holds,
            Change::AddLoss(loss) => {
                if !self.losses.contains(&loss) {
                    Arc::make_mut(&mut self.losses).push(loss);
                }
            }
            Change::Absence(host, Some(absence)) => _ = self.absences.insert(host, absence),
            Change::Absence(host, None) => _ = self.absences.remove(&host),
            Change::Add(slice) => {
                if slice.in_memory.is_none() {
                    self.next_slice = SliceId(slice.id.0 + 1);
                    self.loose_count += usize::from(slice.is_loose());
                    self.slices_by_source.insert((source_hash(&slice.source), slice.id));
                }
                self.slices.insert(slice.id, Arc::new(slice));
            }
            Change::Retire(slice) => {
                let was_listed = self.slices.remove(&slice.id).is_some();
                if slice.in_memory.is_none() {
                    self.loose_count -= usize::from(was_listed && slice.is_loose());
                    self.slices_by_source.remove(&(source_hash(&slice.source), slice.id));
                    self.garbage.insert(slice.id, slice);
                }
            }
            Change::Purged(id) => _ = self.garbage.remove(&id),
            Change::AddChunk(key, chunk) => {
                Arc::make_mut(self.journals.entry(key).or_default()).push(chunk);
            }
            Change::DropJournal(key, _) => _ = self.journals.remove(&key),
        }
    }

    fn insert_source(&mut self, source: Arc<Source>) {
        match (source.is_import(), self.imports.contains(&source.key)) {
            (true, false) => _ = self.imports.insert(source.key.clone()),
            (false, true) => _ = self.imports.remove(&source.key),
            _ => {}
        }
        self.sources.insert(source.key.clone(), source);
    }

    /// Takes a slice out of one reader's private copy of the manifest.
    pub(super) fn hide_slice(&mut self, id: SliceId) {
        if let Some(slice) = self.slices.remove(&id) {
            self.slices_by_source.remove(&(source_hash(&slice.source), id));
        }
    }

    /// Whether the store has both recordings and imports. Queries tell the two apart only then.
    pub fn has_recordings_and_imports(&self) -> bool {
        !self.imports.is_empty() && self.imports.len() < self.sources.len()
    }

    pub fn is_import(&self, slice: &Slice) -> bool {
        self.imports.contains(&slice.source)
    }

    /// Returns a fence's number, which is 0 if it has never been raised.
    pub fn fence_number(&self, name: &str) -> u64 {
        self.fences.get(name).copied().unwrap_or(0)
    }

    /// Returns the slices that are not only in memory.
    pub fn stored_slices(&self) -> impl Iterator<Item = &Arc<Slice>> {
        self.slices.range(..SliceId::FIRST_IN_MEMORY).map(|(_, slice)| slice)
    }

    fn slices_with_source_hash(&self, hash: u64) -> impl Iterator<Item = &Arc<Slice>> {
        let entries = self.slices_by_source.range((hash, SliceId::MIN)..=(hash, SliceId::MAX));
        entries.filter_map(|(_, id)| self.slices.get(id))
    }

    /// Returns the stored slices of the wanted hosts, where a slice without a source has the host `None`.
    /// It looks at only one slice of each other source.
    pub(super) fn slices_on_hosts<'a>(
        &'a self,
        is_wanted: impl Fn(Option<&str>) -> bool + 'a,
    ) -> impl Iterator<Item = &'a Slice> {
        let first_of_next_source = |&(hash, _): &(u64, SliceId)| {
            self.slices_by_source.get_next(&(hash.checked_add(1)?, SliceId::MIN)).copied()
        };
        std::iter::successors(self.slices_by_source.get_min().copied(), first_of_next_source)
            .filter(move |(_, id)| {
                self.slices.get(id).is_some_and(|slice| is_wanted(self.host_of(slice)))
            })
            .flat_map(|(hash, _)| self.slices_with_source_hash(hash))
            .map(|slice| &**slice)
    }

    /// Returns a source's stored slices.
    pub fn slices_of<'a>(&'a self, source_key: &'a str) -> impl Iterator<Item = &'a Arc<Slice>> {
        let candidates = self.slices_with_source_hash(source_hash(source_key));
        candidates.filter(move |slice| slice.source == source_key)
    }

    pub fn has_several_hosts(&self) -> bool {
        let mut hosts = self.sources.values().map(|source| source.host());
        hosts.next().is_some_and(|first| hosts.any(|other| other != first))
    }

    pub fn host_of(&self, slice: &Slice) -> Option<&str> {
        self.sources.get(&slice.source).map(|source| source.host())
    }

    /// Finds a source by its id, also if it is stored under the key that release 0.1.0 gave it.
    pub fn find_source(&self, id: &SourceId) -> Option<&Arc<Source>> {
        self.sources.get(&id.key()).or_else(|| {
            let legacy = self.sources.get(&upgrade::legacy_key(id));
            legacy.filter(|source| upgrade::matches_legacy_source(source, id))
        })
    }

    /// Returns the source as readers see it, if that is ahead of what is stored.
    pub fn published_source(&self, source_key: &str) -> Option<&Source> {
        let source = self.sources.get(source_key)?;
        self.stored_sources.contains_key(source_key).then_some(source)
    }

    /// Returns the hashes of the source's slices that its checkpoint does not cover.
    pub fn provisional_hashes(&self, source_key: &str) -> &[u64] {
        self.sources.get(source_key).map_or(&[], |source| &source.provisional)
    }

    /// Whether a hold protects the slice.
    pub fn is_held(&self, slice: &Slice) -> bool {
        self.is_span_held(&slice.source, slice.span)
    }

    /// Whether a hold on the source's host covers any of `span`.
    pub(super) fn is_span_held(&self, source_key: &str, span: Span) -> bool {
        let host = || self.sources.get(source_key).map(|source| source.host());
        let mut holds = self.holds.iter().filter(|hold| Some(&*hold.host) == host());
        holds.any(|hold| hold.span().intersection(span).is_some())
    }

    pub fn journal_of(&self, source_key: &str) -> &[JournalChunk] {
        self.journals.get(source_key).map_or(&[], |chunks| chunks)
    }

    /// Whether the source's journal has chunks that its slices have yet to be made from.
    pub fn needs_replay(&self, source: &Source) -> bool {
        self.journal_of(&source.key).len() as u64 > source.frames
    }

    /// Whether the journal that the source's slices were made from is still there. Retention can drop it.
    pub fn has_whole_journal(&self, source_key: &str) -> bool {
        let replayed = self.sources.get(source_key).map_or(0, |source| source.frames);
        self.journal_of(source_key).len() as u64 >= replayed
    }

    /// Returns the times of a source that retention has dropped, in order.
    pub fn dropped_spans(&self, source_key: &str) -> &[Span] {
        self.dropped.get(source_key).map_or(&[], Vec::as_slice)
    }

    /// Returns the losses that no restore or import has made good.
    pub fn open_losses(&self) -> impl Iterator<Item = &Loss> {
        self.losses.iter().filter(|loss| match loss {
            Loss::Unknown { .. } => true,
            Loss::Slice { source, hash, source_was_complete, .. } => {
                let state = self.sources.get(source).map(|source| source.state);
                let is_complete = state == Some(SourceState::Complete);
                let is_back = self.slices_of(source).any(|slice| slice.hash == *hash);
                !(is_back || (*source_was_complete && is_complete))
            }
            Loss::Chunk { source, chunk } => {
                self.journal_of(source).iter().all(|other| other.id() != chunk.id())
            }
        })
    }
}
