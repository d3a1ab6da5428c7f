//! Ties the profiles in the kernel's table to the hashes of their executables, keeps room in that
//! table, and saves the profiles to disk.
//!
//! The kernel knows a file only by its content id, a key and a stamp. For a file that is new to it, it
//! trains a *provisional* profile in a free slot. Once the file has been hashed, that profile becomes the
//! one for the hash, or is absorbed into the one that the hash already has.
//!
//! The key is a hash of the file's identity, and the stamp one of its ctime and size. A *claim*
//! says which process took a slot, and when. A profile *relapses* when too many anomalies return it
//! to training.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::Sender;

use backtrail_event::{Anomaly, BootNs, Key};
use backtrail_profile::{
    Call, ContentId, Executable, Profile, ProfileDir, ProfileStatus, ProfileStore, Sha256, State,
    relapse_blind_spot,
};
use libbpf_rs::Link;
use nix::time::ClockId;
use tracing::warn;

use super::settings::ProfileSettings;
use super::table::{Claim, ProfileTable};
use crate::host;

/// The most files with the same hash that one profile remembers.
pub const MAX_CONTENT_IDS: usize = 8;
/// The most hashes that are remembered. This must be more than the file hasher remembers, because that
/// reports a file only once.
const MAX_HASHES: usize = 32768;
/// A provisional profile whose file has not been hashed after this long never will be.
const HASH_TIMEOUT_NS: u64 = 30_000_000_000;

const UNHASHED_BLIND_SPOT: &str =
    "a program has no behaviour profile, since its file was too large to hash, or gone too soon";

/// The handles to the kernel's side of behaviour profiles. They must not outlive the probes.
pub struct KernelProfiles {
    pub table: ProfileTable,
    /// The BPF iterator that lists the profiled threads.
    pub thread_iterator: Link,
    /// The programs' switch that pauses all profiles. It really lives only as long as the probes.
    pub is_paused: &'static AtomicU32,
}

/// Something that the manager has found, and that the event loop must add to the log.
pub enum Finding {
    /// An anomaly among calls that were made before their executable was hashed.
    Anomaly {
        time: BootNs,
        process: Key,
        anomaly: Anomaly,
    },
    BlindSpot(&'static str),
}

/// What one slot of the kernel's table is being used for.
enum Slot {
    /// The slot is out of use, but a thread may still be writing to it. The next scan frees it.
    Retired,
    /// The kernel has been given the slot, which is empty or holds a provisional profile.
    Offered,
    /// The slot holds the profile of an executable whose hash is known.
    Identified {
        executable: Executable,
        /// The profile's count of calls when it was last saved.
        saved_calls: u64,
    },
}

pub struct ProfileManager {
    pub(super) dir: ProfileDir,
    pub(super) kernel: KernelProfiles,
    settings: ProfileSettings,
    findings: Sender<Finding>,
    slots: Vec<Slot>,
    /// The slot of each identified profile in the kernel.
    pub(super) loaded: HashMap<Sha256, u32>,
    /// The profiles that are only on disk.
    pub(super) unloaded: HashMap<Sha256, ProfileStatus>,
    /// The hash and the path of each file that has been hashed.
    hashes: HashMap<ContentId, (Sha256, String)>,
    /// The loaded profiles whose relapse the user has been warned of.
    reported_relapses: HashSet<Sha256>,
    /// The profile id that was assigned last.
    last_id: u32,
    evictions: u64,
}

impl ProfileManager {
    pub fn new(
        dir: ProfileDir,
        kernel: KernelProfiles,
        settings: ProfileSettings,
        findings: Sender<Finding>,
    ) -> Self {
        Self {
            dir,
            kernel,
            settings,
            findings,
            slots: Vec::new(),
            loaded: HashMap::new(),
            unloaded: HashMap::new(),
            hashes: HashMap::new(),
            reported_relapses: HashSet::new(),
            last_id: 0,
            evictions: 0,
        }
    }

