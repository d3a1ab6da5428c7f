//! What the store holds at one moment. A slice counts only while the manifest lists it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::backend::{Backend, Row, Table};
use super::tails::Tail;
use super::{Chunk, keys, page};
use crate::{Error, Gap, Hold, ObjectId, Result, Source, Span};

/// That of a slice on disk is never used twice.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct SliceId(pub u32);

/// How far a slice is on its way from a second of a followed log to its final form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Level {
    Tail,
    MergedOnce,
    MergedTwice,
    #[default]
    Full,
    /// What retention has kept of some slices.
    Remnant,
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
    /// Its rows, if it is only in memory.
    #[serde(skip)]
    pub tail: Option<Arc<Tail>>,
}

impl Slice {
    pub fn is_loose(&self) -> bool {
        matches!(self.level, Level::Tail | Level::MergedOnce)
    }

    /// Where it has the rows that belong in `table`.
    pub(super) fn table(&self, table: Table) -> Table {
        if self.is_loose() { Table::Loose } else { table }
    }

    pub(super) fn pages(&self) -> u32 {
        self.objects.div_ceil(page::OBJECTS)
    }
}

/// It changes thousands of times a second while queries keep theirs, so its large maps share what they can.
#[derive(Clone, Default)]
pub(crate) struct Manifest {
    pub slices: OrdMap<SliceId, Arc<Slice>>,
    /// Those on disk, by the hash of their source.
    by_source: OrdSet<(u64, SliceId)>,
    /// How many have their rows in the loose table.
    pub(super) loose: usize,
    pub sources: OrdMap<String, Arc<Source>>,
    /// By host: why its latest records have not come, and since when if it has no source; and its
    /// addresses. Never stored.
    pub absences: OrdMap<String, (Gap, Vec<IpAddr>)>,
    /// By source, the times that retention has dropped, in order.
    pub dropped: OrdMap<String, Vec<Span>>,
    /// By source, in no order.
    pub journals: OrdMap<String, Arc<Vec<Chunk>>>,
    /// By host, a zero byte and boot.
    pub(super) clock_offsets: OrdMap<String, i128>,
    pub holds: Vec<Hold>,
    /// Counts the changes since the store was opened.
    pub(super) generation: u64,
    pub(super) next_slice: SliceId,
    /// Readers may still be using these.
    pub(super) garbage: BTreeMap<SliceId, Arc<Slice>>,
}

/// A change to the manifest.
pub(crate) enum Change {
    Source(Source),
    /// Only in memory.
    ShownSource(Source),
    Dropped(String, Vec<Span>),
    ClockOffset(String, i128),
    Holds(Vec<Hold>),
    Absence(String, Option<(Gap, Vec<IpAddr>)>),
    Add(Slice),
    Retire(Arc<Slice>),
    Purged(SliceId),
    /// These name a source. A chunk is added together with the row of its bytes.
    AddChunk(String, Chunk),
    DropJournal(String, Arc<Vec<Chunk>>),
}

fn row(letter: u8, name: &[u8], value: Option<&impl Serialize>) -> Row {
    let value = value.map(|value| serde_json::to_vec(value).expect("it is plain data"));
    Row { table: Table::Manifest, key: keys::manifest(letter, name), value }
}

fn parse<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    serde_json::from_slice(value).map_err(|_| Error::Corrupt("the manifest"))
}

impl Change {
    pub(super) fn rows(&self) -> Vec<Row> {
        let slice =
            |letter, id: SliceId, value: Option<&Slice>| row(letter, &id.0.to_be_bytes(), value);
        match self {
            Self::Source(source) => vec![row(keys::SOURCE, source.id.as_bytes(), Some(source))],
            Self::Dropped(id, spans) => vec![row(keys::DROPPED, id.as_bytes(), Some(spans))],
            Self::ClockOffset(boot, ns) => vec![row(keys::BOOT, boot.as_bytes(), Some(ns))],
            Self::Holds(holds) => vec![row(keys::HOLDS, b"", Some(holds))],
            Self::Add(Slice { tail: Some(_), .. }) | Self::ShownSource(_) | Self::Absence(..) => {
                Vec::new()
            }
            Self::Retire(old) if old.tail.is_some() => Vec::new(),
            Self::Add(new) => vec![
                slice(keys::SLICE, new.id, Some(new)),
                row(keys::NEXT_SLICE, b"", Some(&(new.id.0 + 1))),
            ],
            Self::Retire(old) => {
                vec![slice(keys::SLICE, old.id, None), slice(keys::GARBAGE, old.id, Some(old))]
            }
            Self::Purged(id) => vec![slice(keys::GARBAGE, *id, None)],
            Self::AddChunk(source, chunk) => {
                vec![row(keys::CHUNK, &chunk.key()[1..], Some(&(source, chunk)))]
            }
            Self::DropJournal(_, chunks) => {
                let rows = |chunk: &Chunk| {
                    [Table::Manifest, Table::Pages].map(|table| Row {
                        table,
                        key: chunk.key(),
                        value: None,
                    })
                };
                chunks.iter().flat_map(rows).collect()
            }
        }
    }
}

