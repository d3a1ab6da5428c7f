//! Measures the memory of a real agent while it records a busy cgroup.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::child;
use crate::deployment::{Agent, ServerAccess};

const WORK_SCRIPT: &str = "for n in 1 2 3; do tar cf /dev/stdout /usr/include | cat >/dev/null; for m in $(seq 1000); do /bin/echo; done; done";

/// The resident memory of an agent.
#[derive(Default, Serialize)]
pub struct Memory {
    pub bytes: u64,
    /// The part of `bytes` that no file backs.
    pub anonymous_bytes: u64,
}

/// Sums the resident memory in the text of `/proc/PID/smaps`, leaving out BPF maps. Those are the
/// ring buffer, which is mapped twice, and the programs' variables, which are tiny.
fn resident_without_bpf_maps(smaps: &str) -> Memory {
    let mut memory = Memory::default();
    let mut is_bpf_map = false;
    for line in smaps.lines() {
        let mut words = line.split_whitespace();
        match (words.next(), words.next().and_then(|kib| kib.parse::<u64>().ok())) {
            (Some("Rss:"), Some(kib)) if !is_bpf_map => memory.bytes += kib << 10,
            (Some("Anonymous:"), Some(kib)) => memory.anonymous_bytes += kib << 10,
            (Some(first), _) if !first.ends_with(':') => is_bpf_map = line.ends_with("bpf-map"),
            _ => {}
        }
    }
    memory
}

/// Returns the most memory that the agent had resident while it recorded.
pub fn measure(binary: &Path, access: &ServerAccess, dir: &Path) -> Result<Memory> {
    let agent = Agent::start(binary, access, dir)?;
    let mut peak = Memory::default();
    child::watch(&mut agent.shell(WORK_SCRIPT), Duration::from_secs(120), |_| {
        let smaps = fs::read_to_string(format!("/proc/{}/smaps", agent.process.pid()));
        let current = resident_without_bpf_maps(&smaps.unwrap_or_default());
        if current.bytes > peak.bytes {
            peak = current;
        }
    })?;
    Ok(peak)
}
