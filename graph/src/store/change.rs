//! The changes that lead from one manifest to the next.
//!
//! A cluster's log stores them as JSON, so the names and shapes of the stored variants are fixed.
//! RocksDB stores only their effect (`rocks::layout`).
//!
//! The *manifest* lists what the store holds at one moment. `manifest.rs` describes each of its
//! parts.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{JournalChunk, Loss, Slice, SliceId};
use crate::{Gap, Hold, Source, Span};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Change {
    /// Adds a source, or replaces the one with its key.
    Source(Source),
    /// Sets the times that retention has dropped of the source with this key.
    Dropped(String, Vec<Span>),
    /// Sets an entry of `Manifest::clock_offsets`.
    ClockOffset(String, i128),
    /// Replaces all holds.
    Holds(Vec<Hold>),
    AddLoss(Loss),
    Add(Slice),
    /// Takes a slice off the list. A stored one becomes garbage, since readers may still be using it.
    Retire(Arc<Slice>),
    /// Forgets a retired slice, whose rows have been deleted.
    Purged(SliceId),
    /// Adds a chunk to the journal of the source with this key. The same commit has the chunk's bytes.
    AddChunk(String, JournalChunk),
    /// Deletes the journal of the source with this key. The chunks are not serialized, because they
    /// could be too many for one entry of a cluster's log.
    DropJournal(String, #[serde(skip)] Arc<Vec<JournalChunk>>),
    /// Sets the number of the fence with this name.
    Fence(String, u64),
    /// Shows readers a newer state of a source than the stored one.
    #[serde(skip)]
    PublishSource(Source),
    /// Shows readers the stored state of the source with this key again.
    #[serde(skip)]
    UnpublishSource(String),
    /// Sets or removes a host's entry in `Manifest::absences`.
    #[serde(skip)]
    Absence(String, Option<(Gap, Vec<IpAddr>)>),
    /// Sets whether a host is in `Manifest::monitored_hosts`.
    #[serde(skip)]
    Monitor(String, bool),
}

impl Change {
    /// Whether a backend stores the change. The others apply only in this process's memory.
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
