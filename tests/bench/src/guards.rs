//! What the seal, the priorities and the fair share cost, each beside the same run without.

use std::fs::File;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::host::Host;
use crate::rounds::Bench;
use crate::sample::{Mode, Sample, Waiting, ratios};
use crate::workload::{self, PROBE, Workload};

const NEIGHBOUR_BYTES: u64 = 200 << 20;
/// The flood is on one core, and the neighbour, whose time counts, on the other.
const BESIDE_FLOOD: &str =
    "taskset -c 0 dd if=in of=out bs=1 status=none & taskset -c 1 md5sum in; kill $!";

#[derive(clap::Args)]
pub struct Options {
    /// The binary to measure
    #[arg(long, value_name = "PATH", default_value = "backtrail")]
    pub backtrail: PathBuf,

    /// Runs of each kind
    #[arg(long, value_name = "N", default_value = "31")]
    pub rounds: NonZeroUsize,
}

/// Its runs over those of its peer.
#[derive(Serialize)]
pub struct Cost {
    pub name: String,
    /// The fastest over the fastest, and the quartiles of the rounds' own ratios.
    pub fastest: f64,
    pub quartiles: [f64; 3],
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub costs: Vec<Cost>,
    /// By workload, of the median run: all events, and the critical ones.
    pub windows: Vec<(&'static str, [Waiting; 2])>,
}

impl Cost {
    pub fn new(name: String, runs: &[Sample], peers: &[Sample]) -> Self {
        let fastest = |all: &[Sample]| all.iter().map(Sample::seconds).fold(f64::MAX, f64::min);
        Self { name, fastest: fastest(runs) / fastest(peers), quartiles: ratios(runs, peers) }
    }
}

pub fn named(name: &str) -> &'static Workload {
    workload::select(&[name.to_owned()])[0]
}

pub fn run(options: &Options) -> Result<Report> {
    let bench = Bench::prepare(&[Mode::Backtrail], &options.backtrail)?;
    let seal = bench.seal_flag();
    let (rounds, mut costs, mut windows) = (options.rounds.get(), Vec::new(), Vec::new());
    for (name, flags) in
        [("postmark", &[][..]), ("postmark", &["--no-reduce"]), ("shbm", &[]), ("build", &[])]
    {
        let sealed = [flags, &[&*seal]].concat();
        let [plain, mut runs] = bench.interleave(
            named(name),
            [(Mode::Backtrail, flags), (Mode::Backtrail, &sealed)],
            rounds,
        )?;
        costs.push(Cost::new(
            format!("the seal, on {}", [&[name], flags].concat().join(" ")),
            &runs,
            &plain,
        ));
        let of = |run: &Sample| {
            run.recording.as_ref().and_then(|it| Some([it.window?, it.critical_window?]))
        };
        runs.sort_by_key(|run| of(run).map(|[_, critical]| critical.mean_us));
        windows
            .extend(of(&runs[rounds / 2]).filter(|_| name != "postmark").map(|both| (name, both)));
    }
    let neighbour = Workload {
        name: "neighbour",
        prepare: |dir| File::create(dir.join("in"))?.set_len(NEIGHBOUR_BYTES),
        argv: &["sh", "-ec", BESIDE_FLOOD],
        in_memory: true,
        ..PROBE
    };
    let flags = ["shed", "throttle"]
        .map(|policy| [&*seal, "--no-reduce", "--ring-size=256KiB", "--on-overload", policy]);
    let kinds = [(Mode::Bare, &[][..]), (Mode::Backtrail, &flags[0]), (Mode::Backtrail, &flags[1])];
    let [bare, shed, throttled] = bench.interleave(&neighbour, kinds, rounds)?;
    costs.push(Cost::new("a neighbour of a flood that is shed".to_owned(), &shed, &bare));
    costs.push(Cost::new("a neighbour of a flood that is throttled".to_owned(), &throttled, &bare));
    Ok(Report { host: Host::detect()?, costs, windows })
}