    /// Loads the most used profiles into the kernel, and offers it the remaining slots.
    pub fn load(&mut self) -> io::Result<()> {
        self.kernel.is_paused.store(self.dir.is_paused().into(), Ordering::SeqCst);
        self.dir.for_each(|profile| {
            self.unloaded.insert(profile.executable.sha256, profile.status());
        })?;
        let mut by_calls: Vec<_> =
            self.unloaded.iter().map(|(&sha256, status)| (status.calls, sha256)).collect();
        by_calls.sort_unstable();
        let max_loaded = self.table().slots().len() - self.reserved_slots();
        for slot in self.table().slots() {
            self.slots.push(Slot::Offered);
            if (slot as usize) < max_loaded
                && let Some((_, sha256)) = by_calls.pop()
                && let Some(profile) = self.dir.get(&sha256)
            {
                self.install(slot, &profile, profile.calls);
            } else {
                let id = self.next_id();
                self.table().set_id(slot, id);
                self.table().offer(slot).map_err(io::Error::other)?;
            }
        }
        self.log_dir_warnings();
        Ok(())
    }

    fn table(&self) -> &ProfileTable {
        &self.kernel.table
    }

    /// Returns how many slots are kept vacant, for the programs that start between two scans.
    fn reserved_slots(&self) -> usize {
        (self.table().slots().len() / 8).max(2)
    }

    /// Returns a new profile id, which is never 0.
    fn next_id(&mut self) -> u32 {
        self.last_id = self.last_id.checked_add(1).unwrap_or(1);
        self.last_id
    }

    pub(super) fn report(&self, finding: Finding) {
        let _ = self.findings.send(finding);
    }

    fn log_dir_warnings(&mut self) {
        for warning in self.dir.warnings.drain(..) {
            warn!("{warning}");
        }
    }

    /// Writes a profile to a slot, and points its files at that slot. A slot that is in use keeps its
    /// id, so that its threads go on with the new profile.
    pub(super) fn install(&mut self, slot: u32, profile: &Profile, saved_calls: u64) {
        let id = match self.table().id(slot) {
            0 => self.next_id(),
            id => id,
        };
        self.table().write(slot, id, profile);
        let executable = profile.executable.clone();
        for &content in &executable.content_ids {
            self.table().assign(content, slot);
        }
        self.loaded.insert(executable.sha256, slot);
        self.unloaded.remove(&executable.sha256);
        self.slots[slot as usize] = Slot::Identified { executable, saved_calls };
    }

    fn retire(&mut self, slot: u32) {
        self.table().set_id(slot, 0);
        self.slots[slot as usize] = Slot::Retired;
    }

    /// Remembers a file's hash, and identifies any provisional profile that was waiting for it.
    pub fn add_hash(&mut self, content: ContentId, sha256: Sha256, path: String) {
        if self.hashes.len() >= MAX_HASHES {
            self.hashes.clear();
        }
        self.hashes.insert(content, (sha256, path));
        for slot in self.table().slots() {
            if let Some(claim) = self.provisional_claim(slot)
                && claim.content == content
            {
                self.identify(slot, &claim);
            }
        }
    }

    /// Returns the claim on a slot, if the slot holds a provisional profile.
    fn provisional_claim(&self, slot: u32) -> Option<Claim> {
        match self.slots[slot as usize] {
            Slot::Offered => self.table().claim(slot),
            _ => None,
        }
    }

    /// Reports a blind spot if any provisional profile has waited longer than `timeout_ns` for its hash.
    pub fn report_unhashed(&self, timeout_ns: u64) {
        let now = host::now();
        let mut claims = self.table().slots().filter_map(|slot| self.provisional_claim(slot));
        if claims.any(|claim| claim.time.0 + timeout_ns < now.0) {
            self.report(Finding::BlindSpot(UNHASHED_BLIND_SPOT));
        }
    }

