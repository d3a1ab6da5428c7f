//! Gives the kernel's profiles their names, finds room for them, and saves them.
//!
//! The kernel knows a file only by its inode and stamp. For one that is new to it, it trains a *provisional*
//! profile. Once the file has been hashed, that becomes the profile of its content, or is absorbed into it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::Sender;

use backtrail_event::Anomaly;
use backtrail_profile::{
    Call, ContentId, Executable, Listing, ProcessStatus, Profile, ProfileDir, ProfileStatus,
    ProfileStore, Sha256, State,
};
use libbpf_rs::Link;
use nix::time::ClockId;

use super::table::{Claim, ProfileTable};
use super::{Finding, MAX_CONTENTS, ProfileSettings, processes};
use crate::host;

/// More than `FileHasher` remembers.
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
    Named(Executable, u64),
}

pub struct ProfileManager {
    pub folder: ProfileDir,
    table: ProfileTable,
    settings: ProfileSettings,
    walker: Link,
    /// It lives as long as the probes, which outlast this.
    is_paused: &'static AtomicU32,
    findings: Sender<Finding>,
    slots: Vec<Slot>,
    loaded: HashMap<Sha256, u32>,
    /// Those that are only on disk.
    shelved: HashMap<Sha256, ProfileStatus>,
    hashes: HashMap<ContentId, (Sha256, String)>,
    told_relapses: HashSet<Sha256>,
    last_id: u32,
    evictions: u64,
}

