//! Each main command on a usual amount of data, and on ten times that.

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
use crate::sample::quartiles;

pub const FACTOR: u64 = 10;
/// For the commands that change nothing.
const ROUNDS: usize = 5;

/// Its words, and whether its work grows with the data. Capitals stand for what `measure` has made.
const COMMANDS: [(&str, bool); 16] = [
    (
        "record --no-reduce --seal-to key.pub -o sealed.btl -- dd if=bytes of=copy bs=1 status=none",
        true,
    ),
    ("verify sealed.btl --key key", true),
    ("stats log.btl", true),
    ("dump log.btl", true),
    ("import log.btl", true),
    ("status", false),
    ("back PRODUCT", false),
    ("forward PRODUCT", false),
    ("path HUB PRODUCT", false),
    ("story PRODUCT", false),
    ("show PRODUCT", false),
    ("search arg:REVISION", false),
    ("enrich alert.json", false),
    ("backup backup", true),
    ("prune --max-age 1s --drop-imports", true),
    ("restore backup", true),
];

#[derive(clap::Args)]
pub struct Options {
    /// Of the smaller log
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
    pub costs: [Cost; 2],
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub edges: u64,
    pub commands: Vec<Growth>,
}

/// A child that ends at once is gone before `/proc` can be asked. Its peak is at least this process's own size.
fn time(command: &mut Command) -> Result<Cost> {
    interrupt::check()?;
    let start = Instant::now();
    let pid = command.stdout(Stdio::null()).spawn()?.id().cast_signed();
    // SAFETY: a `rusage` is only integers, and the child is ours and is waited for only here.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
        libc::wait4(pid, &raw mut status, 0, &raw mut usage);
        (status, usage)
    };
    ensure!(status == 0, "{command:?} has failed");
    Ok(Cost { seconds: start.elapsed().as_secs_f64(), peak_mib: usage.ru_maxrss as f64 / 1024.0 })
}

fn measure(binary: &Path, edges: u64) -> Result<Vec<Cost>> {
    eprintln!("{edges} edges");
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name);
    let contents = generate::to_file(&Recipe::new(edges), &path("log.btl"), &mut Discard)?;
    let job = contents.jobs.get(contents.jobs.len() / 2).context("the log has no job")?;
    fs::write(path("alert.json"), json!({"title": "A build", "path": job.product}).to_string())?;
    fs::File::create(path("bytes"))?.set_len(edges / 10)?;
    let run = |words: &str| {
        let words = words.replace("PRODUCT", &job.product).replace("REVISION", &job.revision);
        let mut command = Command::new(binary);
        command.current_dir(folder.path()).env_remove("SUDO_UID").args(["--data", "store"]);
        time(command.args(words.replace("HUB", &contents.hub).split(' ')))
    };
    run("keygen -o key")?;
    let median = |&(words, work_grows): &(&str, bool)| {
        let rounds = (0..if work_grows { 1 } else { ROUNDS }).map(|_| run(words));
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        let of = |figure: fn(&Cost) -> f64| quartiles(rounds.iter().map(figure))[1];
        Ok(Cost { seconds: of(|it| it.seconds), peak_mib: of(|it| it.peak_mib) })
    };
    COMMANDS.iter().map(median).collect()
}

pub fn run(options: &Options) -> Result<Report> {
    let binary = options.backtrail.canonicalize().unwrap_or(options.backtrail.clone());
    let (small, large) =
        (measure(&binary, options.edges)?, measure(&binary, options.edges * FACTOR)?);
    let growth = |(at, &(words, work_grows)): (usize, &(&'static str, bool))| Growth {
        command: words.split(' ').next().unwrap_or(words),
        work_grows,
        costs: [small[at], large[at]],
    };
    let commands = COMMANDS.iter().enumerate().map(growth).collect();
    Ok(Report { host: Host::detect()?, edges: options.edges, commands })
}
