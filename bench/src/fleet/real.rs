//! The memory of a real agent, which records a busy cgroup.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use super::agents::Link;
use crate::child::{self, Group};
use crate::interrupt;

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
    let mounts = fs::read_to_string("/proc/mounts")?;
    let root = mounts
        .lines()
        .find_map(|line| line.split(' ').nth(1).filter(|_| line.contains(" cgroup2 ")));
    let cgroup = Path::new(root.context("cgroup2 is not mounted")?)
        .join(format!("backtrail-bench-{}", std::process::id()));
    fs::create_dir(&cgroup)?;
    let measured = record(binary, link, folder, &cgroup);
    let _ = fs::remove_dir(cgroup);
    measured
}

fn record(binary: &Path, link: &Link, folder: &Path, cgroup: &Path) -> Result<Memory> {
    let (mut command, log) = (Command::new(binary), folder.join("agent.log"));
    command.args(["--server", &link.url, "--host", "real"]).env("BACKTRAIL_TOKEN", &link.token);
    command
        .arg("--ca-file")
        .arg(&link.certificate)
        .arg("--state")
        .arg(folder.join("agent"))
        .arg("--cgroup")
        .arg(cgroup);
    let agent = Group::spawn(command.stderr(fs::File::create(&log)?))?;
    interrupt::wait_for("the agent to record", Duration::from_secs(60), || {
        Ok(fs::read_to_string(&log)?.contains("recording"))
    })?;
    let (mut work, mut peak) = (Command::new("sh"), Memory::default());
    work.args(["-c", &format!("echo $$ > \"$0\"; {WORK}")]).arg(cgroup.join("cgroup.procs"));
    child::watch(&mut work, Duration::from_secs(120), |_| {
        let now = beside_ring(
            &fs::read_to_string(format!("/proc/{}/smaps", agent.pid())).unwrap_or_default(),
        );
        peak = std::cmp::max_by_key(now, std::mem::take(&mut peak), |memory| memory.bytes);
    })?;
    Ok(peak)
}
