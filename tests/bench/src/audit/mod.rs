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
use crate::sample::{Recording, Sample};
use crate::timer::Job;

/// The limit in auditd's stock rules. A far larger one would hide its cost, by letting a workload
/// end with its events still queued.
const BACKLOG_LIMIT: u64 = 8192;
/// In jiffies, and the most that a kernel with HZ=100 accepts. A process waits this long for room
/// in the backlog before its event is lost.
const BACKLOG_WAIT_TIME: u64 = 60_000;

pub enum Access {
    /// Auditing is off until this is dropped.
    Held { _disabled: Option<Change> },
    /// Someone else audits this host, as the text says.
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
        matches!(self, Self::Held { .. }).then(|| Change::rule(&rule::exempt(uid))).transpose()
    }
}

/// Turns auditing off, if it is on and nobody uses it. journald often leaves it so.
pub fn claim() -> Result<Access> {
    let Ok(status) = Status::read() else {
        return Ok(Access::Absent);
    };
    if let Some(why) = other_user(&status)? {
        return Ok(Access::InUse(why));
    }
    let _disabled =
        (status.enabled != 0).then(|| Change::setting("-e", status.enabled, 0)).transpose()?;
    Ok(Access::Held { _disabled })
}

fn other_user(status: &Status) -> Result<Option<String>> {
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

pub fn run(job: &Job, scratch: &Path) -> Result<Sample> {
    let before = Status::read()?;
    if let Some(why) = other_user(&before)? {
        bail!(why);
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
    let recording = Recording {
        syscalls: events,
        records: events,
        lost: Status::read()?.lost.saturating_sub(before.lost),
        bytes: daemon.log().metadata()?.len(),
        agent_cpu_ns: agent_cpu.as_nanos().try_into()?,
        ..Recording::default()
    };
    Ok(Sample { timing, recording: Some(recording), served: None })
}
