//! Runs a job under a private auditd.
//!
//! The kernel has one audit system for the whole host. Each change to it is held by a guard that
//! undoes it on drop, and none is made while another daemon or any rule is there.

mod control;
mod daemon;
mod log;
mod rule;

use std::path::Path;

use anyhow::{Result, bail, ensure};

use self::control::{Change, Status};
use self::daemon::Daemon;
use crate::sample::{RecordingStats, Sample};
use crate::timer::Job;

/// The limit in auditd's stock rules. A far larger one would hide its cost, by letting a workload
/// end with its events still queued.
const BACKLOG_LIMIT: u64 = 8192;
/// How long a process waits for room in the backlog before its event is lost, in jiffies. This is
/// the most that a kernel with HZ=100 accepts.
const BACKLOG_WAIT_TIME: u64 = 60_000;

/// Whether the benchmark may use the host's audit system.
pub enum Access {
    /// The benchmark has the audit system to itself. Auditing is off until this is dropped.
    Held { _disabled: Option<Change> },
    /// Someone else audits this host. The text says how that shows.
    InUse(String),
    /// There is no auditctl, or the kernel does not answer it.
    Absent,
}

impl Access {
    /// Keeps the processes that `uid` starts out of the audit code until the guard is dropped.
    ///
    /// Turning auditing off is not enough. Once it has been on, and until reboot, the kernel sends
    /// every new process through the slow syscall path. That would slow the bare run, and so
    /// flatter every ratio.
    pub fn exempt(&self, uid: u32) -> Result<Option<Change>> {
        match self {
            Self::Held { .. } => Ok(Some(Change::rule(&rule::exempt(uid))?)),
            Self::InUse(_) | Self::Absent => Ok(None),
        }
    }
}

/// Turns auditing off, if it is on and nobody uses it. journald often leaves it in that state.
pub fn claim() -> Result<Access> {
    let Ok(status) = Status::read() else {
        return Ok(Access::Absent);
    };
    if let Some(reason) = in_use_reason(&status)? {
        return Ok(Access::InUse(reason));
    }
    let _disabled =
        if status.enabled == 0 { None } else { Some(Change::setting("-e", status.enabled, 0)?) };
    Ok(Access::Held { _disabled })
}

/// Returns the sign that someone else uses the audit system, if there is one.
fn in_use_reason(status: &Status) -> Result<Option<String>> {
    Ok(if status.pid != 0 {
        Some(format!("an audit daemon is running (pid {})", status.pid))
    } else if status.is_locked() {
        Some("the audit configuration is locked until reboot".to_owned())
    } else if control::has_rules()? {
        Some("audit rules are loaded (see auditctl -l)".to_owned())
    } else {
        None
    })
}

/// Times a job under a new auditd, and measures that daemon's log and CPU time.
pub fn run(job: &Job, scratch: &Path) -> Result<Sample> {
    let before = Status::read()?;
    if let Some(reason) = in_use_reason(&before)? {
        bail!(reason);
    }

    // Dropped in reverse: the daemon outlasts the rule, or events would spill into the kernel log.
    let _limit = Change::setting("-b", before.backlog_limit, BACKLOG_LIMIT)?;
    let _wait =
        Change::setting("--backlog_wait_time", before.backlog_wait_time, BACKLOG_WAIT_TIME)?;
    let daemon = Daemon::start(&scratch.join("audit"))?;
    let _enabled = Change::setting("-e", before.enabled, 1)?;
    let _rule = Change::rule(&rule::provenance(job.uid))?;

    let cpu_before = daemon.cpu_time()?;
    let timing = job.time()?;
    daemon.drain()?;
    let agent_cpu = daemon.cpu_time()? - cpu_before;

    let events = log::count_events(daemon.log())?;
    ensure!(events > 0, "the kernel audited none of the syscalls");
    let recording = RecordingStats {
        syscalls: events,
        records: events,
        lost: Status::read()?.lost.saturating_sub(before.lost),
        bytes: daemon.log().metadata()?.len(),
        agent_cpu_ns: agent_cpu.as_nanos().try_into()?,
        ..RecordingStats::default()
    };
    Ok(Sample { timing, recording: Some(recording), throughput: None })
}
