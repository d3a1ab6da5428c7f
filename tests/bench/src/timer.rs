//! Times a workload from inside the recording, so that a recorder's start and stop do not count.
//!
//! The benchmark runs its own binary again as the timer. The timer starts as root and enters the
//! work directory before it becomes the test user, who therefore needs no access to this binary.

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

const QUIET_PERIOD: Duration = Duration::from_millis(30);
/// The timer's parent counts as idle once it uses less CPU time than this in one `QUIET_PERIOD`.
const QUIET_CPU_SECONDS: f64 = 0.001;

/// A command to time, with the user and the directory that it runs as and in.
#[derive(clap::Args)]
pub struct Job {
    pub uid: u32,
    pub dir: PathBuf,
    pub max_exit_code: i32,
    #[arg(last = true, required = true)]
    pub argv: Vec<String>,
}

impl Job {
    /// Returns the command line of a timer for this job.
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

/// Acts as the timer: runs the job and prints its [`Timing`].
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

    let parent_cpu_before = parent_cpu_once_quiet()?;
    let start = Instant::now();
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
        parent_cpu_ns: ((parent_cpu_once_quiet()? - parent_cpu_before) * 1e9) as u64,
    };
    println!("{}", serde_json::to_string(&timing)?);
    Ok(())
}

/// Waits until the parent is idle, and returns its CPU seconds so far. A recorder hashes each
/// program that is run. Waiting before the workload leaves out the hashing of the timer, and
/// waiting after it includes that of the workload's programs.
fn parent_cpu_once_quiet() -> Result<f64> {
    let mut previous = host::cpu_seconds(getppid())?;
    loop {
        thread::sleep(QUIET_PERIOD);
        let current = host::cpu_seconds(getppid())?;
        if current - previous < QUIET_CPU_SECONDS {
            return Ok(current);
        }
        previous = current;
    }
}

fn become_user(uid: u32) -> nix::Result<()> {
    setgroups(&[])?;
    setgid(Gid::from_raw(uid))?;
    setuid(Uid::from_raw(uid))
}
