//! Where reads or writes are not logged, having a thing open stands for them.
//!
//! A descriptor that seems closed may have been copied first, as a shell does to redirect. So holdings
//! end with their descriptors only where both closes and dups are logged.

use backtrail_event::{BootNs, Inference, Key};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::descriptors::{Object, Slot};
use super::roster::Process;
use super::{Host, Turn};
use crate::kinds::Kinds;

/// With more, the oldest are told, as lasting as long as their process.
const MAX_HELD: usize = 512;
const MAX_INHERITED: usize = 64;
const NO_END: BootNs = BootNs(u64::MAX);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Holding {
    key: Key,
    is_written: bool,
    is_cloexec: bool,
    since: BootNs,
}

/// Puts those that only `other` has first, as the older ones.
pub(super) fn fill(holdings: &mut Vec<Holding>, other: &[Holding]) {
    let known = HashSet::from_iter(holdings.iter().map(|held| (held.key, held.is_written)));
    let new = other.iter().filter(|held| !known.contains(&(held.key, held.is_written)));
    holdings.splice(..0, new.copied());
}

impl Process {
    fn has_whole_table(&self, all_kinds: Kinds) -> bool {
        self.kinds.has(Kinds::CLOSE) && all_kinds.has(Kinds::DUP)
    }

    /// After a fork or an exec, once the table is its own.
    pub(super) fn inherit_holdings(
        &mut self,
        from: &[Holding],
        all_kinds: Kinds,
        since: BootNs,
        is_exec: bool,
    ) {
        let is_whole = self.has_whole_table(all_kinds);
        // What the parent has read reaches the child in any case.
        let passes = |held: &&Holding| match is_whole {
            true => self.table.leads_to(held.key),
            false => held.is_written || !held.is_cloexec || !is_exec,
        };
        let limit = if is_whole { MAX_HELD } else { MAX_INHERITED };
        let latest = from.iter().rev().filter(passes).take(limit);
        self.holdings = latest.map(|&held| Holding { since, ..held }).collect();
        self.holdings.reverse();
    }
}

impl Host {
    fn release(&mut self, process: Key, held: Holding, until: BootNs) {
        let ends = if held.is_written { [process, held.key] } else { [held.key, process] };
        self.infer(ends, Inference::Transfer, [held.since, until.max(held.since)]);
    }

    pub(super) fn release_all(&mut self, process: &mut Process, until: BootNs) {
        for held in std::mem::take(&mut process.holdings) {
            self.release(process.key, held, until);
        }
    }
}

impl Turn<'_> {
    /// Takes note of a descriptor that has just come to lead somewhere.
    pub(super) fn hold(&mut self, slot: &Slot) {
        let Some(keys) = slot.object.keys() else { return };
        // Every dynamic program reads as it starts, but many never write.
        let (own, all) = (self.me.kinds, self.host.all_kinds);
        let sees_reads = own.has(Kinds::READ);
        let sees_writes = own.has(Kinds::WRITE) || (sees_reads && all.has(Kinds::WRITE));
        let sees_messages = !matches!(slot.object, Object::Socket(_)) || all.has(Kinds::MESSAGE);
        let sides = [(slot.can_read, sees_reads), (slot.can_write, sees_writes)];
        for (is_written, (is_allowed, is_seen)) in [false, true].into_iter().zip(sides) {
            if !is_allowed || (is_seen && sees_messages) {
                continue;
            }
            let (key, holdings) = (keys[usize::from(is_written)], &mut self.me.holdings);
            let mut new = Holding {
                key,
                is_written,
                is_cloexec: slot.is_cloexec,
                since: self.host.clock.now,
            };
            let is_same = |held: &Holding| (held.key, held.is_written) == (key, is_written);
            if let Some(old) = holdings.iter().rposition(is_same).map(|at| holdings.remove(at)) {
                (new.since, new.is_cloexec) = (old.since, old.is_cloexec && new.is_cloexec);
            }
            holdings.push(new);
            self.host.coverage.has_inferred = true;
            if holdings.len() > MAX_HELD {
                for held in Vec::from_iter(holdings.drain(..MAX_HELD / 2)) {
                    self.host.release(self.me.key, held, NO_END);
                }
            }
        }
    }

    pub(super) fn release_closed(&mut self, keys: [Key; 2]) {
        if self.me.holdings.is_empty() || !self.me.has_whole_table(self.host.all_kinds) {
            return;
        }
        let table = &self.me.table;
        let is_closed = |held: &mut Holding| keys.contains(&held.key) && !table.leads_to(held.key);
        for held in Vec::from_iter(self.me.holdings.extract_if(.., is_closed)) {
            self.host.release(self.me.key, held, self.host.clock.now);
        }
    }
}
