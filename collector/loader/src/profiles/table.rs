//! Access to the kernel's table of behaviour profiles, and conversion between its layout and
//! [`Profile`]. The table is mapped into this process, and the BPF programs write to it without a lock.
//!
//! Each profile is in a numbered *slot*. One is *provisional* from when the kernel starts it for an
//! unknown executable until the recorder has hashed that file.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use backtrail_event::{BootNs, Key};
use backtrail_profile::{CALL_INDEXES, ContentId, Executable, Profile, State, Tables};
use libbpf_rs::{MapCore, MapFlags, MapHandle};
use nix::time::ClockId;
use zerocopy::{FromZeros, IntoBytes};

use crate::host;
use crate::mapped_array::MappedArray;
use crate::wire::profile_state::{STATE_FROZEN, STATE_NORMAL, STATE_TRAINING};
use crate::wire::{content_id, profile};

/// The size of the training or the testing data, without the slack that the kernel's copy may have.
const PAIRS: usize = CALL_INDEXES * CALL_INDEXES;

pub struct ProfileTable {
    pub profiles: MappedArray<profile>,
    /// The map in which the programs look up the slot for an executable.
    pub slots_by_content: MapHandle,
    /// The queue from which the programs take a slot for an executable that is not in that map.
    pub free_slots: MapHandle,
}

/// The record of a thread's taking a free slot for a provisional profile.
pub struct Claim {
    /// The executable that the thread was running.
    pub content: ContentId,
    pub process: Key,
    pub time: BootNs,
    /// Whether other processes have used the profile since.
    pub is_shared: bool,
}

impl ProfileTable {
    /// Returns the numbers of all slots.
    pub fn slots(&self) -> Range<u32> {
        0..self.profiles.len
    }

    pub fn id(&self, slot: u32) -> u32 {
        // SAFETY: the slot is mapped, and any value of the field is valid.
        unsafe { (&raw const (*self.profiles.at(slot)).id).read_volatile() }
    }

    /// Sets a slot's profile id. A thread leaves a profile alone while the id is not the one that it
    /// found there, so 0 keeps all threads out.
    pub fn set_id(&self, slot: u32, id: u32) {
        // SAFETY: the slot is mapped, and the kernel only reads this field.
        let field = unsafe { AtomicU32::from_ptr(&raw mut (*self.profiles.at(slot)).id) };
        field.store(id, Ordering::SeqCst);
    }

    pub fn calls(&self, slot: u32) -> u64 {
        // SAFETY: the slot is mapped, and any value of the field is valid.
        unsafe { (&raw const (*self.profiles.at(slot)).calls).read_volatile() }
    }

    pub fn has_relapsed(&self, slot: u32) -> bool {
        // SAFETY: the slot is mapped, and any value of the field is valid.
        unsafe { (&raw const (*self.profiles.at(slot)).has_relapsed).read_volatile() != 0 }
    }

    pub fn state(&self, slot: u32) -> State {
        // SAFETY: the slot is mapped, and any value of the field is valid.
        let state = unsafe { (&raw const (*self.profiles.at(slot)).state).read_volatile() };
        if state == STATE_TRAINING as u32 {
            State::Training
        } else if state == STATE_FROZEN as u32 {
            State::Frozen
        } else {
            State::Normal
        }
    }

    /// Returns the claim on a slot, if a thread has taken the slot since it was last written.
    pub fn claim(&self, slot: u32) -> Option<Claim> {
        let raw = self.profiles.at(slot);
        // SAFETY: the slot is mapped, and any values of the fields are valid.
        unsafe {
            // The kernel writes the time last, so it is read first.
            let time = BootNs((&raw const (*raw).first_ns).read_volatile());
            if time.0 == 0 {
                return None;
            }
            let content = (&raw const (*raw).content).read_volatile();
            Some(Claim {
                content: (content.key, content.stamp),
                process: Key((&raw const (*raw).first_process).read_volatile()),
                time,
                is_shared: (&raw const (*raw).is_shared).read_volatile() != 0,
            })
        }
    }

    /// Copies a profile out of the table. The kernel does not know the executable, so the caller gives it.
    pub fn read(&self, slot: u32, executable: Executable) -> Profile {
        // SAFETY: the slot is mapped, and any bytes are a valid profile. What the kernel changes during
        // the copy only adds to a count or adds a pair.
        let raw = unsafe { self.profiles.at(slot).read() };
        Profile {
            executable,
            state: self.state(slot),
            calls: raw.calls,
            trained_calls: raw.trained_calls,
            calls_since_new_pair: raw.calls_since_new_pair,
            frozen_ns: raw.frozen_ns.wrapping_add(clock_offset_ns()).cast_unsigned(),
            anomalies: raw.anomalies,
            has_relapsed: raw.has_relapsed != 0,
            tables: Tables {
                assigned_indexes: raw.assigned_indexes,
                index: raw.index.into(),
                seen: raw.seen.into(),
                training: raw.training[..PAIRS].to_vec(),
                testing: raw.testing[..PAIRS].to_vec(),
            },
        }
    }

    /// Replaces a slot's profile and id. Calls that are made during the copy go unprofiled.
    pub fn write(&self, slot: u32, id: u32, source: &Profile) {
        let mut raw = profile::new_zeroed();
        raw.state = match source.state {
            State::Training => STATE_TRAINING,
            State::Frozen => STATE_FROZEN,
            State::Normal => STATE_NORMAL,
        } as u32;
        raw.calls = source.calls;
        raw.trained_calls = source.trained_calls;
        raw.calls_since_new_pair = source.calls_since_new_pair;
        raw.anomalies = source.anomalies;
        raw.has_relapsed = source.has_relapsed.into();
        // A wall clock that has been set back must not lengthen a frozen profile's wait.
        let frozen_ns = source.frozen_ns.cast_signed().wrapping_sub(clock_offset_ns());
        raw.frozen_ns = frozen_ns.min(host::now().0.cast_signed());
        raw.assigned_indexes = source.tables.assigned_indexes;
        raw.index.copy_from_slice(&source.tables.index);
        raw.seen.copy_from_slice(&source.tables.seen);
        raw.training[..PAIRS].copy_from_slice(&source.tables.training);
        raw.testing[..PAIRS].copy_from_slice(&source.tables.testing);
        self.set_id(slot, 0);
        // SAFETY: the slot is mapped, and no reference to it exists.
        unsafe { self.profiles.at(slot).write(raw) };
        self.set_id(slot, id);
    }

    /// Offers an empty slot to the kernel, which may take it for a new executable.
    pub fn offer(&self, slot: u32) -> libbpf_rs::Result<()> {
        self.free_slots.update(&[], slot.as_bytes(), MapFlags::ANY)
    }

    /// Makes the threads that run a file use the profile in `slot`. If the map is full, the file is
    /// only discovered again as a new one.
    pub fn assign(&self, (key, stamp): ContentId, slot: u32) {
        let content = content_id { key, stamp };
        let _ = self.slots_by_content.update(content.as_bytes(), slot.as_bytes(), MapFlags::ANY);
    }

    /// Makes the kernel treat a file as new the next time that it is run.
    pub fn unassign(&self, (key, stamp): ContentId) {
        let _ = self.slots_by_content.delete(content_id { key, stamp }.as_bytes());
    }
}

/// Returns the wall clock minus the boot clock. A [`Profile`] has its time by the former, and the kernel
/// by the latter.
fn clock_offset_ns() -> i64 {
    host::clock_ns(ClockId::CLOCK_REALTIME).wrapping_sub(host::now().0).cast_signed()
}
