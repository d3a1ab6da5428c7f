//! Gives up what the agent does not need. Capabilities belong to a thread, and pass to those that it starts.

use std::io;

use anyhow::Context;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

/// To flush the kernel's buffers and take snapshots, and to hash the programs of other users.
pub const RECORDING: CapabilitySet = CapabilitySet::BPF
    .union(CapabilitySet::PERFMON)
    .union(READING)
    .union(CapabilitySet::SYS_PTRACE);
/// To wake the flooders that the kernel has paused.
pub const THROTTLING: CapabilitySet = RECORDING.union(CapabilitySet::KILL);
pub const READING: CapabilitySet = CapabilitySet::DAC_READ_SEARCH;
pub const NONE: CapabilitySet = CapabilitySet::empty();

pub fn keep_only(needed: CapabilitySet) -> anyhow::Result<()> {
    set(needed).context("cannot drop privileges; a system call filter must allow capset")
}

fn set(mut needed: CapabilitySet) -> io::Result<()> {
    let held = thread::capabilities(None)?.permitted;
    // Some containers are given only this, which stands for the first two.
    if needed.contains(RECORDING) && !held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON) {
        needed |= CapabilitySet::SYS_ADMIN;
    }
    thread::set_no_new_privs(true)?;
    thread::clear_ambient_capability_set()?;
    let (kept, inheritable) = (held & needed, NONE);
    Ok(thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable },
    )?)
}
