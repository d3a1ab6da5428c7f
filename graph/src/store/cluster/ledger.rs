//! What the log's entries add up to, beside the manifest. Every process works out the same. It does no I/O.
//!
//! Entries and checkpoints are stored as JSON.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::blobs::{Blob, Name};
use crate::Time;
use crate::store::{Change, JournalChunk, Manifest, SliceId, mem_slice};

/// One commit.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// By this its writer knows it again.
    pub name: Name,
    pub time: Time,
    pub steps: Vec<Step>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    Change(Box<Change>),
    /// `None` deletes.
    Label(String, Option<Vec<u8>>),
    Keep(String, Option<Blob>),
    Discard(Waste),
    /// The waste before this number has been deleted.
    Swept(u64),
    Drawer(Name, Option<Drawer>),
    /// Of the log as it was before this entry's number.
    Checkpoint(u64, Blob),
    /// The store now begins with the checkpoint at this number, or with a later one.
    Begun(u64),
    /// The volumes before this one are gone.
    Cut(u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Waste {
    Blob(Blob),
    /// Of a stream, those that end in the range.
    Pieces(String, RangeInclusive<u64>),
}

/// A partition in which one process lists the blobs that it is about to write.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Drawer {
    pub has_originals: bool,
    /// Of its rows' times.
    pub hour: u64,
    /// It is being emptied, and no commit may count on it.
    pub is_closed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// The number of the next entry.
    pub next: u64,
    pub next_slice: SliceId,
    pub labels: BTreeMap<String, Vec<u8>>,
    /// Bookmarks, and the chunks of journals.
    pub kept: BTreeMap<String, Blob>,
    /// With when each was discarded, and the number of the first.
    pub waste: VecDeque<(Time, Waste)>,
    pub first_waste: u64,
    pub drawers: BTreeMap<Name, Drawer>,
    pub checkpoints: Vec<(u64, Blob)>,
    pub begun: u64,
    pub first_volume: u64,
}

pub fn chunk_name(chunk: &JournalChunk) -> String {
    format!("chunk {:x}", chunk.id())
}

pub fn bookmark_name(stream: &str) -> String {
    format!("bookmark {stream}")
}

pub fn after(slice: SliceId) -> SliceId {
    SliceId((slice.0 + 1) % mem_slice::FIRST_ID.0)
}

impl Ledger {
    /// Returns what it changes in the manifest.
    pub fn apply(&mut self, Entry { time, steps, .. }: Entry, manifest: &Manifest) -> Vec<Change> {
        let (mut changes, mut blobs) = (Vec::new(), Vec::new());
        self.next += 1;
        for step in steps {
            match step {
                Step::Change(change) => {
                    let mut purged = None;
                    match &*change {
                        Change::Add(new) => self.next_slice = after(new.id),
                        Change::Retire(old) => {
                            blobs.extend(old.location.as_ref().map(|home| home.blob));
                            purged = Some(Change::Purged(old.id));
                        }
                        Change::DropJournal(source, _) => {
                            let chunks = manifest.journal_of(source).iter();
                            blobs.extend(chunks.filter_map(|it| self.kept.remove(&chunk_name(it))));
                        }
                        _ => {}
                    }
                    changes.extend([*change].into_iter().chain(purged));
                }
                Step::Label(stream, Some(label)) => drop(self.labels.insert(stream, label)),
                Step::Label(stream, None) => drop(self.labels.remove(&stream)),
                Step::Keep(name, Some(blob)) => blobs.extend(self.kept.insert(name, blob)),
                Step::Keep(name, None) => blobs.extend(self.kept.remove(&name)),
                Step::Discard(waste) => self.waste.push_back((time, waste)),
                Step::Swept(until) => {
                    while self.first_waste < until && self.waste.pop_front().is_some() {
                        self.first_waste += 1;
                    }
                }
                Step::Drawer(name, Some(drawer)) => drop(self.drawers.insert(name, drawer)),
                Step::Drawer(name, None) => drop(self.drawers.remove(&name)),
                Step::Checkpoint(number, blob) => self.checkpoints.push((number, blob)),
                Step::Begun(number) => {
                    self.begun = self.begun.max(number);
                    blobs
                        .extend(self.checkpoints.extract_if(.., |it| it.0 < number).map(|it| it.1));
                }
                Step::Cut(volume) => self.first_volume = self.first_volume.max(volume),
            }
        }
        self.waste.extend(blobs.into_iter().map(|blob| (time, Waste::Blob(blob))));
        changes
    }

    pub fn is_open(&self, drawer: Name) -> bool {
        self.drawers.get(&drawer).is_some_and(|drawer| !drawer.is_closed)
    }
}
