//! What the store holds at one moment. A slice counts only while the manifest lists it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use super::cluster::Home;
use super::mem_slice::MemSlice;
use super::{JournalChunk, Loss, page};
use crate::{Gap, Hold, ObjectId, Source, SourceId, Span, upgrade};

/// That of a stored slice is not used again, but in a cluster after two billion others.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct SliceId(pub u32);

/// How far a slice is on its way from a second of a followed log to its final form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Level {
    Unmerged,
    MergedOnce,
    MergedTwice,
    #[default]
    Full,
    /// What retention has kept of some slices.
    CarryOver,
}

/// The edges and facts of one stretch of one source, with their indexes. It never changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Slice {
    pub id: SliceId,
    pub source: String,
    pub level: Level,
    pub span: Span,
    /// As `Batch::size` has it.
    pub size: usize,
    pub objects: u32,
    /// Those that are described in other slices too are counted in each.
    pub nodes: u64,
    pub edges: u64,
    /// Before compression.
    pub bytes: u64,
    /// Of its contents.
    pub hash: u64,
    /// The `INDEX_VERSION` with which its rows were made. The hash does not depend on it.
    #[serde(default = "first_index_version")]
    pub index_version: u32,
    /// Where its rows are in a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Home>,
    /// Its rows, if it is only in memory.
    #[serde(skip)]
    pub in_memory: Option<Arc<MemSlice>>,
}

fn first_index_version() -> u32 {
    1
}

impl Slice {
    /// Whether it lacks some of today's indexes.
    pub fn is_outdated(&self) -> bool {
        self.index_version < super::terms::INDEX_VERSION
    }

    pub fn is_loose(&self) -> bool {
        matches!(self.level, Level::Unmerged | Level::MergedOnce)
    }

    pub(super) fn page_count(&self) -> u32 {
        self.objects.div_ceil(page::OBJECTS_PER_PAGE)
    }
}

/// It changes thousands of times a second while queries keep theirs, so its large maps share what they can.
#[derive(Clone, Default)]
pub(crate) struct Manifest {
    pub slices: OrdMap<SliceId, Arc<Slice>>,
    /// Those on disk, by the hash of their source.
    by_source: OrdSet<(u64, SliceId)>,
    /// How many of those are loose.
    pub(super) loose_count: usize,
    pub sources: OrdMap<String, Arc<Source>>,
    /// The keys of the sources that are imports.
    imports: OrdSet<String>,
    /// Of those that are shown ahead of what is stored, what is.
    stored_sources: OrdMap<String, Option<Arc<Source>>>,
    /// The hosts whose absences this process keeps track of, though another may have their uploads. Never stored.
    pub monitored_hosts: OrdSet<String>,
    fences: OrdMap<String, u64>,
    /// By host: why its latest records have not come, and since when if it has no source; and its
    /// addresses. Never stored.
    pub absences: OrdMap<String, (Gap, Vec<IpAddr>)>,
    /// By source, the times that retention has dropped, in order.
    pub dropped: OrdMap<String, Vec<Span>>,
    /// By source, in no order.
    pub journals: OrdMap<String, Arc<Vec<JournalChunk>>>,
    /// By host, a zero byte and boot.
    pub(super) clock_offsets: OrdMap<String, i128>,
    pub holds: Vec<Hold>,
    /// What repairs could not save, including what has come back since.
    pub(super) losses: Arc<Vec<Loss>>,
    /// Counts the changes since the store was opened.
    pub(super) generation: u64,
    pub(super) next_slice: SliceId,
    /// Readers may still be using these.
    pub(super) garbage: BTreeMap<SliceId, Arc<Slice>>,
}

/// A change to the manifest. A cluster stores it as JSON.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Change {
    Source(Source),
    Dropped(String, Vec<Span>),
    ClockOffset(String, i128),
    Holds(Vec<Hold>),
    AddLoss(Loss),
    Add(Slice),
    Retire(Arc<Slice>),
    Purged(SliceId),
    /// These name a source. A chunk is added together with its bytes.
    AddChunk(String, JournalChunk),
    /// Its chunks could be too many for one of a cluster's commits.
    DropJournal(String, #[serde(skip)] Arc<Vec<JournalChunk>>),
    Fence(String, u64),
    #[serde(skip)]
    PublishSource(Source),
    /// Shows a source as it is stored again.
    #[serde(skip)]
    UnpublishSource(String),
    #[serde(skip)]
    Absence(String, Option<(Gap, Vec<IpAddr>)>),
    #[serde(skip)]
    Monitor(String, bool),
}

