//! Runs every workload in every mode, round after round.
//!
//! Noise only adds time and comes in spells. So the modes of a workload run back to back, their
//! order rotates, and a workload's rounds are spread over the whole benchmark.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, DirBuilder, File, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::syncfs;
use tempfile::TempDir;

use crate::audit::{self, Access};
use crate::sample::{Mode, Sample, Samples};
use crate::schedule::Schedule;
use crate::timer::Job;
use crate::workload::{PROBE, Workload};
use crate::{backtrail, child, floor, host, interrupt};

pub struct Bench {
    modes: Vec<Mode>,
    backtrail: PathBuf,
    uid: u32,
    /// Has the key that recordings are sealed to.
    keys: TempDir,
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
            keys: tempfile::tempdir()?,
            notes: Vec::new(),
            audit: audit::claim()?,
        };

        if bench.modes.contains(&Mode::Backtrail) {
            let key = bench.keys.path().join("key");
            child::output(Command::new(backtrail).args(["keygen", "-o"]).arg(key))?;
        }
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

    /// Leaves out, with a note, each workload whose flags the binary refuses.
    pub fn recordable<'a>(&mut self, workloads: Vec<&'a Workload>) -> Result<Vec<&'a Workload>> {
        let mut kept = Vec::new();
        for workload in workloads {
            if !workload.record_flags.is_empty() && self.modes.contains(&Mode::Backtrail) {
                let probe = Workload { record_flags: workload.record_flags, ..PROBE };
                if let Err(error) = self.run_once(&probe, Mode::Backtrail) {
                    interrupt::check()?;
                    let why = format!("{error:#}").lines().take(2).collect::<Vec<_>>().join(": ");
                    self.note(format!("{} was not measured: {why}", workload.name));
                    continue;
                }
            }
            kept.push(workload);
        }
        ensure!(!kept.is_empty(), "no workload is left to measure");
        Ok(kept)
    }

    pub fn run(&mut self, workloads: &[&Workload], schedule: Schedule) -> Result<Vec<Samples>> {
        eprintln!("warming the page cache");
        let mut all = Vec::new();
        for workload in workloads {
            self.run_once(workload, Mode::Bare).context(workload.name)?;
            all.push(Samples { workload: workload.name, by_mode: BTreeMap::new() });
        }
        let original = |variant: &Workload| {
            workloads.iter().position(|other| Some(other.name) == variant.variant_of)
        };

        for round in 0..schedule.rounds {
            for (workload, samples) in workloads.iter().zip(&mut all) {
                let mut modes = schedule.order(&self.modes, round);
                modes.retain(|&mode| mode == Mode::Backtrail || original(workload).is_none());
                let times = self.run_modes(workload, &modes, samples)?;
                eprintln!("round {}/{} {:<11}{times}", round + 1, schedule.rounds, workload.name);
            }
        }

        for (index, variant) in workloads.iter().enumerate() {
            if let Some(original) = original(variant) {
                let mut shared = all[original].by_mode.clone();
                shared.remove(&Mode::Backtrail);
                all[index].by_mode.append(&mut shared);
                let (name, original) = (variant.name, workloads[original].name);
                self.notes.push(format!("{name} shares all runs but Backtrail's with {original}"));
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

    /// Adds a sample of each mode, and returns their times as text.
    fn run_modes(&self, workload: &Workload, modes: &[Mode], into: &mut Samples) -> Result<String> {
        let mut times = String::new();
        for &mode in modes {
            let sample = self
                .run_once(workload, mode)
                .with_context(|| format!("{} ({mode})", workload.name))?;
            times += &match sample.served {
                Some(_) => format!("  {mode} {:.1} us/req", sample.seconds() * 1e6),
                None => format!("  {mode} {:.3} s", sample.seconds()),
            };
            into.by_mode.entry(mode).or_default().push(sample);
        }
        Ok(times)
    }

    /// Runs one workload in each of some modes with its flags, round after round.
    pub fn interleave<const N: usize>(
        &self,
        workload: &Workload,
        kinds: [(Mode, &[&str]); N],
        rounds: usize,
    ) -> Result<[Vec<Sample>; N]> {
        eprintln!("{rounds} rounds of {}", workload.name);
        let mut samples = [const { Vec::new() }; N];
        for index in (0..rounds).flat_map(|round| (0..N).map(move |turn| (round + turn) % N)) {
            samples[index].push(
                self.run_with(workload, kinds[index].0, kinds[index].1).context(workload.name)?,
            );
        }
        Ok(samples)
    }

    pub fn seal_flag(&self) -> String {
        format!("--seal-to={}", self.keys.path().join("key.pub").display())
    }

    fn run_once(&self, workload: &Workload, mode: Mode) -> Result<Sample> {
        self.run_with(workload, mode, &[workload.record_flags, &[&self.seal_flag()]].concat())
    }

    fn run_with(&self, workload: &Workload, mode: Mode, flags: &[&str]) -> Result<Sample> {
        interrupt::check()?;
        let scratch = scratch_dir(&env::temp_dir())?;
        let memory = workload.in_memory.then(|| scratch_dir(Path::new("/dev/shm"))).transpose()?;
        let job = Job {
            uid: self.uid,
            dir: memory.as_ref().unwrap_or(&scratch).path().join("work"),
            max_exit_code: workload.max_exit_code,
            argv: workload.argv.iter().map(|&arg| arg.to_owned()).collect(),
        };
        DirBuilder::new().mode(0o700).create(&job.dir)?;
        (workload.prepare)(&job.dir)?;
        give_to(&job.dir, self.uid)?;
        // Otherwise this run would pay for writing back what the last one left.
        syncfs(File::open(scratch.path())?)?;

        let _exempt = match mode {
            Mode::Auditd => None,
            _ => self.audit.exempt(self.uid)?,
        };
        let sample = match mode {
            Mode::Bare => Sample { timing: job.time()?, recording: None, served: None },
            Mode::Floor => floor::run(&job)?,
            Mode::Auditd => audit::run(&job, scratch.path())?,
            Mode::Backtrail => backtrail::run(&self.backtrail, flags, &job, scratch.path())?,
        };
        let served = workload.served.map(|read| read(&job.dir)).transpose()?;
        Ok(Sample { served, ..sample })
    }
}

/// Others may pass through it, because nginx, sqlite3 and vim open their files by absolute paths.
fn scratch_dir(parent: &Path) -> Result<TempDir> {
    let dir = tempfile::Builder::new()
        .prefix("backtrail-bench-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)?;
    // Set afterwards, so that the umask has no say.
    fs::set_permissions(&dir, Permissions::from_mode(0o711))?;
    Ok(dir)
}

fn give_to(path: &Path, uid: u32) -> Result<()> {
    if path.symlink_metadata()?.is_dir() {
        for entry in fs::read_dir(path)? {
            give_to(&entry?.path(), uid)?;
        }
    }
    Ok(lchown(path, Some(uid), Some(uid))?)
}
