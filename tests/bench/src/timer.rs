//! Times a workload from inside the recording, so that a recorder's start and stop do not count.
//!
//! The benchmark runs its own binary again as the timer. The timer starts as root and enters the
//! work folder before it becomes the test user, who therefore needs no access to this binary.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::{Gid, Uid, getppid, setgid, setgroups, setuid};

use crate::sample::Timing;
use crate::{child, host};

pub const SUBCOMMAND: &str = "internal-time";

const QUIET_FOR: Duration = Duration::from_millis(30);
/// In that time.
const QUIET_CPU_SECONDS: f64 = 0.001;

#[derive(clap::Args)]
pub struct Job {
    pub uid: u32,
    pub dir: PathBuf,
    pub max_exit_code: i32,
    #[arg(last = true, required = true)]
    pub argv: Vec<String>,
}

impl Job {
    /// The command line of a timer for this job.
    pub fn timer_argv(&self) -> Result<Vec<OsString>> {
        let mut argv = vec![
            env::current_exe()?.into(),
            SUBCOMMAND.into(),
            self.uid.to_string().into(),
            self.dir.clone().into(),
            self.max_exit_code.to_string().into(),
            "--".into(),
        ];
        argv.extend(self.argv.iter().map(OsString::from));
        Ok(argv)
    }

    /// Runs the job under a timer, and under nothing else.
    pub fn time(&self) -> Result<Timing> {
        let argv = self.timer_argv()?;
        measure(Command::new(&argv[0]).args(&argv[1..]))
    }
}

/// Runs a command that is a timer, or that passes a timer's output through.
pub fn measure(command: &mut Command) -> Result<Timing> {
    let output = child::output(command)?;
    serde_json::from_str(&output).with_context(|| format!("expected a timing, got {output:?}"))
}

/// The timer itself: runs the job and prints its [`Timing`].
pub fn run(job: &Job) -> Result<()> {
    env::set_current_dir(&job.dir)?;
    // Here and not in the child: the kernel applies audit's task rules at the fork.
    become_user(job.uid).context("cannot become the test user")?;

    let program = &job.argv[0];
    let mut command = Command::new(program);
    command
        .args(&job.argv[1..])
        // The caller's locale and library path would change the syscalls that each exec makes.
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/usr/sbin:/bin")
        .stdin(Stdio::null())
        .stdout(Stdio::null());

    let (before, start) = (parent_cpu_once_quiet()?, Instant::now());
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    let wall = start.elapsed();
    ensure!(
        status.code().is_some_and(|code| code <= job.max_exit_code),
        "{program} failed ({status})"
    );

    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let cpu = usage.user_time() + usage.system_time();
    let timing = Timing {
        wall_ns: wall.as_nanos().try_into()?,
        cpu_ns: cpu.num_nanoseconds().try_into()?,
        parent_cpu_ns: ((parent_cpu_once_quiet()? - before) * 1e9) as u64,
    };
    println!("{}", serde_json::to_string(&timing)?);
    Ok(())
}

/// A recorder hashes each program that is run. The timer is no part of the workload, and the workload's programs are.
fn parent_cpu_once_quiet() -> Result<f64> {
    let mut last = host::cpu_seconds(getppid())?;
    loop {
        thread::sleep(QUIET_FOR);
        let before = std::mem::replace(&mut last, host::cpu_seconds(getppid())?);
        if last - before < QUIET_CPU_SECONDS {
            return Ok(last);
        }
    }
}

fn become_user(uid: u32) -> nix::Result<()> {
    setgroups(&[])?;
    setgid(Gid::from_raw(uid))?;
    setuid(Uid::from_raw(uid))
}
