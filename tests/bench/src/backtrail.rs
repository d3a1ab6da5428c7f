//! Runs a job under `backtrail record`, through the public command line only.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::child;
use crate::sample::{Recording, Sample};
use crate::timer::{self, Job};

pub fn run(binary: &Path, flags: &[&str], job: &Job, scratch: &Path) -> Result<Sample> {
    let log = scratch.join("run.btl");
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
    let recording = Recording { agent_cpu_ns: timing.parent_cpu_ns, ..recording };
    Ok(Sample { timing, recording: Some(recording), served: None })
}
