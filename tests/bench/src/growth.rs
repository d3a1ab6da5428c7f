//! The `growth` benchmark: the time and memory of each main command on a usual amount of data, and
//! on ten times as much.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::libc;
use serde::Serialize;
use serde_json::json;

use crate::generate::graph::Discard;
use crate::generate::{self, Recipe};
use crate::host::Host;
use crate::interrupt;
use crate::sample::median;

/// How many times more data the second pass has than the first.
pub const FACTOR: u64 = 10;
/// How often each command runs whose work does not grow. Such commands leave the graph unchanged.
const ROUNDS: usize = 5;

struct Case {
    /// The arguments of `backtrail`, separated by spaces. `PRODUCT`, `REVISION` and `HUB` stand for
    /// names in the generated log.
    args: &'static str,
    /// Whether the command has more to do when there is more data.
    work_grows: bool,
}

/// The commands, in the order in which they run. Later ones use what earlier ones leave.
const CASES: [Case; 16] = [
    Case {
        args: "record --no-reduce --seal-to key.pub -o sealed.btl -- dd if=bytes of=copy bs=1 status=none",
        work_grows: true,
    },
    Case { args: "verify sealed.btl --key key", work_grows: true },
    Case { args: "stats log.btl", work_grows: true },
    Case { args: "dump log.btl", work_grows: true },
    Case { args: "import log.btl", work_grows: true },
    Case { args: "status", work_grows: false },
    Case { args: "back PRODUCT", work_grows: false },
    Case { args: "forward PRODUCT", work_grows: false },
    Case { args: "path HUB PRODUCT", work_grows: false },
    Case { args: "story PRODUCT", work_grows: false },
    Case { args: "show PRODUCT", work_grows: false },
    Case { args: "search arg:REVISION", work_grows: false },
    Case { args: "enrich alert.json", work_grows: false },
    Case { args: "backup backup", work_grows: true },
    Case { args: "prune --max-age 1s --drop-imports", work_grows: true },
    Case { args: "restore backup", work_grows: true },
];

#[derive(clap::Args)]
pub struct Options {
    /// Number of edges in the smaller log
    #[arg(long, value_name = "N", default_value_t = 2_000_000, value_parser = clap::value_parser!(u64).range(200_000..))]
    edges: u64,

    /// The binary to measure
    #[arg(long, value_name = "PATH", default_value = "backtrail")]
    backtrail: PathBuf,
}

#[derive(Clone, Copy, Serialize)]
pub struct Cost {
    pub seconds: f64,
    pub peak_mib: f64,
}

#[derive(Serialize)]
pub struct Growth {
    pub command: &'static str,
    pub work_grows: bool,
    /// The cost with the smaller log, and with the larger one.
    pub costs: [Cost; 2],
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub edges: u64,
    pub commands: Vec<Growth>,
}

/// Runs a command and returns its cost. The peak memory comes from `wait4`, because a child that
/// ends at once is gone before `/proc` can be read. That peak is at least this process's own size.
fn time(command: &mut Command) -> Result<Cost> {
    interrupt::check()?;
    let start = Instant::now();
    let pid = command.stdout(Stdio::null()).spawn()?.id().cast_signed();
    // SAFETY: a `rusage` is only integers, and the child is ours and is waited for only here.
    let (status, usage) = unsafe {
        let mut status = -1;
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::wait4(pid, &raw mut status, 0, &raw mut usage);
        (status, usage)
    };
    ensure!(status == 0, "{command:?} has failed");
    Ok(Cost { seconds: start.elapsed().as_secs_f64(), peak_mib: usage.ru_maxrss as f64 / 1024.0 })
}

/// Returns the cost of each of `CASES` on a log with this many edges.
fn measure(binary: &Path, edges: u64) -> Result<Vec<Cost>> {
    eprintln!("{edges} edges");
    let dir = tempfile::tempdir()?;
    let path = |name: &str| dir.path().join(name);
    let contents = generate::to_file(&Recipe::new(edges), &path("log.btl"), &mut Discard)?;
    let job = contents.jobs.get(contents.jobs.len() / 2).context("the log has no job")?;
    fs::write(path("alert.json"), json!({"title": "A build", "path": job.product}).to_string())?;
    fs::File::create(path("bytes"))?.set_len(edges / 10)?;
    let run = |args: &str| {
        let args = args.replace("PRODUCT", &job.product).replace("REVISION", &job.revision);
        let mut command = Command::new(binary);
        command.current_dir(dir.path()).env_remove("SUDO_UID").args(["--data", "store"]);
        time(command.args(args.replace("HUB", &contents.hub).split(' ')))
    };
    run("keygen -o key")?;
    let mut costs = Vec::new();
    for case in &CASES {
        let round_count = if case.work_grows { 1 } else { ROUNDS };
        let rounds = (0..round_count).map(|_| run(case.args)).collect::<Result<Vec<_>>>()?;
        costs.push(Cost {
            seconds: median(rounds.iter().map(|cost| cost.seconds)),
            peak_mib: median(rounds.iter().map(|cost| cost.peak_mib)),
        });
    }
    Ok(costs)
}

pub fn run(options: &Options) -> Result<Report> {
    let binary = options.backtrail.canonicalize().unwrap_or(options.backtrail.clone());
    let small = measure(&binary, options.edges)?;
    let large = measure(&binary, options.edges * FACTOR)?;
    let commands = CASES
        .iter()
        .enumerate()
        .map(|(index, case)| Growth {
            command: case.args.split(' ').next().unwrap_or(case.args),
            work_grows: case.work_grows,
            costs: [small[index], large[index]],
        })
        .collect();
    Ok(Report { host: Host::detect()?, edges: options.edges, commands })
}
