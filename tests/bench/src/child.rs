//! Runs child processes with timeouts, and makes sure that they do not outlive the benchmark.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::interrupt::{self, POLL_INTERVAL};

const RUN_TIMEOUT: Duration = Duration::from_secs(600);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// How many of the last lines of a failed command's standard error are shown.
const ERROR_LINES: usize = 10;

/// A child in a process group of its own, which is stopped on drop. Ctrl-C does not reach the
/// group, so the benchmark decides the order in which things stop.
pub struct ProcessGroup(Child);

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.process_group(0).stdin(Stdio::null()).spawn();
        let child =
            child.with_context(|| format!("cannot run {}", command.get_program().display()));
        Ok(Self(child?))
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }

    /// Returns the child's exit status, or `None` while it runs.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.0.try_wait()?)
    }

    fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            // Once the leader is reaped, its id may come to name someone else's group.
            if !self.is_running() {
                return;
            }
            let _ = killpg(self.pid(), signal);
            let start = Instant::now();
            while self.is_running() && start.elapsed() < STOP_TIMEOUT {
                thread::sleep(POLL_INTERVAL);
            }
        }
    }
}

/// Runs a command to its end and returns its standard output. The command's standard error is shown
/// only if it fails.
pub fn output(command: &mut Command) -> Result<String> {
    watch(command, RUN_TIMEOUT, |_| {})
}

/// Runs a command as [`output`] does, and calls `on_poll` with its pid at each poll while it runs.
pub fn watch(
    command: &mut Command,
    timeout: Duration,
    mut on_poll: impl FnMut(Pid),
) -> Result<String> {
    // Files, because a pipe that nobody reads during the run would fill and stall the workload.
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    command.stdout(stdout.try_clone()?);
    command.stderr(stderr.try_clone()?);

    let mut group = ProcessGroup::spawn(command)?;
    let mut status = None;
    interrupt::wait_for("the command to end", timeout, || {
        on_poll(group.pid());
        status = group.exit_status()?;
        Ok(status.is_some())
    })?;

    if let Some(status) = status.filter(|status| !status.success()) {
        let errors = read_from_start(stderr)?;
        let lines: Vec<_> = errors.lines().collect();
        let last_lines = lines[lines.len().saturating_sub(ERROR_LINES)..].join("\n");
        let program = command.get_program().display();
        bail!("{program} failed ({status})\n{last_lines}");
    }
    read_from_start(stdout)
}

/// Runs a command for at most `timeout`, and returns whether it ended in that time. A command that
/// fails is an error.
pub fn ends_within(command: &mut Command, timeout: Duration) -> Result<bool> {
    let mut group = ProcessGroup::spawn(command)?;
    let start = Instant::now();
    let mut status = None;
    interrupt::wait_for("the command to end", Duration::MAX, || {
        status = group.exit_status()?;
        Ok(status.is_some() || start.elapsed() > timeout)
    })?;
    ensure!(status.is_none_or(|status| status.success()), "{command:?} failed");
    Ok(status.is_some())
}

fn read_from_start(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
