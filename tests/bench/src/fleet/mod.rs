//! The `fleet` benchmark: one server under many simulated agents, which send generated logs in real
//! time. It measures how soon a new process can be found, and the server's CPU time and memory.

mod agent_memory;
mod agents;
mod options;
mod paced_log;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use nix::sys::time::TimeValLike;
use serde::Serialize;

use self::agents::SearchDelay;
pub use self::options::Options;
use self::paced_log::PacedLog;
use crate::generate::graph::Discard;
use crate::generate::{self, Recipe};
use crate::host::{self, Host, cpu_seconds};
use crate::{backtrail, child, deployment};

/// The number of different logs. Agents that share one start at different times.
const DISTINCT_LOGS: usize = 100;

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub agents: u16,
    pub seconds: u64,
    pub records: u64,
    pub uploads: u64,
    /// The number of uploads that the server asked to have sent again later.
    pub deferred: u64,
    /// The times from a fork until a search finds the child, in ascending order.
    pub delays_seconds: Vec<f64>,
    /// The longest delay in each tenth of the searches, taken in the order of their forks.
    pub slowest_by_tenth: Vec<f64>,
    pub server_cpu_seconds: f64,
    pub server_peak_rss: u64,
    /// The CPU seconds per record of `backtrail import` on a generated log, for comparison.
    pub import_cpu_per_record: f64,
    /// The memory of a real agent, without its ring buffer.
    pub agent_rss: agent_memory::Memory,
}

fn import_cpu_per_record(options: &Options, dir: &Path) -> Result<f64> {
    let children_cpu_us = || {
        getrusage(UsageWho::RUSAGE_CHILDREN)
            .map(|usage| (usage.user_time() + usage.system_time()).num_microseconds())
    };
    let log = dir.join("import.btl");
    let contents = generate::to_file(&Recipe::new(3_000_000), &log, &mut Discard)?;
    let before = children_cpu_us()?;
    child::output(backtrail::command(&options.backtrail, &dir.join("import"), "import").arg(log))?;
    Ok((children_cpu_us()? - before) as f64 / 1e6 / contents.records as f64)
}

/// Runs the benchmark against a server whose configuration file has the text `server_config`.
pub fn run(options: &Options, server_config: &str) -> Result<Report> {
    // Each agent has a connection of its own.
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit)?;
    let dir = tempfile::tempdir()?;
    let import_cpu_per_record = import_cpu_per_record(options, dir.path())?;
    let logs = (0..DISTINCT_LOGS.min(options.agents.into()))
        .map(|seed| PacedLog::generate(seed as u64, options, dir.path()).map(Arc::new));
    let logs = logs.collect::<Result<Vec<_>>>()?;

    fs::write(backtrail::config_path(&dir.path().join("store")), server_config)?;
    let (server, access) = deployment::start_server(&options.backtrail, dir.path())?;
    let agent_rss = agent_memory::measure(&options.backtrail, &access, dir.path())?;
    eprintln!(
        "{} agents send for {} s to the server with pid {}",
        options.agents,
        options.seconds,
        server.pid()
    );
    let before = cpu_seconds(server.pid())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let agents::Outcome { records, uploads, deferred, mut delays } =
        runtime.block_on(agents::run(access, &logs, options))?;
    ensure!(!delays.is_empty(), "no process was looked for; give more --seconds");
    delays.sort_by_key(|delay| delay.forked_at);
    let slowest = |part: &[SearchDelay]| part.iter().map(|delay| delay.seconds).fold(0.0, f64::max);
    let slowest_by_tenth = delays.chunks(delays.len().div_ceil(10)).map(slowest).collect();
    let mut delays_seconds: Vec<_> = delays.iter().map(|delay| delay.seconds).collect();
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
