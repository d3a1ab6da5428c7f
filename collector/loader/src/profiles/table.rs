//! The kernel's table of profiles.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use backtrail_event::{BootNs, Key};
use backtrail_profile::{CALL_INDEXES, ContentId, Executable, Profile, State, Tables};
use libbpf_rs::{MapCore, MapFlags, MapHandle};
use nix::time::ClockId;

use crate::host;
use crate::mapped_array::MappedArray;
use crate::skeleton::types::profile;

pub struct ProfileTable {
    pub profiles: MappedArray<profile>,
    pub slots: MapHandle,
    pub free: MapHandle,
}

/// Who has taken an empty slot, for what, and when.
pub struct Claim {
    pub content: ContentId,
    pub process: Key,
    pub time: BootNs,
    pub is_shared: bool,
}

fn key_of((key, stamp): ContentId) -> Vec<u8> {
    [key, stamp].map(u64::to_ne_bytes).concat()
}

/// The wall clock less the boot clock.
fn clock_offset_ns() -> i64 {
    host::clock_ns(ClockId::CLOCK_REALTIME).wrapping_sub(host::now().0).cast_signed()
}

/// Reads a field that the kernel may be writing.
macro_rules! field {
    ($table:expr, $slot:expr, $name:ident) => {{
        let profile = $table.profiles.at($slot);
        // SAFETY: it is mapped, and any bytes are a profile.
        unsafe { (&raw const (*profile).$name).read_volatile() }
    }};
}

impl ProfileTable {
    pub fn numbers(&self) -> Range<u32> {
        0..self.profiles.len
    }

    pub fn id(&self, slot: u32) -> u32 {
        field!(self, slot, id)
    }

    /// Threads leave a profile alone while its id is not the one that they know.
    pub fn set_id(&self, slot: u32, id: u32) {
        // SAFETY: as above, and the kernel only reads this.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.profiles.at(slot)).id) }.store(id, SeqCst);
    }

    pub fn calls(&self, slot: u32) -> u64 {
        field!(self, slot, calls)
    }

    pub fn has_relapsed(&self, slot: u32) -> bool {
        field!(self, slot, has_relapsed) != 0
    }

    pub fn state(&self, slot: u32) -> State {
        *[State::Training, State::Frozen]
            .get(field!(self, slot, state) as usize)
            .unwrap_or(&State::Normal)
    }

    pub fn claim(&self, slot: u32) -> Option<Claim> {
        let time = Some(BootNs(field!(self, slot, first_ns))).filter(|time| time.0 != 0)?;
        let (content, process) =
            (field!(self, slot, content), Key(field!(self, slot, first_process)));
        Some(Claim {
            content: (content.key, content.stamp),
            process,
            time,
            is_shared: field!(self, slot, is_shared) != 0,
        })
    }

    pub fn read(&self, slot: u32, about: Executable) -> Profile {
        // SAFETY: as above. What changes meanwhile is only a count or a pair more.
        let found = unsafe { self.profiles.at(slot).read() };
        let [train, test] = [&found.train[..], &found.test[..]]
            .map(|pairs| pairs[..CALL_INDEXES * CALL_INDEXES].to_vec());
        Profile {
            executable: about,
            state: self.state(slot),
            calls: found.calls,
            trained_calls: found.trained_calls,
            calls_since_new_pair: found.settled_calls,
            frozen_ns: found.frozen_ns.wrapping_add(clock_offset_ns()).cast_unsigned(),
            anomalies: found.anomalies,
            has_relapsed: found.has_relapsed != 0,
            tables: Tables {
                assigned_indexes: found.indexes,
                index: found.index.into(),
                seen: found.seen.into(),
                training: train,
                testing: test,
            },
        }
    }

    /// Calls that come meanwhile go unseen.
    pub fn write(&self, slot: u32, id: u32, new: &Profile) {
        let Profile {
            calls,
            trained_calls,
            calls_since_new_pair: settled_calls,
            anomalies,
            ref tables,
            ..
        } = *new;
        let mut own =
            profile { calls, trained_calls, settled_calls, anomalies, ..profile::default() };
        (own.state, own.has_relapsed, own.indexes) =
            (new.state as u32, new.has_relapsed.into(), tables.assigned_indexes);
        // A clock that has been set back must not add to the wait.
        own.frozen_ns = new
            .frozen_ns
            .cast_signed()
            .wrapping_sub(clock_offset_ns())
            .min(host::now().0.cast_signed());
        own.index.copy_from_slice(&tables.index);
        own.seen.copy_from_slice(&tables.seen);
        own.train[..CALL_INDEXES * CALL_INDEXES].copy_from_slice(&tables.training);
        own.test[..CALL_INDEXES * CALL_INDEXES].copy_from_slice(&tables.testing);
        self.set_id(slot, 0);
        // SAFETY: as above.
        unsafe { self.profiles.at(slot).write(own) };
        self.set_id(slot, id);
    }

    /// The kernel may take it for a new content.
    pub fn offer(&self, slot: u32) -> libbpf_rs::Result<()> {
        self.free.update(&[], &slot.to_ne_bytes(), MapFlags::ANY)
    }

    /// Without room for it, the content is found out again as a new one is.
    pub fn point(&self, content: ContentId, slot: Option<u32>) {
        let _ = match slot {
            Some(slot) => self.slots.update(&key_of(content), &slot.to_ne_bytes(), MapFlags::ANY),
            None => self.slots.delete(&key_of(content)),
        };
    }
}
