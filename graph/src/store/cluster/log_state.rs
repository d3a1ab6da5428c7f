//! The entries of a cluster's log, and the state that they add up to beside the manifest. Every process
//! works out the same state. Nothing here does I/O.
//!
//! Entries and snapshots are stored as JSON, so the stored names and shapes of these types are fixed.
//!
//! The *manifest* lists the store's slices and sources. A *blob* is a large value that is stored
//! outside the log. `store/inbox_op.rs` explains streams, pieces, labels and checkpoints.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::store::blob_ref::{BlobRef, RandomId};
use crate::store::{Change, JournalChunk, Manifest, SliceId};

/// One commit.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// The writer recognises its own entry by this id when it reads the log.
    #[serde(rename = "name")]
    pub id: RandomId,
    pub time: Time,
    pub steps: Vec<Step>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    Change(Box<Change>),
    /// Sets a stream's label. `None` deletes it.
    Label(String, Option<Vec<u8>>),
    /// Sets the blob with this name, and discards the one that had the name. `None` only discards.
    #[serde(rename = "Keep")]
    NamedBlob(String, Option<BlobRef>),
    Discard(Garbage),
    /// Says that the garbage before this number has been deleted.
    Swept(u64),
    /// Opens or closes a registry. `None` says that it has been deleted.
    #[serde(rename = "Drawer")]
    Registry(RandomId, Option<Registry>),
    /// Adds a snapshot of the log as it was before the entry with this number.
    #[serde(rename = "Checkpoint")]
    Snapshot(u64, BlobRef),
    /// Says that new processes now start from the snapshot with this number, or from a later one.
    #[serde(rename = "Begun")]
    StartSnapshot(u64),
    /// Says that the log's segments before this one have been deleted.
    #[serde(rename = "Cut")]
    Truncated(u64),
}

/// Data that nothing refers to any more. It is deleted once no query can still be reading it.
#[derive(Clone, Serialize, Deserialize)]
pub enum Garbage {
    Blob(BlobRef),
    /// The pieces of the named stream that end in this range.
    Pieces(String, RangeInclusive<u64>),
}

/// The log's record of a partition in which one process lists blobs. See `registry`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Registry {
    /// Whether the registry lists the parts of originals. Otherwise it lists blobs that are about to be written.
    pub has_originals: bool,
    /// The hour that the times of all its rows are in.
    pub hour: u64,
    /// A closed registry is being emptied, and no commit may count on it.
    pub is_closed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LogState {
    /// The number of the next entry.
    #[serde(rename = "next")]
    pub next_entry: u64,
    pub next_slice: SliceId,
    /// The labels of the inbox's streams.
    pub labels: BTreeMap<String, Vec<u8>>,
    /// The checkpoints of streams, and the chunks of journals.
    #[serde(rename = "kept")]
    pub named_blobs: BTreeMap<String, BlobRef>,
    /// The garbage that is yet to be deleted, oldest first, each with the time at which it was discarded.
    #[serde(rename = "waste")]
    pub garbage: VecDeque<(Time, Garbage)>,
    /// The number of the first item in `garbage`, counted from the start of the log.
    #[serde(rename = "first_waste")]
    pub first_garbage: u64,
    #[serde(rename = "drawers")]
    pub registries: BTreeMap<RandomId, Registry>,
    /// The snapshots, each with the number of the first entry that it does not include.
    #[serde(rename = "checkpoints")]
    pub snapshots: Vec<(u64, BlobRef)>,
    /// The number of the snapshot that new processes start from.
    #[serde(rename = "begun")]
    pub start_snapshot: u64,
    /// The first segment of the log that has not been deleted.
    #[serde(rename = "first_volume")]
    pub first_segment: u64,
}

pub fn chunk_blob_name(chunk: &JournalChunk) -> String {
    format!("chunk {:x}", chunk.id())
}

pub fn checkpoint_blob_name(stream: &str) -> String {
    format!("bookmark {stream}")
}

impl LogState {
    /// Applies the entry that follows `manifest`, and returns the changes that it makes to that.
    pub fn apply(&mut self, entry: Entry, manifest: &Manifest) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut discarded = Vec::new();
        self.next_entry += 1;
        for step in entry.steps {
            match step {
                Step::Change(change) => {
                    let mut purged = None;
                    match &*change {
                        Change::Add(slice) => self.next_slice = slice.id.next_stored(),
                        // The blob becomes garbage here, so the manifest need not remember the slice.
                        Change::Retire(slice) => {
                            discarded.extend(slice.location.as_ref().map(|location| location.blob));
                            purged = Some(Change::Purged(slice.id));
                        }
                        Change::DropJournal(source_key, _) => {
                            for chunk in manifest.journal_of(source_key) {
                                discarded.extend(self.named_blobs.remove(&chunk_blob_name(chunk)));
                            }
                        }
                        _ => {}
                    }
                    changes.push(*change);
                    changes.extend(purged);
                }
                Step::Label(stream, Some(label)) => _ = self.labels.insert(stream, label),
                Step::Label(stream, None) => _ = self.labels.remove(&stream),
                Step::NamedBlob(name, Some(blob)) => {
                    discarded.extend(self.named_blobs.insert(name, blob));
                }
                Step::NamedBlob(name, None) => discarded.extend(self.named_blobs.remove(&name)),
                Step::Discard(garbage) => self.garbage.push_back((entry.time, garbage)),
                Step::Swept(until) => {
                    while self.first_garbage < until && self.garbage.pop_front().is_some() {
                        self.first_garbage += 1;
                    }
                }
                Step::Registry(id, Some(registry)) => _ = self.registries.insert(id, registry),
                Step::Registry(id, None) => _ = self.registries.remove(&id),
                Step::Snapshot(number, blob) => self.snapshots.push((number, blob)),
                Step::StartSnapshot(start) => {
                    self.start_snapshot = self.start_snapshot.max(start);
                    let obsolete = self.snapshots.extract_if(.., |(number, _)| *number < start);
                    discarded.extend(obsolete.map(|(_, blob)| blob));
                }
                Step::Truncated(segment) => self.first_segment = self.first_segment.max(segment),
            }
        }
        self.garbage.extend(discarded.into_iter().map(|blob| (entry.time, Garbage::Blob(blob))));
        changes
    }

    pub fn is_registry_open(&self, id: RandomId) -> bool {
        self.registries.get(&id).is_some_and(|registry| !registry.is_closed)
    }
}
