//! The memory of a real agent, which records a busy cgroup.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::child;
use crate::site::{Agent, Link};

const WORK: &str = "for n in 1 2 3; do tar cf /dev/stdout /usr/include | cat >/dev/null; for m in $(seq 1000); do /bin/echo; done; done";

/// The most that was resident while it recorded.
#[derive(Default, Serialize)]
pub struct Memory {
    pub bytes: u64,
    /// Of those, the ones that no file backs.
    pub anonymous_bytes: u64,
}

/// The ring is mapped twice, and the programs' variables are tiny.
fn beside_ring(smaps: &str) -> Memory {
    let (mut memory, mut is_map) = (Memory::default(), false);
    for line in smaps.lines() {
        let mut words = line.split_whitespace();
        match (words.next(), words.next().and_then(|size| size.parse::<u64>().ok())) {
            (Some("Rss:"), Some(size)) if !is_map => memory.bytes += size << 10,
            (Some("Anonymous:"), Some(size)) => memory.anonymous_bytes += size << 10,
            (Some(first), _) if !first.ends_with(':') => is_map = line.ends_with("bpf-map"),
            _ => {}
        }
    }
    memory
}

pub fn measure(binary: &Path, link: &Link, folder: &Path) -> Result<Memory> {
    let (agent, mut peak) = (Agent::start(binary, link, folder)?, Memory::default());
    child::watch(&mut agent.shell(WORK), Duration::from_secs(120), |_| {
        let now = beside_ring(
            &fs::read_to_string(format!("/proc/{}/smaps", agent.process.pid())).unwrap_or_default(),
        );
        peak = std::cmp::max_by_key(now, std::mem::take(&mut peak), |memory| memory.bytes);
    })?;
    Ok(peak)
}
