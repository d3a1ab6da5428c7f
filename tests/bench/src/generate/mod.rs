//! Simulates one busy host, and produces its log and the graph that the log stands for.
//!
//! Activities write their steps into a `Script`, ahead of time. The `Kernel` plays the steps in
//! time order, and turns each into records and into edges.
//!
//! The same `Recipe` always gives the same bytes. The activities share one random number generator,
//! so a change to the order of their draws changes every log.

mod activity;
mod cpu_buffers;
mod encode;
pub mod graph;
mod kernel;
mod object;
mod random;
mod recorder;
mod script;
mod system;
#[cfg(test)]
mod tests;
mod time;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use backtrail_event::{Header, LogWriter};
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use self::activity::Scheduler;
pub use self::activity::{Activity, JOB_NODES, Job};
use self::cpu_buffers::CpuBuffers;
use self::graph::{Model, Sink};
use self::kernel::Kernel;
use self::recorder::Recorder;
use self::script::Script;
use self::system::USERS;
use self::time::{SECOND, WINDOW_NS};
use crate::interrupt;

/// The size below which a log has too few build jobs for a benchmark to trace.
pub const MIN_EDGES_FOR_JOBS: u64 = 100_000;

/// The time on the boot clock at which every log begins.
const BOOT_NS: u64 = 4 * SECOND;
const DEFAULT_HOST: &str = "busy";
/// The start of 2026, in Unix seconds.
const DEFAULT_START: u32 = 1_767_225_600;

/// The parameters that decide a generated log.
#[derive(clap::Args)]
pub struct Recipe {
    /// Approximate number of edges in the log; the host makes some 100 a second
    #[arg(long, value_name = "N")]
    pub edges: u64,

    /// Seed of the simulation; another seed gives another history
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,

    /// Name of the host
    #[arg(long, value_name = "NAME", default_value = DEFAULT_HOST)]
    pub host: String,

    /// Time at which the log begins
    #[arg(long, value_name = "UNIX_SECONDS", default_value_t = DEFAULT_START)]
    pub start: u32,

    /// Rate of the activities that start at random, in percent of the usual rate
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    pub load: u64,

    /// How far into its period each periodic activity first starts, in percent. The default is a
    /// sixteenth of the period.
    #[arg(skip)]
    pub phase: Option<u64>,
}

/// What a generated log holds. The `generate` subcommand prints this as JSON.
#[derive(Serialize)]
pub struct Contents {
    pub records: u64,
    pub nodes: u64,
    pub edges: u64,
    /// The simulated time that the log covers.
    pub seconds: u64,
    pub edges_by_activity: BTreeMap<Activity, u64>,
    /// The path of the file with the most outgoing edges.
    pub hub: String,
    pub hub_edges: u64,
    /// The build jobs, whose products the benchmarks trace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<Job>,
}

impl Recipe {
    pub fn new(edges: u64) -> Self {
        Self {
            edges,
            seed: 0,
            host: DEFAULT_HOST.to_owned(),
            start: DEFAULT_START,
            load: 100,
            phase: None,
        }
    }

    /// Returns the text that seeds the simulation. The size is no part of that text, so that a
    /// longer log begins as a shorter one does.
    fn seed_text(&self) -> String {
        format!("{} {} {}", self.seed, self.start, self.host)
    }

    fn header(&self) -> Header {
        let id = |purpose: &str| {
            let text = format!("{purpose} {} {}", self.edges, self.seed_text());
            format!("{:032x}", xxh3_128(text.as_bytes()))
        };
        let boot = id("boot");
        Header {
            host: self.host.clone(),
            boot: [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &boot[part]).join("-"),
            session: id("session"),
            kernel: "simulated".to_owned(),
            scope: "host".to_owned(),
            boot_ns: BOOT_NS,
            wall_ns: u64::from(self.start) * SECOND,
            window_ns: WINDOW_NS,
            blind_spots: vec!["this log was generated, not recorded".to_owned()],
            ..Header::default()
        }
    }
}

/// Writes the log that `recipe` describes to the path `log`, and passes its graph to `sink`.
pub fn to_file(recipe: &Recipe, log: &Path, sink: &mut impl Sink) -> Result<Contents> {
    let file = File::create(log).with_context(|| format!("cannot create {log:?}"))?;
    generate(recipe, file, sink).with_context(|| format!("cannot write {log:?}"))
}

fn generate(
    recipe: &Recipe,
    output: impl Write + Send + 'static,
    sink: &mut impl Sink,
) -> Result<Contents> {
    let header = recipe.header();
    let mut log = LogWriter::new(output, &header)?;
    for user in USERS {
        log.add_user(backtrail_event::BootNs(BOOT_NS), user.uid, user.name.as_bytes());
    }
    let recorder = Recorder::new(CpuBuffers::start(log, &header));
    let mut kernel = Kernel::new(recorder, Model::new(sink, &header));
    let mut script = Script::new(xxh3_64(recipe.seed_text().as_bytes()), BOOT_NS);
    let mut scheduler = Scheduler::boot(&mut script, recipe.load, recipe.phase);

    // A step makes about one edge.
    while kernel.model.edge_count + script.pending_steps() < recipe.edges {
        interrupt::check()?;
        let next_start = scheduler.start_next(&mut script);
        while let Some(step) = script.take_before(next_start) {
            kernel.play(step)?;
        }
    }
    while let Some(step) = script.take_before(u64::MAX) {
        kernel.play(step)?;
    }
    let end = kernel.shut_down()?;

    let Kernel { recorder, model, .. } = kernel;
    let (hub, hub_edges) = model.hub();
    Ok(Contents {
        records: recorder.finish(end)?,
        nodes: model.node_count.into(),
        edges: model.edge_count,
        seconds: (end - BOOT_NS) / SECOND,
        edges_by_activity: model.edges_by_activity(),
        hub,
        hub_edges,
        jobs: scheduler.jobs,
    })
}