impl Manifest {
    pub(super) fn load(backend: &dyn Backend) -> Result<Self> {
        let mut manifest = Self::default();
        backend.scan(Table::Manifest, &[keys::everything()], &mut |_, key, value| {
            let name = || String::from_utf8_lossy(&key[1..]).into_owned();
            match key.first().copied() {
                Some(keys::SOURCE) => manifest.apply(Change::Source(parse(value)?)),
                Some(keys::DROPPED) => manifest.apply(Change::Dropped(name(), parse(value)?)),
                Some(keys::BOOT) => manifest.apply(Change::ClockOffset(name(), parse(value)?)),
                Some(keys::HOLDS) => manifest.holds = parse(value)?,
                Some(keys::SLICE) => manifest.apply(Change::Add(parse(value)?)),
                Some(keys::GARBAGE) => manifest.apply(Change::Retire(Arc::new(parse(value)?))),
                Some(keys::CHUNK) => {
                    let (source, chunk) = parse(value)?;
                    manifest.apply(Change::AddChunk(source, chunk));
                }
                // It sorts after the slices, of which the last may have been dropped.
                Some(keys::NEXT_SLICE) => manifest.next_slice = parse(value)?,
                _ => return Err(Error::Corrupt("the manifest")),
            }
            Ok(Continue(()))
        })?;
        Ok(manifest)
    }

    pub(super) fn apply(&mut self, change: Change) {
        self.generation += 1;
        match change {
            Change::Source(new) | Change::ShownSource(new) => {
                drop(self.sources.insert(new.id.clone(), Arc::new(new)))
            }
            Change::Dropped(source, spans) => drop(self.dropped.insert(source, spans)),
            Change::ClockOffset(boot, ns) => drop(self.clock_offsets.insert(boot, ns)),
            Change::Holds(holds) => self.holds = holds,
            Change::Absence(host, Some(gap)) => drop(self.absences.insert(host, gap)),
            Change::Absence(host, None) => drop(self.absences.remove(&host)),
            Change::Add(new) => {
                if new.tail.is_none() {
                    self.next_slice = SliceId(new.id.0 + 1);
                    self.loose += usize::from(new.is_loose());
                    self.by_source.insert((ObjectId::scope(&[&new.source]), new.id));
                }
                self.slices.insert(new.id, Arc::new(new));
            }
            Change::Retire(old) => {
                let was_listed = self.slices.remove(&old.id).is_some();
                if old.tail.is_none() {
                    self.loose -= usize::from(was_listed && old.is_loose());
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

    /// Those on disk.
    pub fn slices_of<'a>(&'a self, source: &'a str) -> impl Iterator<Item = &'a Arc<Slice>> {
        let hash = ObjectId::scope(&[source]);
        let listed = self.by_source.range((hash, SliceId(0))..=(hash, SliceId(u32::MAX)));
        listed.filter_map(|(_, id)| self.slices.get(id)).filter(move |slice| slice.source == source)
    }

    pub fn has_several_hosts(&self) -> bool {
        let mut hosts = self.sources.values().map(|source| &source.host);
        hosts.next().is_some_and(|first| hosts.any(|other| other != first))
    }

    pub fn host_of(&self, slice: &Slice) -> Option<&str> {
        self.sources.get(&slice.source).map(|source| source.host.as_str())
    }

    pub fn journal_of(&self, source: &str) -> &[Chunk] {
        self.journals.get(source).map_or(&[], |chunks| chunks)
    }

    /// Whether its journal has chunks that its slices have yet to be made from.
    pub fn is_behind(&self, source: &Source) -> bool {
        self.journal_of(&source.id).len() as u64 > source.frames
    }

    pub fn dropped_of(&self, source: &str) -> &[Span] {
        self.dropped.get(source).map_or(&[], Vec::as_slice)
    }
}
