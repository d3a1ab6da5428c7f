//! Runs every workload in every mode, round after round.
//!
//! Noise only adds time and comes in spells. So the modes of a workload run back to back, their
//! order rotates, and a workload's rounds are spread over the whole benchmark.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::unistd::syncfs;
use tempfile::TempDir;

use crate::audit::{self, Access};
use crate::sample::{Mode, Sample, Samples};
use crate::timer::Job;
use crate::workload::Workload;
use crate::{backtrail, floor, host, interrupt};

/// Finds out in a moment whether a mode works at all.
const PROBE: Workload = Workload {
    name: "probe",
    prepare: |_| Ok(()),
    argv: &["true"],
    max_exit_code: 0,
    in_memory: false,
};

pub struct Bench {
    modes: Vec<Mode>,
    backtrail: PathBuf,
    uid: u32,
    notes: Vec<String>,
    /// Keeps auditing off between auditd's runs.
    audit: Access,
}

impl Bench {
    /// Tries each mode. Only auditd may fail, and is then left out with a note.
    pub fn prepare(modes: &[Mode], backtrail: &Path) -> Result<Self> {
        let mut modes = [&[Mode::Bare], modes].concat();
        modes.sort();
        modes.dedup();
        let mut bench = Self {
            modes,
            backtrail: backtrail.to_owned(),
            uid: host::unused_uid()?,
            notes: Vec::new(),
            audit: audit::claim()?,
        };

        if let Access::InUse(why) = &bench.audit {
            if bench.modes.contains(&Mode::Auditd) {
                bail!(
                    "{why}, and the benchmark will not disturb another audit setup; \
                     stop it, or pass --modes floor,backtrail"
                );
            }
            bench.note(format!("{why}: every figure includes its cost"));
        }
        for mode in bench.modes.clone() {
            let probe = bench.run_once(&PROBE, mode);
            interrupt::check()?;
            match probe {
                Ok(_) => {}
                Err(error) if mode == Mode::Auditd => {
                    bench.modes.retain(|&other| other != mode);
                    bench.note(format!("auditd was not measured: {error:#}"));
                }
                Err(error) => return Err(error.context(format!("cannot measure {mode}"))),
            }
        }
        Ok(bench)
    }

    pub fn run(&self, workloads: &[&Workload], rounds: usize) -> Result<Vec<Samples>> {
        eprintln!("warming the page cache");
        let mut all = Vec::new();
        for workload in workloads {
            self.run_once(workload, Mode::Bare).context(workload.name)?;
            all.push(Samples { workload: workload.name, by_mode: BTreeMap::new() });
        }

        for round in 0..rounds {
            for (workload, samples) in workloads.iter().zip(&mut all) {
                let mut progress = format!("round {}/{rounds} {:<9}", round + 1, workload.name);
                for mode in rotated(&self.modes, round) {
                    let sample = self
                        .run_once(workload, mode)
                        .with_context(|| format!("{} ({mode})", workload.name))?;
                    let seconds = sample.timing.wall_ns as f64 / 1e9;
                    progress += &format!("  {mode} {seconds:.3} s");
                    samples.by_mode.entry(mode).or_default().push(sample);
                }
                eprintln!("{progress}");
            }
        }
        Ok(all)
    }

    /// Gives the audit system back, and returns what a reader of the figures should know.
    pub fn finish(self) -> Vec<String> {
        self.notes
    }

    fn note(&mut self, note: String) {
        eprintln!("warning: {note}");
        self.notes.push(note);
    }

    fn run_once(&self, workload: &Workload, mode: Mode) -> Result<Sample> {
        interrupt::check()?;
        let scratch = private_dir(&env::temp_dir())?;
        let memory = workload.in_memory.then(|| private_dir(Path::new("/dev/shm"))).transpose()?;
        let job = Job {
            uid: self.uid,
            dir: memory.as_ref().unwrap_or(&scratch).path().join("work"),
            max_exit_code: workload.max_exit_code,
            argv: workload.argv.iter().map(|&arg| arg.to_owned()).collect(),
        };
        fs::create_dir(&job.dir)?;
        (workload.prepare)(&job.dir)?;
        give_to(&job.dir, self.uid)?;
        // Otherwise this run would pay for writing back what the last one left.
        syncfs(File::open(scratch.path())?)?;

        let _exempt = match mode {
            Mode::Auditd => None,
            _ => self.audit.exempt(self.uid)?,
        };
        match mode {
            Mode::Bare => Ok(Sample { timing: job.time()?, recording: None }),
            Mode::Floor => floor::run(&job),
            Mode::Auditd => audit::run(&job, scratch.path()),
            Mode::Backtrail => backtrail::run(&self.backtrail, &job, scratch.path()),
        }
    }
}

fn private_dir(parent: &Path) -> Result<TempDir> {
    Ok(tempfile::Builder::new()
        .prefix("backtrail-bench-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)?)
}

fn give_to(path: &Path, uid: u32) -> Result<()> {
    if path.symlink_metadata()?.is_dir() {
        for entry in fs::read_dir(path)? {
            give_to(&entry?.path(), uid)?;
        }
    }
    Ok(lchown(path, Some(uid), Some(uid))?)
}

fn rotated(modes: &[Mode], round: usize) -> Vec<Mode> {
    let mut order = modes.to_vec();
    order.rotate_left(round % modes.len());
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mode_takes_every_place_in_turn() {
        let modes = [Mode::Bare, Mode::Floor, Mode::Backtrail];
        for place in 0..modes.len() {
            let mut seen: Vec<_> = (7..10).map(|round| rotated(&modes, round)[place]).collect();
            seen.sort();
            assert_eq!(seen, modes);
        }
    }
}
