//! The metrics. `docs/telemetry.md` lists them. No label has more than a few values.

use std::sync::Weak;

use backtrail_graph::Graph;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram, Meter};

use crate::fleet::{AgentState, AgentStatus, Fleet};

const REQUEST_SECONDS: [f64; 13] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0];
const LAG_SECONDS: [f64; 11] = [1.0, 1.25, 1.5, 2.0, 3.0, 5.0, 10.0, 30.0, 60.0, 300.0, 3600.0];
pub(super) const OUTCOMES: [&str; 4] = ["stored", "busy", "refused", "failed"];

pub(super) struct Instruments {
    pub records: Counter<u64>,
    pub lost: Counter<u64>,
    pub syscalls: Counter<u64>,
    pub suppressed: Counter<u64>,
    pub uploads: Counter<u64>,
    pub uploaded: Counter<u64>,
    pub lag: Histogram<f64>,
    pub requests: Histogram<f64>,
}

impl Instruments {
    pub fn new(meter: &Meter) -> Self {
        let counter = |name, what| meter.u64_counter(name).with_description(what);
        let seconds = |name, what, bounds: &[f64]| {
            meter
                .f64_histogram(name)
                .with_description(what)
                .with_unit("s")
                .with_boundaries(bounds.to_vec())
                .build()
        };
        let all = Self {
            records: counter("backtrail.records", "Records that have been read from live logs")
                .build(),
            lost: counter("backtrail.kernel.lost", "Events that the kernel could not record")
                .build(),
            syscalls: counter("backtrail.syscalls", "System calls that were made in scope").build(),
            suppressed: counter("backtrail.suppressed", "Events that reduction has dropped")
                .build(),
            uploads: counter("backtrail.uploads", "Pieces of logs that agents have sent").build(),
            uploaded: counter("backtrail.upload", "What has been stored of them")
                .with_unit("By")
                .build(),
            lag: seconds(
                "backtrail.ingest.lag",
                "The age of a host's newest records when they can be asked about",
                &LAG_SECONDS,
            ),
            requests: seconds(
                "http.server.request.duration",
                "Until the first byte of the answer",
                &REQUEST_SECONDS,
            ),
        };
        // A series that appears with its first event shows no increase for it.
        [&all.records, &all.lost, &all.syscalls, &all.uploaded]
            .iter()
            .for_each(|it| it.add(0, &[]));
        OUTCOMES
            .iter()
            .for_each(|&outcome| all.uploads.add(0, &[KeyValue::new("outcome", outcome)]));
        all
    }
}

/// Adds those that are read when they are asked for.
pub(super) fn observe(meter: &Meter, fleet: &Weak<Fleet>, graph: Graph) {
    let agents = || {
        let fleet = fleet.clone();
        move || {
            let all = fleet.upgrade().into_iter().flat_map(|fleet| fleet.own_statuses());
            all.filter(|agent| agent.state != AgentState::Revoked)
        }
    };
    let all = agents();
    let states = [AgentState::Live, AgentState::Behind, AgentState::Silent, AgentState::Stopped];
    meter
        .u64_observable_gauge("backtrail.agents")
        .with_description("Enrolled agents")
        .with_callback(move |gauge| {
            let found = Vec::from_iter(all().map(|agent| agent.state));
            for state in states {
                gauge.observe(
                    found.iter().filter(|&&it| it == state).count() as u64,
                    &[KeyValue::new("state", state.name())],
                );
            }
        })
        .build();
    let bytes = |name, what, read: Box<dyn Fn() -> u64 + Send + Sync>| {
        meter
            .u64_observable_gauge(name)
            .with_description(what)
            .with_unit("By")
            .with_callback(move |gauge| gauge.observe(read(), &[]))
            .build()
    };
    let sum = |part: fn(AgentStatus) -> u64| {
        let all = agents();
        Box::new(move || all().map(part).fold(0, u64::saturating_add))
    };
    bytes("backtrail.spool", "What waits on all hosts", sum(|agent| agent.spool_bytes));
    bytes(
        "backtrail.ingest.backlog",
        "What has come and has yet to be read",
        sum(|agent| agent.backlog_bytes),
    );
    bytes(
        "backtrail.store",
        "The graph on disk",
        Box::new(move || graph.bytes_on_disk().unwrap_or(0)),
    );
    let all = agents();
    meter
        .f64_observable_gauge("backtrail.spool.fill.max")
        .with_description("How full the fullest spool is, from 0 to 1")
        .with_callback(move |gauge| {
            let fills =
                all().map(|agent| agent.spool_bytes as f64 / agent.spool_capacity.max(1) as f64);
            gauge.observe(fills.fold(0.0, f64::max).min(1.0), &[]);
        })
        .build();
}
