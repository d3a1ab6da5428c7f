//! Collects an object's facts, and derives from them when its versions start and when it had each name.
//!
//! A *fact* is a timed statement about an object, other than an edge. A new *version* starts when a
//! file is truncated, or when a connection's addresses are used again.

use smallvec::{SmallVec, smallvec};

use crate::{Detail, Fact, Span, Time};

// These lists are usually short, and holding them inline saves a traversal a pointer chase for each.
pub(super) type VersionStarts = SmallVec<[Time; 2]>;
pub(super) type HeldNames = SmallVec<[HeldName; 1]>;

/// An object's facts as they are read from its slices: in any order, and with duplicates.
#[derive(Default)]
pub(crate) struct Facts {
    /// The times of the `Truncated` facts. They are kept apart, since a file can have millions.
    pub(super) truncations: Vec<Time>,
    pub(super) others: Vec<Fact>,
}

impl Facts {
    pub fn push(&mut self, fact: Fact) {
        match fact.detail {
            Detail::Truncated => self.truncations.push(fact.time),
            _ => self.others.push(fact),
        }
    }

    /// Sorts and deduplicates the facts other than truncations.
    pub(super) fn sort(&mut self) {
        self.others.sort_unstable();
        self.others.dedup();
    }

    /// Returns the time of the earliest fact. The facts must have been sorted.
    pub(super) fn first_time(&self) -> Option<Time> {
        let first_other = self.others.first().map(|fact| fact.time);
        self.truncations.iter().copied().chain(first_other).min()
    }
}

/// One period during which a name led to an object.
pub(crate) struct HeldName {
    /// The stored name, which includes the container.
    pub path: Vec<u8>,
    /// The span from the name's first sighting to its removal, or to `Time::MAX`.
    pub held: Span,
}

/// Returns the sorted start times of an object's versions, the first of which is `Time::MIN`.
/// The facts must be sorted.
pub(super) fn version_starts(facts: &[Fact], truncations: Vec<Time>) -> VersionStarts {
    let mut starts: VersionStarts = smallvec![Time::MIN];
    let mut unaccepted_connects = 0_u64;
    for fact in facts {
        match fact.detail {
            // A client can send before its server accepts, so the version starts at the connect.
            Detail::Accepted if unaccepted_connects > 0 => unaccepted_connects -= 1,
            Detail::Connected => {
                unaccepted_connects += 1;
                starts.push(fact.time);
            }
            Detail::Accepted => starts.push(fact.time),
            Detail::StillOpen { opened } => {
                // The first connection keeps its version, since there is no earlier one to join.
                starts.truncate(starts.partition_point(|&start| start <= opened).max(2));
            }
            _ => {}
        }
    }
    starts.extend(truncations);
    starts.sort_unstable();
    starts.dedup();
    starts
}

/// Returns the periods during which the object had each name, in the order of their starts.
/// The facts must be sorted.
pub(super) fn held_names(facts: &[Fact]) -> HeldNames {
    let mut names = HeldNames::new();
    let mut latest_index_by_path = foldhash::HashMap::default();
    for fact in facts {
        let (path, end) = match &fact.detail {
            Detail::Named(path) => (path, Time::MAX),
            Detail::PreviouslyNamed(path) | Detail::NameRemoved(path) => (path, fact.time),
            _ => continue,
        };
        let latest = latest_index_by_path.get(path).map(|&index: &usize| &mut names[index].held);
        match latest.filter(|held| held.end == Time::MAX) {
            Some(still_held) => still_held.end = end,
            None => {
                latest_index_by_path.insert(path, names.len());
                names.push(HeldName { path: path.clone(), held: Span::new(fact.time, end) });
            }
        }
    }
    names
}
