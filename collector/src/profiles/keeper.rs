//! Gives the kernel's profiles their names, finds room for them, and saves them.
//!
//! The kernel knows a file only by its inode and stamp. For one that is new to it, it trains a *provisional*
//! profile. Once the file has been hashed, that becomes the profile of its content, or is absorbed into it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::Sender;

use backtrail_event::Anomaly;
use backtrail_profile::{
    About, Call, Content, Folder, Listing, ProcessStatus, Profile, ProfileStatus, Sha256, Shelf,
    State,
};
use libbpf_rs::{Iter, Link};
use nix::time::ClockId;

use super::table::{Claim, Table};
use super::{Finding, MAX_CONTENTS, Profiling};
use crate::host;
use crate::sink::take;
use crate::skeleton::types::profiled_thread;

/// More than `Digests` remembers.
const MAX_HASHES: usize = 32768;
/// One that has no name by then will get none.
const PROVISIONAL_FOR_NS: u64 = 30_000_000_000;

const UNHASHED: &str =
    "a program has no behaviour profile, since its file was too large to hash, or gone too soon";
const PAUSED: &str = "behaviour profiles were paused during the recording";
const RESET: &str = "a normal behaviour profile was returned to training by hand";

enum Slot {
    /// A thread may still be in it. It is offered at the next look.
    Retired,
    /// The kernel has it, empty or provisional.
    Offered,
    /// With its calls when it was last saved.
    Named(About, u64),
}

pub struct Keeper {
    pub folder: Folder,
    table: Table,
    settings: Profiling,
    walker: Link,
    /// It lives as long as the probes, which outlast this.
    is_paused: &'static AtomicU32,
    findings: Sender<Finding>,
    slots: Vec<Slot>,
    loaded: HashMap<Sha256, u32>,
    /// Those that are only on disk.
    shelved: HashMap<Sha256, ProfileStatus>,
    hashes: HashMap<Content, (Sha256, String)>,
    told_relapses: HashSet<Sha256>,
    last_id: u32,
    evictions: u64,
}

