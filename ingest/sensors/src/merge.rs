//! One event can come twice, or in parts: from overlapping logs, or from one that was cut or rotated in
//! the middle of it.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Address, Arguments, MAX_PATH_ITEMS, SensorEvent};

/// Tells events apart, and sorts them by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub time_ns: u64,
    tiebreaker: u64,
}

impl Stamp {
    /// Sorts after every event of that time.
    pub(crate) fn last_at(time_ns: u64) -> Self {
        Self { time_ns, tiebreaker: u64::MAX }
    }
}

impl SensorEvent {
    pub fn stamp(&self) -> Stamp {
        // Arguments are left out, since imports may redact them differently.
        let content = || {
            let actor = self.actor.as_ref().map(|actor| (actor.pid, &actor.exe));
            let parts = (actor, self.call, &self.paths, &self.address, &self.notice);
            xxh3_64(&postcard::to_stdvec(&parts).expect("a report is plain data")) | 1 << 63
        };
        Stamp { time_ns: self.time_ns, tiebreaker: self.serial.map_or_else(content, u64::from) }
    }

    /// About how much of its memory can vary.
    pub fn text_bytes(&self) -> usize {
        let names: usize = self.paths.iter().map(|item| item.name.len()).sum();
        let arguments = self.arguments.as_ref().map_or(0, |all| all.bytes.len());
        let exe = self.actor.as_ref().map_or(0, |actor| actor.exe.len());
        names + arguments + exe + self.proctitle.len() + self.cwd.len()
    }

    /// Takes what only `other`, a report of the same event, has. Returns whether that is anything.
    pub fn merge(&mut self, other: Self) -> bool {
        let count = |arguments: &Option<Arguments>| {
            arguments
                .as_ref()
                .map(|all| (memchr::memchr_iter(0, &all.bytes).count(), !all.is_truncated))
        };
        // Other records say less of the process than the call's does, and so does a child's event.
        let rank =
            |of: &Self| of.actor.as_ref().map(|actor| (of.call.is_some(), actor.ppid.is_some()));
        let has_better_actor = rank(&other) > rank(self);
        let has_longer_name = match (&self.address, &other.address) {
            (Some(Address::Unix(own)), Some(Address::Unix(other))) => continues(other, own),
            (own, other) => own.is_none() && other.is_some(),
        };
        let (has_longer_title, has_longer_cwd) =
            (continues(&other.proctitle, &self.proctitle), continues(&other.cwd, &self.cwd));
        self.was_proctitle_truncated |= other.was_proctitle_truncated;
        let has_more_arguments = count(&other.arguments) > count(&self.arguments);
        let (known, mut items) = (self.paths.len(), other.paths);
        // An event's first part has its call.
        if self.call.is_none() && other.call.is_some() {
            std::mem::swap(&mut self.paths, &mut items);
        }
        items.retain(|new| !self.paths.contains(new));
        self.paths.extend(items.into_iter().take(MAX_PATH_ITEMS.saturating_sub(self.paths.len())));
        [
            self.paths.len() > known,
            take_if(&mut self.actor, other.actor, has_better_actor),
            take_if(&mut self.arguments, other.arguments, has_more_arguments),
            fill(&mut self.call, other.call),
            take_if(&mut self.proctitle, other.proctitle, has_longer_title),
            take_if(&mut self.cwd, other.cwd, has_longer_cwd),
            take_if(&mut self.address, other.address, has_longer_name),
            fill(&mut self.local_address, other.local_address),
            fill(&mut self.detail, other.detail),
            fill(&mut self.notice, other.notice),
        ]
        .contains(&true)
    }
}

/// A log that is still being written may end in the middle of a name.
fn continues(text: &[u8], start: &[u8]) -> bool {
    text.len() > start.len() && text.starts_with(start)
}

fn take_if<T>(own: &mut T, other: T, is_better: bool) -> bool {
    if is_better {
        *own = other;
    }
    is_better
}

fn fill<T: Default + PartialEq>(own: &mut T, other: T) -> bool {
    let is_better = *own == T::default() && other != T::default();
    take_if(own, other, is_better)
}
