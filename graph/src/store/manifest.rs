//! What the store holds at one moment. A slice counts only while the manifest lists it.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::backend::{Backend, Row, Table};
use super::{Chunk, keys, page};
use crate::{Error, Hold, Result, Source, Span};

/// Never used twice.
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

#[derive(Clone, Default)]
pub(crate) struct Manifest {
    pub slices: BTreeMap<SliceId, Arc<Slice>>,
    pub sources: BTreeMap<String, Arc<Source>>,
    /// By source, the times that retention has dropped, in order.
    pub dropped: BTreeMap<String, Vec<Span>>,
    /// By source, in no order.
    pub journals: BTreeMap<String, Arc<Vec<Chunk>>>,
    /// By host, a zero byte and boot.
    pub(super) clock_offsets: BTreeMap<String, i128>,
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
    Dropped(String, Vec<Span>),
    ClockOffset(String, i128),
    Holds(Vec<Hold>),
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
            Change::Source(new) => drop(self.sources.insert(new.id.clone(), Arc::new(new))),
            Change::Dropped(source, spans) => drop(self.dropped.insert(source, spans)),
            Change::ClockOffset(boot, ns) => drop(self.clock_offsets.insert(boot, ns)),
            Change::Holds(holds) => self.holds = holds,
            Change::Add(new) => {
                self.next_slice = SliceId(new.id.0 + 1);
                self.slices.insert(new.id, Arc::new(new));
            }
            Change::Retire(old) => {
                self.slices.remove(&old.id);
                self.garbage.insert(old.id, old);
            }
            Change::Purged(id) => drop(self.garbage.remove(&id)),
            Change::AddChunk(source, chunk) => {
                Arc::make_mut(self.journals.entry(source).or_default()).push(chunk);
            }
            Change::DropJournal(source, _) => drop(self.journals.remove(&source)),
        }
    }

    pub fn slices_of<'a>(&'a self, source: &'a str) -> impl Iterator<Item = &'a Arc<Slice>> {
        self.slices.values().filter(move |slice| slice.source == source)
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
