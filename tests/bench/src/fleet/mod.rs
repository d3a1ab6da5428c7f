//! A server under many simulated agents, which send generated logs as fast as those happened.

mod agents;
mod real;
mod tape;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::TimeValLike;
use serde::Serialize;

use self::tape::Tape;
use crate::host::{self, Host, cpu_seconds};
use crate::store::import::{backtrail, settings_of};
use crate::{child, site};

/// Of different logs. Agents that share one start at different times.
const TAPES: usize = 100;
const USUAL_LOAD: u64 = 200;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..))]
    agents: u16,

    /// How long they send
    #[arg(long, value_name = "N", default_value_t = 240, value_parser = clap::value_parser!(u64).range(20..))]
    seconds: u64,

    /// Of each host, in percent of the generator's usual
    #[arg(long, value_name = "N", default_value_t = USUAL_LOAD)]
    load: u64,

    /// Have all hosts run their builds at once, which nearly trebles the load for 15 seconds
    #[arg(long)]
    in_step: bool,

    /// The binary to measure; the agent's is beside it
    #[arg(long, value_name = "PATH", default_value = "backtrail")]
    backtrail: PathBuf,
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub agents: u16,
    pub seconds: u64,
    pub records: u64,
    pub uploads: u64,
    /// Uploads that were told to come again.
    pub deferred: u64,
    /// From a fork until a search finds the child, in order.
    pub delays_seconds: Vec<f64>,
    /// Of those, in the order of their forks.
    pub slowest_by_tenth: Vec<f64>,
    pub server_cpu_seconds: f64,
    pub server_peak_rss: u64,
    /// The peer: `backtrail import` of one such log.
    pub import_cpu_per_record: f64,
    /// Without its ring.
    pub agent_rss: real::Memory,
}

fn import_cpu_per_record(options: &Options, folder: &Path) -> Result<f64> {
    let used = || {
        getrusage(UsageWho::RUSAGE_CHILDREN)
            .map(|it| (it.user_time() + it.system_time()).num_microseconds())
    };
    let (log, recipe) = (folder.join("peer.btl"), crate::generate::Recipe::new(3_000_000));
    let contents = crate::generate::to_file(&recipe, &log, &mut crate::generate::graph::Discard)?;
    let before = used()?;
    child::output(backtrail(&options.backtrail, &folder.join("peer"), "import").arg(log))?;
    Ok((used()? - before) as f64 / 1e6 / contents.records as f64)
}

impl Options {
    pub fn new(backtrail: &Path, agents: u16, seconds: u64) -> Self {
        Self { agents, seconds, load: USUAL_LOAD, in_step: false, backtrail: backtrail.to_owned() }
    }
}

/// `settings` are the server's.
pub fn run(options: &Options, settings: &str) -> Result<Report> {
    let most = getrlimit(Resource::RLIMIT_NOFILE)?.1;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let folder = tempfile::tempdir()?;
    let import_cpu_per_record = import_cpu_per_record(options, folder.path())?;
    let tapes = (0..TAPES.min(options.agents.into()))
        .map(|seed| Tape::make(seed as u64, options, folder.path()).map(Arc::new));
    let tapes = tapes.collect::<Result<Vec<_>>>()?;

    fs::write(settings_of(&folder.path().join("store")), settings)?;
    let (server, link) = site::start_server(&options.backtrail, folder.path())?;
    let agent_rss = real::measure(&options.backtrail, &link, folder.path())?;
    eprintln!(
        "{} agents send for {} s to the server with pid {}",
        options.agents,
        options.seconds,
        server.pid()
    );
    let before = cpu_seconds(server.pid())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let agents::Outcome { records, uploads, deferred, mut delays } =
        runtime.block_on(agents::run(link, &tapes, options))?;
    ensure!(!delays.is_empty(), "no process was looked for; give more --seconds");
    delays.sort_by_key(|delay| delay.0);
    let slowest = |part: &[(_, f64)]| part.iter().map(|delay| delay.1).fold(0.0, f64::max);
    let slowest_by_tenth = delays.chunks(delays.len().div_ceil(10)).map(slowest).collect();
    let mut delays_seconds = Vec::from_iter(delays.iter().map(|delay| delay.1));
    delays_seconds.sort_by(f64::total_cmp);
    Ok(Report {
        host: Host::detect()?,
        agents: options.agents,
        seconds: options.seconds,
        records,
        uploads,
        deferred,
        delays_seconds,
        slowest_by_tenth,
        server_cpu_seconds: cpu_seconds(server.pid())? - before,
        server_peak_rss: host::peak_rss(server.pid()).context("the server has died")?,
        import_cpu_per_record,
        agent_rss,
    })
}
