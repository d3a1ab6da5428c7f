//! The `cluster` benchmark: imports and traces the same log on the Cassandra nodes of
//! `packaging/scripts/cassandra` and on RocksDB. It then runs a small fleet against a server on
//! Cassandra.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nix::unistd::Pid;
use serde::Serialize;

use super::baseline::PostgresServer;
use super::import::{self, Import};
use super::server::Server;
use super::traces::{self, TimedTrace, TraceStats};
use crate::generate::graph::Discard;
use crate::generate::{self, Job, MIN_EDGES_FOR_JOBS, Recipe};
use crate::host::{Host, cpu_seconds};
use crate::{backtrail, child, fleet, interrupt};

const WARM_UP_EDGES: u64 = 2_000_000;
const JOBS: usize = 200;

#[derive(clap::Args)]
pub struct Options {
    /// Number of edges in the log
    #[arg(long, value_name = "N", default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(MIN_EDGES_FOR_JOBS..))]
    edges: u64,

    /// Number of simulated agents that then send to a server on the cluster
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..))]
    agents: u16,

    /// Number of seconds for which each agent sends
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u64).range(20..))]
    seconds: u64,

    /// The binary to measure
    #[arg(long, value_name = "PATH", default_value = "backtrail")]
    backtrail: PathBuf,
}

/// The figures of one of the two stores.
#[derive(Serialize)]
pub struct StoreFigures {
    pub import: Import,
    /// The first trace of each job, on a new server.
    pub first_traces: TraceStats,
    /// The second trace of each job, on the same server.
    pub later_traces: TraceStats,
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub edges: u64,
    pub rocksdb: StoreFigures,
    pub cluster: StoreFigures,
    pub fleet: fleet::Report,
    /// The CPU time of all Cassandra nodes while the fleet benchmark ran, its setup included.
    pub nodes_cpu_seconds: f64,
}

/// Reads an environment variable that `packaging/scripts/cassandra` sets.
fn script_variable(name: &str) -> Result<String> {
    std::env::var(name).context("run this by `make bench BENCH=cluster`")
}

fn nodes_cpu_seconds() -> Result<f64> {
    let dir = PathBuf::from(script_variable("BACKTRAIL_TEST_NODES")?);
    let pid = |node| {
        Ok(Pid::from_raw(fs::read_to_string(dir.join(format!("{node}/pid")))?.trim().parse()?))
    };
    (1..=3).map(|node| pid(node).and_then(cpu_seconds)).sum()
}

/// Traces the jobs once on each server. The servers take turns, and must give the same answers.
fn trace_on_both(servers: &[Server; 2], jobs: &[Job]) -> Result<[TraceStats; 2]> {
    let mut timings = [Vec::new(), Vec::new()];
    let order = traces::spread(jobs.len(), jobs.len().min(JOBS));
    for (round, job_index) in order.into_iter().enumerate() {
        interrupt::check()?;
        let product = &jobs[job_index].product;
        let mut answers = Vec::new();
        for side in [round % 2, 1 - round % 2] {
            let (answer, time) = traces::back(&servers[side], product)?;
            timings[side].push(TimedTrace { time, nodes: answer.nodes.len(), edges: answer.edges });
            answers.push(answer);
        }
        answers[0].check_against(&answers[1]).with_context(|| product.clone())?;
    }
    Ok(timings.map(|timings| traces::summarize(&timings)))
}

pub fn run(options: &Options) -> Result<Report> {
    let url = script_variable("BACKTRAIL_TEST_CLUSTER")?;
    let binary = &options.backtrail;
    let scratch = tempfile::Builder::new().prefix("backtrail-bench-").tempdir()?;
    // A store on Cassandra keeps its catalog in PostgreSQL.
    let postgres = PostgresServer::start(0)?;
    let [log, key, warm_up_dir, rocksdb_dir, cluster_dir] =
        ["log.btl", "key", "warm", "rocksdb", "cluster"].map(|name| scratch.path().join(name));
    child::output(backtrail::command(binary, &warm_up_dir, "keygen").arg("-o").arg(&key))?;
    // Each configuration names a new store on the cluster.
    let new_config = || {
        let store = fastrand::u64(..);
        let database = postgres.url();
        format!(
            "store_url = '{url}/s{store}'\ndatabase_url = '{database}'\nseal_key = '{}'\n",
            key.display()
        )
    };
    eprintln!("warming the nodes up");
    fs::write(backtrail::config_path(&warm_up_dir), new_config())?;
    let contents = generate::to_file(&Recipe::new(WARM_UP_EDGES), &log, &mut Discard)?;
    import::measure(binary, &warm_up_dir, &log, &contents)?;
    let server = Server::start(binary, &warm_up_dir)?;
    for job in &contents.jobs {
        traces::back(&server, &job.product)?;
    }
    drop(server);

    eprintln!("importing {} edges into each", options.edges);
    fs::write(backtrail::config_path(&cluster_dir), new_config())?;
    let contents = generate::to_file(&Recipe::new(options.edges), &log, &mut Discard)?;
    let rocksdb_import = import::measure(binary, &rocksdb_dir, &log, &contents)?;
    let cluster_import = import::measure(binary, &cluster_dir, &log, &contents)?;
    let servers = [Server::start(binary, &rocksdb_dir)?, Server::start(binary, &cluster_dir)?];
    let [rocksdb_first, cluster_first] = trace_on_both(&servers, &contents.jobs)?;
    let [rocksdb_later, cluster_later] = trace_on_both(&servers, &contents.jobs)?;
    drop(servers);

    let before = nodes_cpu_seconds()?;
    let fleet =
        fleet::run(&fleet::Options::new(binary, options.agents, options.seconds), &new_config())?;
    Ok(Report {
        host: Host::detect()?,
        edges: contents.edges,
        rocksdb: StoreFigures {
            import: rocksdb_import,
            first_traces: rocksdb_first,
            later_traces: rocksdb_later,
        },
        cluster: StoreFigures {
            import: cluster_import,
            first_traces: cluster_first,
            later_traces: cluster_later,
        },
        fleet,
        nodes_cpu_seconds: nodes_cpu_seconds()? - before,
    })
}
