//! The `guards` benchmark: what the seal costs, how long events wait in the kernel before they are
//! in the log, and how much a flood of events slows another process.

use std::fs::File;

use anyhow::Result;
use serde::Serialize;

use crate::comparison::{Options, RelativeCost};
use crate::host::Host;
use crate::rounds::{Bench, Setup};
use crate::sample::{Mode, Sample, TamperWindow};
use crate::workload::{self, PROBE, Workload};

/// The size of the file that the flood's neighbour hashes.
const NEIGHBOUR_BYTES: u64 = 200 << 20;
/// A script that floods on one core, while the neighbour, whose time counts, runs on the other.
const FLOOD_SCRIPT: &str =
    "taskset -c 0 dd if=in of=out bs=1 status=none & taskset -c 1 md5sum in; kill $!";

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub costs: Vec<RelativeCost>,
    /// Each workload's name, with the tamper windows of its median run: for all events, and for the
    /// critical ones.
    pub windows: Vec<(&'static str, [TamperWindow; 2])>,
}

/// Returns a run's tamper window for all events, and that for the critical ones.
fn tamper_windows(run: &Sample) -> Option<[TamperWindow; 2]> {
    let stats = run.recording.as_ref()?;
    Some([stats.window?, stats.critical_window?])
}

pub fn run(options: &Options) -> Result<Report> {
    let bench = Bench::prepare(&[Mode::Backtrail], &options.backtrail)?;
    let seal = bench.seal_flag();
    let rounds = options.rounds.get();
    let mut costs = Vec::new();
    let mut windows = Vec::new();
    for (name, flags) in
        [("postmark", &[][..]), ("postmark", &["--no-reduce"]), ("shbm", &[]), ("build", &[])]
    {
        let sealed_flags = [flags, &[&*seal]].concat();
        let setups = [Setup::recorded(flags), Setup::recorded(&sealed_flags)];
        let [unsealed, mut sealed] = bench.interleave(workload::by_name(name), setups, rounds)?;
        let label = format!("the seal, on {}", [&[name], flags].concat().join(" "));
        costs.push(RelativeCost::new(label, &sealed, &unsealed));

        sealed.sort_by_key(|run| tamper_windows(run).map(|[_, critical]| critical.mean_us));
        if name != "postmark"
            && let Some(median) = tamper_windows(&sealed[rounds / 2])
        {
            windows.push((name, median));
        }
    }
    let neighbour = Workload {
        name: "neighbour",
        prepare: |dir| File::create(dir.join("in"))?.set_len(NEIGHBOUR_BYTES),
        argv: &["sh", "-ec", FLOOD_SCRIPT],
        in_memory: true,
        ..PROBE
    };
    let [shed_flags, throttle_flags] = ["shed", "throttle"]
        .map(|policy| [&*seal, "--no-reduce", "--ring-size=256KiB", "--on-overload", policy]);
    let setups = [
        Setup::unrecorded(Mode::Bare),
        Setup::recorded(&shed_flags),
        Setup::recorded(&throttle_flags),
    ];
    let [bare, shed, throttled] = bench.interleave(&neighbour, setups, rounds)?;
    costs.push(RelativeCost::new("a neighbour of a flood that is shed".to_owned(), &shed, &bare));
    costs.push(RelativeCost::new(
        "a neighbour of a flood that is throttled".to_owned(),
        &throttled,
        &bare,
    ));
    Ok(Report { host: Host::detect()?, costs, windows })
}