impl Change {
    /// Else it is only in memory.
    pub(super) fn is_stored(&self) -> bool {
        match self {
            Self::PublishSource(_)
            | Self::UnpublishSource(_)
            | Self::Absence(..)
            | Self::Monitor(..) => false,
            Self::Add(slice) => slice.in_memory.is_none(),
            Self::Retire(slice) => slice.in_memory.is_none(),
            _ => true,
        }
    }
}

impl Manifest {
    /// What makes all that it has stored from nothing, but for its garbage.
    pub(super) fn stored_changes(&self) -> impl Iterator<Item = Change> {
        let sources = self.sources.iter().filter_map(|(id, shown)| {
            self.stored_sources.get(id).map_or(Some(shown), Option::as_ref)
        });
        let chunks = self.journals.iter().flat_map(|(source, chunks)| {
            chunks.iter().map(move |&chunk| Change::AddChunk(source.clone(), chunk))
        });
        (sources.map(|source| Change::Source(Source::clone(source))))
            .chain(
                self.dropped.iter().map(|(id, spans)| Change::Dropped(id.clone(), spans.clone())),
            )
            .chain(
                self.clock_offsets.iter().map(|(boot, &ns)| Change::ClockOffset(boot.clone(), ns)),
            )
            .chain(self.fences.iter().map(|(name, &number)| Change::Fence(name.clone(), number)))
            .chain(self.stored_slices().map(|slice| Change::Add(Slice::clone(slice))))
            .chain(chunks)
            .chain(self.losses.iter().cloned().map(Change::AddLoss))
            .chain([Change::Holds(self.holds.clone())])
    }

    pub(super) fn apply(&mut self, change: Change) {
        self.generation += 1;
        match change {
            Change::Source(new) => {
                self.stored_sources.remove(&new.key);
                self.insert_source(Arc::new(new));
            }
            Change::PublishSource(new) => {
                if !self.stored_sources.contains_key(&new.key) {
                    self.stored_sources
                        .insert(new.key.clone(), self.sources.get(&new.key).cloned());
                }
                self.insert_source(Arc::new(new));
            }
            Change::UnpublishSource(id) => match self.stored_sources.remove(&id) {
                Some(Some(stored)) => self.insert_source(stored),
                Some(None) => {
                    self.sources.remove(&id);
                    self.imports.remove(&id);
                }
                None => {}
            },
            Change::Monitor(host, true) => drop(self.monitored_hosts.insert(host)),
            Change::Monitor(host, false) => drop(self.monitored_hosts.remove(&host)),
            Change::Fence(name, number) => drop(self.fences.insert(name, number)),
            Change::Dropped(source, spans) => drop(self.dropped.insert(source, spans)),
            Change::ClockOffset(boot, ns) => drop(self.clock_offsets.insert(boot, ns)),
            Change::Holds(holds) => self.holds = holds,
            Change::AddLoss(loss) if self.losses.contains(&loss) => {}
            Change::AddLoss(loss) => Arc::make_mut(&mut self.losses).push(loss),
            Change::Absence(host, Some(gap)) => drop(self.absences.insert(host, gap)),
            Change::Absence(host, None) => drop(self.absences.remove(&host)),
            Change::Add(new) => {
                if new.in_memory.is_none() {
                    self.next_slice = SliceId(new.id.0 + 1);
                    self.loose_count += usize::from(new.is_loose());
                    self.by_source.insert((ObjectId::scope(&[&new.source]), new.id));
                }
                self.slices.insert(new.id, Arc::new(new));
            }
            Change::Retire(old) => {
                let was_listed = self.slices.remove(&old.id).is_some();
                if old.in_memory.is_none() {
                    self.loose_count -= usize::from(was_listed && old.is_loose());
                    self.by_source.remove(&(ObjectId::scope(&[&old.source]), old.id));
                    self.garbage.insert(old.id, old);
                }
            }
            Change::Purged(id) => drop(self.garbage.remove(&id)),
            Change::AddChunk(source, chunk) => {
                Arc::make_mut(self.journals.entry(source).or_default()).push(chunk);
            }
            Change::DropJournal(source, _) => drop(self.journals.remove(&source)),
        }
    }