    /// Goes through the table: frees retired slots, identifies provisional profiles, warns of relapses,
    /// and evicts profiles if too few slots are vacant.
    pub fn scan(&mut self) {
        let mut vacant_slots = 0;
        self.reported_relapses.retain(|sha256| self.loaded.contains_key(sha256));
        for slot in self.table().slots() {
            if matches!(self.slots[slot as usize], Slot::Retired) {
                self.offer_again(slot);
            } else if let Some(claim) = self.provisional_claim(slot) {
                self.identify(slot, &claim);
            }
            self.warn_of_relapse(slot);
            vacant_slots += usize::from(self.is_vacant(slot));
        }
        self.report_unhashed(HASH_TIMEOUT_NS);
        for _ in vacant_slots..self.reserved_slots() {
            self.evict_least_used();
        }
        self.log_dir_warnings();
    }

    fn offer_again(&mut self, slot: u32) {
        let id = self.next_id();
        self.table().write(slot, id, &Profile::default());
        if self.table().offer(slot).is_ok() {
            self.slots[slot as usize] = Slot::Offered;
        }
    }

    fn warn_of_relapse(&mut self, slot: u32) {
        if let Slot::Identified { executable, .. } = &self.slots[slot as usize]
            && self.table().has_relapsed(slot)
            && self.reported_relapses.insert(executable.sha256)
        {
            warn!("{}", relapse_blind_spot(&format!("{:?}", executable.path)));
        }
    }

    fn is_vacant(&self, slot: u32) -> bool {
        match self.slots[slot as usize] {
            Slot::Offered => self.table().claim(slot).is_none(),
            Slot::Retired => true,
            Slot::Identified { .. } => false,
        }
    }

    /// Ties the provisional profile in `slot` to its file's hash, if that is known by now.
    fn identify(&mut self, slot: u32, claim: &Claim) {
        let Some((sha256, path)) = self.hashes.get(&claim.content).cloned() else { return };
        let mut executable = Executable { sha256, path, content_ids: vec![claim.content] };
        let Some(mut profile) = self.find(&sha256) else {
            self.loaded.insert(sha256, slot);
            self.slots[slot as usize] = Slot::Identified { executable, saved_calls: 0 };
            return;
        };
        // The profile remembers this file first, and forgets its oldest files if it has too many.
        for &content in &profile.executable.content_ids {
            if content == claim.content {
                continue;
            }
            if executable.content_ids.len() < MAX_CONTENT_IDS {
                executable.content_ids.push(content);
            } else {
                self.table().unassign(content);
            }
        }
        let final_slot = self.loaded.get(&sha256).copied().unwrap_or(slot);
        self.table().assign(claim.content, final_slot);
        self.retire(slot);
        self.absorb(&mut profile, slot, claim);
        self.install(final_slot, &Profile { executable, ..profile }, 0);
    }

    /// Tests the calls of the provisional profile in `slot` against `profile`, and adds them to it. All
    /// anomalies among them are reported as one.
    fn absorb(&self, profile: &mut Profile, slot: u32, claim: &Claim) {
        let ProfileSettings { normal_wait, freeze_after, discard_after, relearn_after, .. } =
            self.settings;
        let now_ns = host::clock_ns(ClockId::CLOCK_REALTIME);
        let normal_from_ns = profile.frozen_ns.saturating_add(normal_wait.as_nanos() as u64);
        if profile.state == State::Frozen && normal_from_ns <= now_ns {
            profile.normalize(false);
        }
        let provisional = self.table().read(slot, Executable::default());
        let unknown_calls = profile.absorb(&provisional, discard_after, relearn_after);
        profile.freeze_if_stable(freeze_after, now_ns);

        let Some(&(call, preceding_calls)) = unknown_calls.first() else { return };
        let mut unknown_distances = 0;
        for (distance, &earlier_call) in preceding_calls.iter().enumerate() {
            unknown_distances |= u8::from(earlier_call != 0) << distance;
        }
        let count = unknown_calls.len() as u32;
        let anomaly = Anomaly {
            call,
            preceding_calls,
            unknown_distances,
            count,
            is_arm: Call::native(0).is_arm,
            discards_training: count > discard_after,
            causes_relapse: profile.has_relapsed,
            is_shared: claim.is_shared,
        };
        self.report(Finding::Anomaly { time: claim.time, process: claim.process, anomaly });
    }

