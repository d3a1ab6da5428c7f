//! Reads facts about the machine that runs the benchmark, and about its processes.

use std::collections::HashSet;
use std::fmt;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::thread;

use anyhow::{Context, Result};
use nix::unistd::{Pid, Uid, User};
use serde::Serialize;

/// The uids that workloads may run as: above ordinary accounts, and below systemd's dynamic users.
const TEST_UIDS: Range<u32> = 61_000..61_184;

/// The description of the machine with which a report begins.
#[derive(Serialize)]
pub struct Host {
    pub kernel: String,
    pub cpu: String,
    pub cores: usize,
}

impl Host {
    pub fn detect() -> Result<Self> {
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
        let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
        Ok(Self {
            kernel: kernel.trim().to_owned(),
            cpu: cpu_model(&cpuinfo).unwrap_or("unknown CPU").to_owned(),
            cores: thread::available_parallelism()?.get(),
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Linux {}, {}, {} cores", self.kernel, self.cpu, self.cores)
    }
}

fn cpu_model(cpuinfo: &str) -> Option<&str> {
    cpuinfo
        .lines()
        .filter_map(|line| line.split_once(':'))
        .find_map(|(key, value)| (key.trim() == "model name").then(|| value.trim()))
}

/// Returns the CPU time that a running process has used so far.
pub fn cpu_seconds(pid: Pid) -> Result<f64> {
    let clock = nix::time::ClockId::pid_cpu_clock_id(pid)?;
    Ok(std::time::Duration::from(clock.now()?).as_secs_f64())
}

/// Returns the most memory that a process has had resident, in bytes, or `None` once it has ended.
pub fn peak_rss(pid: Pid) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(value.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
}

/// Returns a uid with no account and no process, so that an audit rule for it sees only the
/// workload.
pub fn unused_uid() -> Result<u32> {
    let running: HashSet<u32> = fs::read_dir("/proc")?
        .filter_map(|entry| Some(entry.ok()?.metadata().ok()?.uid()))
        .collect();
    let has_no_account = |uid| matches!(User::from_uid(Uid::from_raw(uid)), Ok(None));
    TEST_UIDS
        .into_iter()
        .find(|&uid| !running.contains(&uid) && has_no_account(uid))
        .with_context(|| format!("every uid in {TEST_UIDS:?} is in use"))
}
