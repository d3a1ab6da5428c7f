//! Measures the store on the nodes of `packaging/scripts/cassandra`, beside RocksDB with the same log.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::Pid;
use serde::Serialize;

use super::baseline::Cluster as Postgres;
use super::import::{self, Import, backtrail, settings_of};
use super::race::{self, Lap, Traces};
use super::server::Server;
use crate::generate::graph::Discard;
use crate::generate::{self, Job, Recipe};
use crate::host::{Host, cpu_seconds};
use crate::{child, fleet, interrupt};

const WARM_UP_EDGES: u64 = 2_000_000;
const JOBS: usize = 200;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, value_name = "N", default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(super::MIN_EDGES..))]
    edges: u64,

    /// How many simulated agents then send to a server on the cluster
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..))]
    agents: u16,

    /// For how long
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u64).range(20..))]
    seconds: u64,

    /// The binary to measure
    #[arg(long, value_name = "PATH", default_value = "backtrail")]
    backtrail: PathBuf,
}

#[derive(Serialize)]
pub struct Side {
    pub import: Import,
    /// Each job is asked once of a new server, and then again.
    pub first_traces: Traces,
    pub later_traces: Traces,
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub edges: u64,
    pub rocksdb: Side,
    pub cluster: Side,
    pub fleet: fleet::Report,
    /// Of all nodes, while the fleet was set up and sent.
    pub nodes_cpu_seconds: f64,
}

fn from_script(name: &str) -> Result<String> {
    std::env::var(name).context("run this by `make bench BENCH=cluster`")
}

fn nodes_cpu_seconds() -> Result<f64> {
    let folder = PathBuf::from(from_script("BACKTRAIL_TEST_NODES")?);
    let pid = |node| {
        Ok(Pid::from_raw(fs::read_to_string(folder.join(format!("{node}/pid")))?.trim().parse()?))
    };
    (1..=3).map(|node| pid(node).and_then(cpu_seconds)).sum()
}

/// The two take turns, and must give the same answers.
fn trace(binary: &Path, stores: &[PathBuf; 2], jobs: &[Job]) -> Result<[Traces; 2 * 2]> {
    let servers = [Server::start(binary, &stores[0])?, Server::start(binary, &stores[1])?];
    let mut laps: [Vec<Lap>; 4] = Default::default();
    for pass in 0..2 {
        for (round, at) in race::spread(jobs.len(), jobs.len().min(JOBS)).into_iter().enumerate() {
            interrupt::check()?;
            let mut answers = Vec::new();
            for side in [round % 2, 1 - round % 2] {
                let (answer, time) = race::back(&servers[side], &jobs[at].product)?;
                laps[2 * side + pass].push(Lap {
                    time,
                    nodes: answer.nodes.len(),
                    edges: answer.edges,
                });
                answers.push(answer);
            }
            answers[0].check_against(&answers[1]).with_context(|| jobs[at].product.clone())?;
        }
    }
    Ok(laps.map(|laps| race::summarize(&laps)))
}

pub fn run(options: &Options) -> Result<Report> {
    let (url, binary) = (from_script("BACKTRAIL_TEST_CLUSTER")?, &options.backtrail);
    let (scratch, postgres) =
        (tempfile::Builder::new().prefix("backtrail-bench-").tempdir()?, Postgres::start(0)?);
    let [log, key, warm, stores @ ..] =
        ["log.btl", "key", "warm", "rocksdb", "cluster"].map(|it| scratch.path().join(it));
    child::output(backtrail(binary, &warm, "keygen").arg("-o").arg(&key))?;
    let settings = || {
        let (store, database) = (fastrand::u64(..), postgres.url());
        format!(
            "store_url = '{url}/s{store}'\ndatabase_url = '{database}'\nseal_key = '{}'\n",
            key.display()
        )
    };
    eprintln!("warming the nodes up");
    fs::write(settings_of(&warm), settings())?;
    let contents = generate::to_file(&Recipe::new(WARM_UP_EDGES), &log, &mut Discard)?;
    import::measure(binary, &warm, &log, &contents)?;
    let server = Server::start(binary, &warm)?;
    contents.jobs.iter().try_for_each(|job| race::back(&server, &job.product).map(drop))?;
    drop(server);

    eprintln!("importing {} edges into each", options.edges);
    fs::write(settings_of(&stores[1]), settings())?;
    let contents = generate::to_file(&Recipe::new(options.edges), &log, &mut Discard)?;
    let imports = [0, 1].map(|side| import::measure(binary, &stores[side], &log, &contents));
    let ([own, shared], [a, b, c, d]) = (imports, trace(binary, &stores, &contents.jobs)?);

    let before = nodes_cpu_seconds()?;
    let fleet =
        fleet::run(&fleet::Options::new(binary, options.agents, options.seconds), &settings())?;
    Ok(Report {
        host: Host::detect()?,
        edges: contents.edges,
        rocksdb: Side { import: own?, first_traces: a, later_traces: b },
        cluster: Side { import: shared?, first_traces: c, later_traces: d },
        fleet,
        nodes_cpu_seconds: nodes_cpu_seconds()? - before,
    })
}