    /// Retires the slot with the fewest calls, after saving its profile. A provisional profile is
    /// spared for as long as its hash may still come.
    fn evict_least_used(&mut self) {
        let is_evictable = |&slot: &u32| match self.slots[slot as usize] {
            Slot::Offered => self
                .table()
                .claim(slot)
                .is_some_and(|claim| claim.time.0 + HASH_TIMEOUT_NS < host::now().0),
            Slot::Identified { .. } => true,
            Slot::Retired => false,
        };
        let candidates = self.table().slots().filter(is_evictable);
        let Some(slot) = candidates.min_by_key(|&slot| self.table().calls(slot)) else { return };
        if let Some(claim) = self.table().claim(slot) {
            self.table().unassign(claim.content);
        }
        if let Some(executable) = self.executable(slot).cloned() {
            for &content in &executable.content_ids {
                self.table().unassign(content);
            }
            self.save(slot);
            self.evictions += 1;
            if self.evictions.is_power_of_two() {
                warn!(
                    "the table of profiles is full, so {} of the least used have been evicted, most \
                     recently that of {:?}; each is loaded again when its program runs, or raise \
                     --max-profiles",
                    self.evictions, executable.path
                );
            }
            self.loaded.remove(&executable.sha256);
            self.unloaded.insert(executable.sha256, self.table().read(slot, executable).status());
        }
        self.retire(slot);
    }

    /// Saves a slot's profile if it has had calls since it was last saved. If somebody else has replaced
    /// the profile's file, that file is loaded instead, and is never overwritten.
    fn save(&mut self, slot: u32) {
        let Slot::Identified { executable, saved_calls } = &self.slots[slot as usize] else {
            return;
        };
        if self.dir.has_changed(&executable.sha256) {
            self.reload(slot, executable.clone());
        } else if *saved_calls != self.table().calls(slot) {
            let profile = self.table().read(slot, executable.clone());
            match self.dir.put(&profile) {
                Ok(()) => {
                    let Profile { executable, calls: saved_calls, .. } = profile;
                    self.slots[slot as usize] = Slot::Identified { executable, saved_calls };
                }
                Err(error) => warn!("cannot save the profile of {:?}: {error}", executable.path),
            }
        }
    }

    fn reload(&mut self, slot: u32, executable: Executable) {
        if let Some(replacement) = self.dir.get(&executable.sha256) {
            warn!("the profile of {:?} has been replaced on disk, and is loaded", executable.path);
            let saved_calls = replacement.calls;
            self.install(slot, &Profile { executable, ..replacement }, saved_calls);
        }
        self.log_dir_warnings();
    }

    pub fn save_all(&mut self) {
        for slot in self.table().slots() {
            self.save(slot);
        }
    }

    /// Returns the status of every identified profile, whether it is in the kernel or only on disk.
    pub fn statuses(&self) -> Vec<ProfileStatus> {
        let loaded = self.loaded.values().filter_map(|&slot| Some(self.read(slot)?.status()));
        loaded.chain(self.unloaded.values().cloned()).collect()
    }

    /// Returns the profile for a hash, from the kernel if it is loaded and otherwise from disk.
    pub(super) fn find(&mut self, sha256: &Sha256) -> Option<Profile> {
        let loaded = self.loaded.get(sha256).and_then(|&slot| self.read(slot));
        loaded.or_else(|| self.dir.get(sha256))
    }

    /// Returns the executable of the profile in a slot, if that profile is identified.
    pub(super) fn executable(&self, slot: u32) -> Option<&Executable> {
        let Slot::Identified { executable, .. } = &self.slots[slot as usize] else { return None };
        Some(executable)
    }

    fn read(&self, slot: u32) -> Option<Profile> {
        Some(self.table().read(slot, self.executable(slot)?.clone()))
    }
}
