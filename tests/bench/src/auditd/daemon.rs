//! Runs a private auditd, whose configuration and log are in a scratch directory.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};
use nix::time::clock_getcpuclockid;

use super::control::{self, Status};
use super::log;
use crate::child::ProcessGroup;
use crate::interrupt::wait_for;

const START_TIMEOUT: Duration = Duration::from_secs(10);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(60);
const END_MARKER: &str = "backtrail-bench-end";

/// The daemon's configuration, with stock flushing and priority. The raw format is auditd's
/// smallest and fastest, and the log must not rotate, since it is measured.
const SETTINGS: &str = "\
log_format = RAW
flush = INCREMENTAL_ASYNC
freq = 50
priority_boost = 4
max_log_file_action = IGNORE
space_left = 75
space_left_action = IGNORE
admin_space_left = 50
admin_space_left_action = SUSPEND
disk_full_action = SUSPEND
disk_error_action = SUSPEND
";

/// A running auditd, which is stopped on drop.
pub struct Daemon {
    process: ProcessGroup,
    log: PathBuf,
}

impl Daemon {
    /// Creates `dir`, and returns once the kernel sends its events to the new daemon.
    pub fn start(dir: &Path) -> Result<Self> {
        let log = dir.join("audit.log");
        let plugins = dir.join("plugins");
        DirBuilder::new().mode(0o700).create(dir)?;
        fs::create_dir(&plugins)?;
        // Whatever the umask, auditd refuses a configuration that others may write.
        let mut config = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(dir.join("auditd.conf"))?;
        writeln!(config, "log_file = {}", log.display())?;
        writeln!(config, "plugin_dir = {}", plugins.display())?;
        config.write_all(SETTINGS.as_bytes())?;

        let mut process = ProcessGroup::spawn(
            Command::new("auditd")
                .args(["-n", "-s", "nochange", "-c"])
                .arg(dir)
                .stdout(Stdio::null()),
        )?;
        let pid = u64::try_from(process.pid().as_raw())?;
        wait_for("auditd to start", START_TIMEOUT, || {
            if let Some(status) = process.exit_status()? {
                bail!("auditd stopped at once ({status}); it gives its reason to syslog");
            }
            Ok(Status::read()?.pid == pid)
        })?;
        Ok(Self { process, log })
    }

    pub fn log(&self) -> &Path {
        &self.log
    }

    /// Returns the CPU time of all the daemon's threads. The kernel's kauditd thread is not
    /// included.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(self.process.pid())?.now()?.into())
    }

    /// Waits until every event so far is in the log. An empty backlog would not prove that: events
    /// also queue in the daemon's socket.
    pub fn drain(&self) -> Result<()> {
        control::send_message(END_MARKER)?;
        wait_for("auditd to write its backlog", DRAIN_TIMEOUT, || {
            log::tail_contains(&self.log, END_MARKER)
        })
    }
}