impl Keeper {
    pub fn new(
        folder: Folder,
        (table, walker, is_paused): (Table, Link, &'static AtomicU32),
        settings: Profiling,
        findings: Sender<Finding>,
    ) -> Self {
        let (slots, loaded, shelved, hashes, told_relapses, last_id, evictions) =
            Default::default();
        Self {
            folder,
            table,
            settings,
            walker,
            is_paused,
            findings,
            slots,
            loaded,
            shelved,
            hashes,
            told_relapses,
            last_id,
            evictions,
        }
    }

    /// Loads the most used profiles.
    pub fn load(&mut self) -> io::Result<()> {
        self.is_paused.store(self.folder.is_paused().into(), Ordering::SeqCst);
        self.folder.for_each(|profile| {
            drop(self.shelved.insert(profile.about.sha256, profile.status()))
        })?;
        let mut order =
            Vec::from_iter(self.shelved.iter().map(|(&sha256, status)| (status.calls, sha256)));
        order.sort_unstable();
        for slot in 0..self.table.profiles.len {
            self.slots.push(Slot::Offered);
            let wanted = order
                .pop()
                .filter(|_| (slot as usize) < self.table.profiles.len as usize - self.reserve());
            if let Some(profile) = wanted.and_then(|(_, sha256)| self.folder.get(&sha256)) {
                self.install(slot, &profile, profile.calls);
            } else {
                let id = self.next_id();
                self.table.set_id(slot, id);
                self.table.offer(slot).map_err(io::Error::other)?;
            }
        }
        self.pass_warnings_on();
        Ok(())
    }

    /// So many slots are kept empty, for the programs that start between two looks.
    fn reserve(&self) -> usize {
        (self.table.profiles.len as usize / 8).max(2)
    }

    fn next_id(&mut self) -> u32 {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.last_id
    }

    fn warn(&self, text: String) {
        let _ = self.findings.send(Finding::Warning(text));
    }

    pub fn pass_warnings_on(&mut self) {
        std::mem::take(&mut self.folder.warnings).into_iter().for_each(|text| self.warn(text));
    }

    fn install(&mut self, slot: u32, profile: &Profile, saved_calls: u64) {
        let id = Some(self.table.id(slot)).filter(|&id| id != 0).unwrap_or_else(|| self.next_id());
        self.table.write(slot, id, profile);
        profile.about.contents.iter().for_each(|&content| self.table.point(content, Some(slot)));
        self.loaded.insert(profile.about.sha256, slot);
        self.shelved.remove(&profile.about.sha256);
        self.slots[slot as usize] = Slot::Named(profile.about.clone(), saved_calls);
    }

    fn retire(&mut self, slot: u32) {
        self.table.set_id(slot, 0);
        self.slots[slot as usize] = Slot::Retired;
    }

    pub fn note_hash(&mut self, content: Content, sha256: Sha256, exe: String) {
        if self.hashes.len() >= MAX_HASHES {
            self.hashes.clear();
        }
        self.hashes.insert(content, (sha256, exe));
        for slot in 0..self.table.profiles.len {
            if let Some(claim) = self.provisional(slot).filter(|claim| claim.content == content) {
                self.name(slot, &claim);
            }
        }
    }

    fn provisional(&self, slot: u32) -> Option<Claim> {
        matches!(self.slots[slot as usize], Slot::Offered).then(|| self.table.claim(slot))?
    }

    /// If any has waited so long for its hash.
    pub fn tell_of_unnamed(&self, patience_ns: u64) {
        let (now, all) = (host::now(), 0..self.table.profiles.len);
        if all.filter_map(|slot| self.provisional(slot)).any(|it| it.time.0 + patience_ns < now.0) {
            let _ = self.findings.send(Finding::BlindSpot(UNHASHED));
        }
    }

    pub fn look(&mut self) {
        let mut empty = 0;
        for slot in 0..self.table.profiles.len {
            match (&self.slots[slot as usize], self.table.claim(slot)) {
                (Slot::Retired, _) => {
                    let id = self.next_id();
                    self.table.write(slot, id, &Profile::default());
                    self.slots[slot as usize] =
                        if self.table.offer(slot).is_ok() { Slot::Offered } else { Slot::Retired };
                }
                (Slot::Offered, Some(claim)) => self.name(slot, &claim),
                _ => {}
            }
            if let Slot::Named(about, _) = &self.slots[slot as usize]
                && self.table.has_relapsed(slot)
                && self.told_relapses.insert(about.sha256)
            {
                self.warn(backtrail_profile::blind_spot(&format!("{:?}", about.exe)));
            }
            empty += usize::from(match self.slots[slot as usize] {
                Slot::Offered => self.table.claim(slot).is_none(),
                Slot::Retired => true,
                Slot::Named(..) => false,
            });
        }
        self.tell_of_unnamed(PROVISIONAL_FOR_NS);
        (empty..self.reserve()).for_each(|_| self.evict());
        self.pass_warnings_on();
    }

    fn name(&mut self, slot: u32, claim: &Claim) {
        let Some((sha256, exe)) = self.hashes.get(&claim.content).cloned() else { return };
        let mut about = About { sha256, exe, contents: vec![claim.content] };
        let Some(mut profile) = self.get(&sha256) else {
            self.loaded.insert(sha256, slot);
            self.slots[slot as usize] = Slot::Named(about, 0);
            return;
        };
        about
            .contents
            .extend(profile.about.contents.iter().filter(|&&content| content != claim.content));
        about
            .contents
            .drain(MAX_CONTENTS.min(about.contents.len())..)
            .for_each(|old| self.table.point(old, None));
        let own = self.loaded.get(&sha256).copied().unwrap_or(slot);
        self.table.point(claim.content, Some(own));
        self.retire(slot);
        let ripe_ns = profile.frozen_ns.saturating_add(self.settings.normal_wait.as_nanos() as u64);
        if profile.state == State::Frozen && ripe_ns <= host::clock_ns(ClockId::CLOCK_REALTIME) {
            profile.normalize(false);
        }
        let limits = [self.settings.discard_after, self.settings.relearn_after];
        let unknown = profile.absorb(&self.table.read(slot, About::default()), limits);
        profile
            .freeze_if_settled(self.settings.freeze_after, host::clock_ns(ClockId::CLOCK_REALTIME));
        if let Some(&(call, before)) = unknown.first() {
            let (count, is_arm) = (unknown.len() as u32, Call::own(0).is_arm);
            let missed =
                (0..8).fold(0, |bits, distance| bits | u8::from(before[distance] != 0) << distance);
            let anomaly = Anomaly {
                call,
                before,
                missed,
                count,
                is_arm,
                discards: count > limits[0],
                relapses: profile.has_relapsed,
                is_shared: claim.is_shared,
            };
            let _ = self.findings.send(Finding::Anomaly(claim.time, claim.process, anomaly));
        }
        self.install(own, &Profile { about, ..profile }, 0);
    }

    fn evict(&mut self) {
        let may_go = |&slot: &u32| match self.slots[slot as usize] {
            Slot::Offered => self
                .table
                .claim(slot)
                .is_some_and(|it| it.time.0 + PROVISIONAL_FOR_NS < host::now().0),
            Slot::Named(..) => true,
            Slot::Retired => false,
        };
        let all = 0..self.table.profiles.len;
        let Some(slot) = all.filter(may_go).min_by_key(|&slot| self.table.calls(slot)) else {
            return;
        };
        self.table.claim(slot).into_iter().for_each(|claim| self.table.point(claim.content, None));
        if let Slot::Named(about, _) = &self.slots[slot as usize] {
            let about = about.clone();
            about.contents.iter().for_each(|&content| self.table.point(content, None));
            self.save(slot);
            self.evictions += 1;
            if self.evictions.is_power_of_two() {
                let (count, exe) = (self.evictions, &about.exe);
                self.warn(format!("the table of profiles is full, and {count} of the least used have been evicted, last that of {exe:?}; each is loaded again when it is run, or raise --max-profiles"));
            }
            self.loaded.remove(&about.sha256);
            self.shelved.insert(about.sha256, self.table.read(slot, about).status());
        }
        self.retire(slot);
    }

    /// A file that somebody else has put there is loaded instead, and is never written over.
    fn save(&mut self, slot: u32) {
        if let Slot::Named(about, _) = &self.slots[slot as usize]
            && self.folder.has_changed(&about.sha256)
        {
            let about = about.clone();
            if let Some(theirs) = self.folder.get(&about.sha256) {
                self.warn(format!(
                    "the profile of {:?} has been replaced, and is loaded",
                    about.exe
                ));
                let calls = theirs.calls;
                self.install(slot, &Profile { about, ..theirs }, calls);
            }
            return self.pass_warnings_on();
        }
        if let Slot::Named(about, saved_calls) = &mut self.slots[slot as usize]
            && *saved_calls != self.table.calls(slot)
        {
            let profile = self.table.read(slot, about.clone());
            match self.folder.put(&profile) {
                Ok(()) => *saved_calls = profile.calls,
                Err(error) => self
                    .warn(format!("cannot save the profile of {:?}: {error}", profile.about.exe)),
            }
        }
    }

    pub fn save_all(&mut self) {
        (0..self.table.profiles.len).for_each(|slot| self.save(slot));
    }

    fn processes(&self) -> io::Result<Vec<ProcessStatus>> {
        let slots = HashMap::<u32, u32>::from_iter(
            (0..self.table.profiles.len).map(|slot| (self.table.id(slot), slot)),
        );
        let (mut bytes, mut all) = (Vec::new(), BTreeMap::new());
        Iter::new(&self.walker).map_err(io::Error::other)?.read_to_end(&mut bytes)?;
        let mut rest = &bytes[..];
        while let Some(thread @ profiled_thread { pid, .. }) = take(&mut rest) {
            let Some(&slot) = slots.get(&thread.id) else { continue };
            let exe = if let Slot::Named(about, _) = &self.slots[slot as usize] {
                about.exe.clone()
            } else {
                String::new()
            };
            let new = ProcessStatus {
                pid,
                exe,
                state: self.table.state(slot),
                threads: 0,
                calls: 0,
                anomalies: 0,
                in_frame: 0,
            };
            let process = all.entry(pid).or_insert(new);
            (process.threads, process.calls) = (process.threads + 1, process.calls + thread.calls);
            (process.anomalies, process.in_frame) = (
                process.anomalies.saturating_add(thread.anomalies),
                process.in_frame.max(thread.in_frame),
            );
        }
        Ok(all.into_values().collect())
    }

    pub fn statuses(&self) -> Vec<ProfileStatus> {
        let loaded = self.loaded.values().filter_map(|&slot| Some(self.read(slot)?.status()));
        loaded.chain(self.shelved.values().cloned()).collect()
    }

    fn read(&self, slot: u32) -> Option<Profile> {
        let Slot::Named(about, _) = &self.slots[slot as usize] else { return None };
        Some(self.table.read(slot, about.clone()))
    }
}

impl Shelf for Keeper {
    fn list(&mut self) -> io::Result<Listing> {
        Ok(Listing {
            paused: self.folder.is_paused(),
            profiles: self.statuses(),
            processes: self.processes()?,
            omitted: 0,
        })
    }

    fn get(&mut self, sha256: &Sha256) -> Option<Profile> {
        self.loaded
            .get(sha256)
            .and_then(|&slot| self.read(slot))
            .or_else(|| self.folder.get(sha256))
    }

    fn put(&mut self, profile: &Profile) -> io::Result<()> {
        let was = self.get(&profile.about.sha256).map(|old| old.state);
        self.folder.put(profile)?;
        if was == Some(State::Normal) && profile.state != State::Normal {
            let _ = self.findings.send(Finding::BlindSpot(RESET));
        }
        match self.loaded.get(&profile.about.sha256) {
            Some(&slot) => self.install(slot, profile, profile.calls),
            None => drop(self.shelved.insert(profile.about.sha256, profile.status())),
        }
        Ok(())
    }

    fn set_paused(&mut self, is_paused: bool) -> io::Result<()> {
        self.folder.set_paused(is_paused)?;
        self.is_paused.store(is_paused.into(), Ordering::SeqCst);
        if is_paused {
            let _ = self.findings.send(Finding::BlindSpot(PAUSED));
        }
        Ok(())
    }
}
