//! Drops the capabilities that the agent does not need. Capabilities belong to a thread, and the
//! threads that it starts inherit them.

use std::io;

use anyhow::Context;
use rustix::thread::{self, CapabilitySet, CapabilitySets};

/// Recording needs to flush the kernel's buffers, take snapshots of running processes, and hash the
/// executables of other users.
pub const RECORDING: CapabilitySet = CapabilitySet::BPF
    .union(CapabilitySet::PERFMON)
    .union(READING)
    .union(CapabilitySet::SYS_PTRACE);
/// Throttling also needs to resume the flooding processes that the kernel has paused.
pub const THROTTLING: CapabilitySet = RECORDING.union(CapabilitySet::KILL);
/// Following an audit log needs only to read it.
pub const READING: CapabilitySet = CapabilitySet::DAC_READ_SEARCH;
pub const NONE: CapabilitySet = CapabilitySet::empty();

/// Drops all of the calling thread's capabilities except `needed`, for good.
pub fn keep_only(needed: CapabilitySet) -> anyhow::Result<()> {
    restrict_capabilities(needed)
        .context("cannot drop privileges; a system call filter must allow capset")
}

fn restrict_capabilities(mut needed: CapabilitySet) -> io::Result<()> {
    let held = thread::capabilities(None)?.permitted;
    // Some containers are given only CAP_SYS_ADMIN, which covers CAP_BPF and CAP_PERFMON.
    if needed.contains(RECORDING) && !held.contains(CapabilitySet::BPF | CapabilitySet::PERFMON) {
        needed |= CapabilitySet::SYS_ADMIN;
    }
    thread::set_no_new_privs(true)?;
    thread::clear_ambient_capability_set()?;
    let kept = held & needed;
    Ok(thread::set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: NONE },
    )?)
}
