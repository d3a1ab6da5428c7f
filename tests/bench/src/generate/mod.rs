//! Makes up the life of one busy host, as a log and as the graph that the log stands for.
//!
//! Activities write their steps into a `Script`, ahead of time. The `Kernel` plays the steps in
//! time order, and turns each into records and into edges.

mod activity;
mod encode;
pub mod graph;
mod kernel;
mod lanes;
mod object;
mod random;
mod recorder;
mod script;
mod system;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use backtrail_event::{Header, LogWriter};
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

pub use self::activity::{Activity, JOB_NODES, Job};
use self::activity::{USERS, Workload};
use self::graph::{Model, Sink};
use self::kernel::Kernel;
use self::lanes::Lanes;
use self::recorder::Recorder;
use self::script::{SECOND, Script};
use crate::interrupt;

const BOOT_NS: u64 = 4 * SECOND;
const WINDOW_NS: u64 = 10 * SECOND;
const DEFAULT_HOST: &str = "busy";
const DEFAULT_START: u32 = 1_767_225_600;

#[derive(clap::Args)]
pub struct Recipe {
    /// About how many edges the log gives; the host makes some 100 a second
    #[arg(long, value_name = "N")]
    pub edges: u64,

    /// Another seed gives another history
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,

    /// The host's name
    #[arg(long, value_name = "NAME", default_value = DEFAULT_HOST)]
    pub host: String,

    /// When the log begins
    #[arg(long, value_name = "UNIX_SECONDS", default_value_t = DEFAULT_START)]
    pub start: u32,

    /// How often things happen by chance, in percent of the usual
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    pub load: u64,

    /// How far into its period, in percent, each thing that recurs first comes; else a sixteenth.
    #[arg(skip)]
    pub phase: Option<u64>,
}

/// What a log holds.
#[derive(Serialize)]
pub struct Contents {
    pub records: u64,
    pub nodes: u64,
    pub edges: u64,
    pub seconds: u64,
    pub edges_by_activity: BTreeMap<Activity, u64>,
    /// The file with the most edges out of it.
    pub hub: String,
    pub hub_edges: u64,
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

    /// The size is no part of it, so that a longer log begins as a shorter one does.
    fn history(&self) -> String {
        format!("{} {} {}", self.seed, self.start, self.host)
    }

    fn header(&self) -> Header {
        let id = |of: &str| {
            let text = format!("{of} {} {}", self.edges, self.history());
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
    for (uid, name) in USERS {
        log.add_user(backtrail_event::BootNs(BOOT_NS), uid, name.as_bytes());
    }
    let recorder = Recorder::new(Lanes::start(log, &header));
    let mut kernel = Kernel::new(recorder, Model::new(sink, &header));
    let mut script = Script::new(xxh3_64(recipe.history().as_bytes()), BOOT_NS);
    let mut workload = Workload::boot(&mut script, recipe.load, recipe.phase);

    // A step makes about one edge.
    while kernel.model.edges + script.waiting() < recipe.edges {
        interrupt::check()?;
        let next = workload.start_next(&mut script);
        while let Some(step) = script.take_before(next) {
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
        nodes: model.nodes.into(),
        edges: model.edges,
        seconds: (end - BOOT_NS) / SECOND,
        edges_by_activity: model.edges_by_activity(),
        hub,
        hub_edges,
        jobs: workload.jobs,
    })
}
