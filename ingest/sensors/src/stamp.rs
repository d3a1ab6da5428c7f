//! The identity of a sensor event, by which journals sort events and recognise duplicates.
//!
//! A *journal* is the stored events of one host and sensor.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::SensorEvent;

/// Identifies an event among those of one host and sensor. Stamps sort by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub time_ns: u64,
    /// The audit serial, or else a hash of the event's content with the top bit set.
    tiebreaker: u64,
}

impl Stamp {
    /// Returns a stamp that sorts after every event at `time_ns`.
    pub(crate) fn last_at(time_ns: u64) -> Self {
        Self { time_ns, tiebreaker: u64::MAX }
    }
}

impl SensorEvent {
    pub fn stamp(&self) -> Stamp {
        let tiebreaker = match self.serial {
            Some(serial) => serial.into(),
            None => self.content_hash() | 1 << 63,
        };
        Stamp { time_ns: self.time_ns, tiebreaker }
    }

    /// The hash leaves out the program's arguments, since two imports may redact them differently.
    fn content_hash(&self) -> u64 {
        let actor = self.actor.as_ref().map(|actor| (actor.pid, &actor.exe));
        let content = (actor, self.call, &self.paths, &self.address, &self.notice);
        xxh3_64(&postcard::to_stdvec(&content).expect("a sensor event is plain data"))
    }
}