    fn insert_source(&mut self, source: Arc<Source>) {
        match (source.is_import(), self.imports.contains(&source.key)) {
            (true, false) => drop(self.imports.insert(source.key.clone())),
            (false, true) => drop(self.imports.remove(&source.key)),
            _ => {}
        }
        self.sources.insert(source.key.clone(), source);
    }

    /// Whether the store has both recordings and imports. Queries tell the two apart only then.
    pub fn has_recordings_and_imports(&self) -> bool {
        !self.imports.is_empty() && self.imports.len() < self.sources.len()
    }

    pub fn is_import(&self, slice: &Slice) -> bool {
        self.imports.contains(&slice.source)
    }

    pub fn fence_number(&self, name: &str) -> u64 {
        self.fences.get(name).copied().unwrap_or(0)
    }

    pub fn stored_slices(&self) -> impl Iterator<Item = &Arc<Slice>> {
        self.slices.range(..super::mem_slice::FIRST_ID).map(|(_, slice)| slice)
    }

    /// Those on disk whose host is wanted. It steps over the other sources' without looking at each.
    pub(super) fn slices_on_hosts<'a>(
        &'a self,
        is_wanted: impl Fn(Option<&str>) -> bool + 'a,
    ) -> impl Iterator<Item = &'a Slice> {
        let next = |&(hash, _): &(u64, SliceId)| {
            self.by_source.get_next(&(hash.checked_add(1)?, SliceId(0))).copied()
        };
        let firsts = std::iter::successors(self.by_source.get_min().copied(), next);
        let firsts = firsts.filter_map(|(hash, id)| Some((hash, self.slices.get(&id)?)));
        let wanted = firsts.filter(move |(_, first)| is_wanted(self.host_of(first)));
        let listed = wanted.flat_map(|(hash, _)| {
            self.by_source.range((hash, SliceId(0))..=(hash, SliceId(u32::MAX)))
        });
        listed.filter_map(|(_, id)| self.slices.get(id).map(|slice| &**slice))
    }

    /// For a reader that must not see it.
    pub(super) fn hide_slice(&mut self, id: SliceId) {
        if let Some(slice) = self.slices.remove(&id) {
            self.by_source.remove(&(ObjectId::scope(&[&slice.source]), id));
        }
    }

    /// Those on disk.
    pub fn slices_of<'a>(&'a self, source: &'a str) -> impl Iterator<Item = &'a Arc<Slice>> {
        let hash = ObjectId::scope(&[source]);
        let listed = self.by_source.range((hash, SliceId(0))..=(hash, SliceId(u32::MAX)));
        listed.filter_map(|(_, id)| self.slices.get(id)).filter(move |slice| slice.source == source)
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
        let released = || self.sources.get(&upgrade::legacy_key(id));
        let released = || released().filter(|source| upgrade::matches_legacy_source(source, id));
        self.sources.get(&id.key()).or_else(released)
    }

    /// The source as it is shown, if that is ahead of what is stored.
    pub fn published_source(&self, key: &str) -> Option<&Source> {
        let shown = self.sources.get(key).filter(|_| self.stored_sources.contains_key(key));
        shown.map(|source| &**source)
    }

    /// The hashes of the source's slices that its checkpoint does not cover.
    pub fn provisional_hashes(&self, key: &str) -> &[u64] {
        self.sources.get(key).map_or(&[], |source| &source.provisional)
    }

    pub fn is_held(&self, slice: &Slice) -> bool {
        let mut holds = self.holds.iter().filter(|hold| Some(&*hold.host) == self.host_of(slice));
        holds.any(|hold| hold.span().intersection(slice.span).is_some())
    }

    pub fn journal_of(&self, source: &str) -> &[JournalChunk] {
        self.journals.get(source).map_or(&[], |chunks| chunks)
    }

    /// Whether its journal has chunks that its slices have yet to be made from.
    pub fn needs_replay(&self, source: &Source) -> bool {
        self.journal_of(&source.key).len() as u64 > source.frames
    }

    /// False once retention has dropped the journal that its slices were made from.
    pub fn has_whole_journal(&self, source: &str) -> bool {
        let replayed = self.sources.get(source).map_or(0, |known| known.frames);
        self.journal_of(source).len() as u64 >= replayed
    }

    pub fn dropped_spans(&self, source: &str) -> &[Span] {
        self.dropped.get(source).map_or(&[], Vec::as_slice)
    }
}
