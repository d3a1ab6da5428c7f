//! Runs the `backtrail` binary that is being measured, through its public command line only.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::child;
use crate::sample::{RecordingStats, Sample};
use crate::timer::{self, Job};

/// Returns the path of a store's optional configuration file, which lies beside its data directory.
pub fn config_path(data_dir: &Path) -> PathBuf {
    data_dir.with_extension("toml")
}

/// Returns a command that runs `subcommand` on the store in `data_dir`, and prints JSON.
pub fn command(binary: &Path, data_dir: &Path, subcommand: &str) -> Command {
    let mut command = Command::new(binary);
    if config_path(data_dir).exists() {
        command.arg("--config").arg(config_path(data_dir));
    }
    command.arg("--data").arg(data_dir).args(["--format", "json", subcommand]);
    command
}

/// Times a job under `backtrail record`, and reads the statistics of its log.
pub fn record(binary: &Path, flags: &[&str], job: &Job, scratch_dir: &Path) -> Result<Sample> {
    let log = scratch_dir.join("run.btl");
    // The last round's log goes before the timing starts. Any release can then write a new one.
    if log.exists() {
        std::fs::remove_file(&log)?;
    }
    let timing = timer::measure(
        Command::new(binary)
            .args(["record", "-o"])
            .arg(&log)
            .args(flags)
            .arg("--")
            .args(job.timer_argv()?)
            // The timer must start as root, whoever called sudo.
            .env_remove("SUDO_UID")
            .env_remove("SUDO_GID")
            .env_remove("SUDO_USER"),
    )?;
    let stats =
        child::output(Command::new(binary).arg("stats").arg(&log).args(["--format", "json"]))?;
    let recording = serde_json::from_str(&stats).context("cannot parse `backtrail stats`")?;
    let recording = RecordingStats { agent_cpu_ns: timing.parent_cpu_ns, ..recording };
    Ok(Sample { timing, recording: Some(recording), throughput: None })
}