impl ProfileManager {
    pub fn new(
        folder: ProfileDir,
        (table, walker, is_paused): (ProfileTable, Link, &'static AtomicU32),
        settings: ProfileSettings,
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
            drop(self.shelved.insert(profile.executable.sha256, profile.status()))
        })?;
        let mut order =
            Vec::from_iter(self.shelved.iter().map(|(&sha256, status)| (status.calls, sha256)));
        order.sort_unstable();
        for slot in self.table.numbers() {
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

    fn tell(&self, finding: Finding) {
        let _ = self.findings.send(finding);
    }

    fn warn(&self, text: String) {
        self.tell(Finding::Warning(text));
    }

    fn pass_warnings_on(&mut self) {
        std::mem::take(&mut self.folder.warnings).into_iter().for_each(|text| self.warn(text));
    }

    fn install(&mut self, slot: u32, profile: &Profile, saved_calls: u64) {
        let id = Some(self.table.id(slot)).filter(|&id| id != 0).unwrap_or_else(|| self.next_id());
        self.table.write(slot, id, profile);
        profile
            .executable
            .content_ids
            .iter()
            .for_each(|&content| self.table.point(content, Some(slot)));
        self.loaded.insert(profile.executable.sha256, slot);
        self.shelved.remove(&profile.executable.sha256);
        self.slots[slot as usize] = Slot::Named(profile.executable.clone(), saved_calls);
    }

    fn retire(&mut self, slot: u32) {
        self.table.set_id(slot, 0);
        self.slots[slot as usize] = Slot::Retired;
    }

    pub fn note_hash(&mut self, content: ContentId, sha256: Sha256, exe: String) {
        if self.hashes.len() >= MAX_HASHES {
            self.hashes.clear();
        }
        self.hashes.insert(content, (sha256, exe));
        for slot in self.table.numbers() {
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
        let (now, all) = (host::now(), self.table.numbers());
        if all.filter_map(|slot| self.provisional(slot)).any(|it| it.time.0 + patience_ns < now.0) {
            self.tell(Finding::BlindSpot(UNHASHED));
        }
    }

    pub fn look(&mut self) {
        let mut empty = 0;
        self.told_relapses.retain(|sha256| self.loaded.contains_key(sha256));
        for slot in self.table.numbers() {
            if matches!(self.slots[slot as usize], Slot::Retired) {
                self.offer_again(slot);
            } else if let Some(claim) = self.provisional(slot) {
                self.name(slot, &claim);
            }
            self.tell_of_relapse(slot);
            empty += usize::from(self.is_vacant(slot));
        }
        self.tell_of_unnamed(PROVISIONAL_FOR_NS);
        for _ in empty..self.reserve() {
            self.evict();
        }
        self.pass_warnings_on();
    }

    fn offer_again(&mut self, slot: u32) {
        let id = self.next_id();
        self.table.write(slot, id, &Profile::default());
        if self.table.offer(slot).is_ok() {
            self.slots[slot as usize] = Slot::Offered;
        }
    }

    fn tell_of_relapse(&mut self, slot: u32) {
        if let Slot::Named(about, _) = &self.slots[slot as usize]
            && self.table.has_relapsed(slot)
            && self.told_relapses.insert(about.sha256)
        {
            self.warn(backtrail_profile::relapse_blind_spot(&format!("{:?}", about.path)));
        }
    }

    fn is_vacant(&self, slot: u32) -> bool {
        match self.slots[slot as usize] {
            Slot::Offered => self.table.claim(slot).is_none(),
            Slot::Retired => true,
            Slot::Named(..) => false,
        }
    }

    fn name(&mut self, slot: u32, claim: &Claim) {
        let Some((sha256, exe)) = self.hashes.get(&claim.content).cloned() else { return };
        let mut about = Executable { sha256, path: exe, content_ids: vec![claim.content] };
        let Some(mut profile) = self.get(&sha256) else {
            self.loaded.insert(sha256, slot);
            self.slots[slot as usize] = Slot::Named(about, 0);
            return;
        };
        about.content_ids.extend(
            profile.executable.content_ids.iter().filter(|&&content| content != claim.content),
        );
        about
            .content_ids
            .drain(MAX_CONTENTS.min(about.content_ids.len())..)
            .for_each(|old| self.table.point(old, None));
        let own = self.loaded.get(&sha256).copied().unwrap_or(slot);
        self.table.point(claim.content, Some(own));
        self.retire(slot);
        self.absorb(&mut profile, slot, claim);
        self.install(own, &Profile { executable: about, ..profile }, 0);
    }

    /// Tests and learns the calls of the provisional profile in `slot`.
    fn absorb(&self, profile: &mut Profile, slot: u32, claim: &Claim) {
        let now_ns = host::clock_ns(ClockId::CLOCK_REALTIME);
        let ripe_ns = profile.frozen_ns.saturating_add(self.settings.normal_wait.as_nanos() as u64);
        if profile.state == State::Frozen && ripe_ns <= now_ns {
            profile.normalize(false);
        }
        let provisional = self.table.read(slot, Executable::default());
        let unknown =
            profile.absorb(&provisional, self.settings.discard_after, self.settings.relearn_after);
        profile.freeze_if_stable(self.settings.freeze_after, now_ns);
        if let Some(&(call, before)) = unknown.first() {
            let (count, is_arm) = (unknown.len() as u32, Call::native(0).is_arm);
            let missed =
                (0..8).fold(0, |bits, distance| bits | u8::from(before[distance] != 0) << distance);
            let anomaly = Anomaly {
                call,
                preceding_calls: before,
                unknown_distances: missed,
                count,
                is_arm,
                discards_training: count > self.settings.discard_after,
                causes_relapse: profile.has_relapsed,
                is_shared: claim.is_shared,
            };
            self.tell(Finding::Anomaly(claim.time, claim.process, anomaly));
        }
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
        let Some(slot) =
            self.table.numbers().filter(may_go).min_by_key(|&slot| self.table.calls(slot))
        else {
            return;
        };
        if let Some(claim) = self.table.claim(slot) {
            self.table.point(claim.content, None);
        }
        if let Some(about) = self.about(slot).cloned() {
            about.content_ids.iter().for_each(|&content| self.table.point(content, None));
            self.save(slot);
            self.evictions += 1;
            if self.evictions.is_power_of_two() {
                let (count, exe) = (self.evictions, &about.path);
                self.warn(format!("the table of profiles is full, and {count} of the least used have been evicted, last that of {exe:?}; each is loaded again when it is run, or raise --max-profiles"));
            }
            self.loaded.remove(&about.sha256);
            self.shelved.insert(about.sha256, self.table.read(slot, about).status());
        }
        self.retire(slot);
    }

    /// A file that somebody else has put there is loaded instead, and is never written over.
    fn save(&mut self, slot: u32) {
        let Slot::Named(about, saved_calls) = &self.slots[slot as usize] else { return };
        if self.folder.has_changed(&about.sha256) {
            let about = about.clone();
            self.reload(slot, about);
        } else if *saved_calls != self.table.calls(slot) {
            let profile = self.table.read(slot, about.clone());
            match self.folder.put(&profile) {
                Ok(()) => {
                    self.slots[slot as usize] = Slot::Named(profile.executable, profile.calls)
                }
                Err(error) => {
                    self.warn(format!("cannot save the profile of {:?}: {error}", about.path))
                }
            }
        }
    }

    fn reload(&mut self, slot: u32, about: Executable) {
        if let Some(theirs) = self.folder.get(&about.sha256) {
            self.warn(format!("the profile of {:?} has been replaced, and is loaded", about.path));
            let calls = theirs.calls;
            self.install(slot, &Profile { executable: about, ..theirs }, calls);
        }
        self.pass_warnings_on();
    }

    pub fn save_all(&mut self) {
        for slot in self.table.numbers() {
            self.save(slot);
        }
    }

    fn processes(&self) -> io::Result<Vec<ProcessStatus>> {
        let slots = HashMap::<u32, u32>::from_iter(
            self.table.numbers().map(|slot| (self.table.id(slot), slot)),
        );
        processes::list(&self.walker, |id| {
            let slot = *slots.get(&id)?;
            let exe = self.about(slot).map(|about| about.path.clone());
            Some((exe.unwrap_or_default(), self.table.state(slot)))
        })
    }

    pub fn statuses(&self) -> Vec<ProfileStatus> {
        let loaded = self.loaded.values().filter_map(|&slot| Some(self.read(slot)?.status()));
        loaded.chain(self.shelved.values().cloned()).collect()
    }

    fn about(&self, slot: u32) -> Option<&Executable> {
        let Slot::Named(about, _) = &self.slots[slot as usize] else { return None };
        Some(about)
    }

    fn read(&self, slot: u32) -> Option<Profile> {
        Some(self.table.read(slot, self.about(slot)?.clone()))
    }
}

impl ProfileStore for ProfileManager {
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
        let was = self.get(&profile.executable.sha256).map(|old| old.state);
        self.folder.put(profile)?;
        if was == Some(State::Normal) && profile.state != State::Normal {
            self.tell(Finding::BlindSpot(RESET));
        }
        match self.loaded.get(&profile.executable.sha256) {
            Some(&slot) => self.install(slot, profile, profile.calls),
            None => drop(self.shelved.insert(profile.executable.sha256, profile.status())),
        }
        Ok(())
    }

    fn set_paused(&mut self, is_paused: bool) -> io::Result<()> {
        self.folder.set_paused(is_paused)?;
        self.is_paused.store(is_paused.into(), Ordering::SeqCst);
        if is_paused {
            self.tell(Finding::BlindSpot(PAUSED));
        }
        Ok(())
    }
}
