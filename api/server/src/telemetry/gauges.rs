//! The gauges, whose values are computed from the fleet and the graph at each scrape or export.

use backtrail_graph::Graph;
use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;
use strum::IntoEnumIterator;

use crate::fleet::{AgentState, AgentStatus};

/// Registers all gauges. Revoked agents count in none of them.
pub(super) fn register(
    meter: &Meter,
    list_agents: impl Fn() -> Vec<AgentStatus> + Clone + Send + Sync + 'static,
    graph: Graph,
) {
    let active_agents =
        move || list_agents().into_iter().filter(|agent| agent.state != AgentState::Revoked);

    let agents = active_agents.clone();
    meter
        .u64_observable_gauge("backtrail.agents")
        .with_description("Enrolled agents")
        .with_callback(move |gauge| {
            let states: Vec<_> = agents().map(|agent| agent.state).collect();
            for state in AgentState::iter().filter(|&state| state != AgentState::Revoked) {
                let count = states.iter().filter(|&&other| other == state).count();
                gauge.observe(count as u64, &[KeyValue::new("state", <&str>::from(state))]);
            }
        })
        .build();

    let sum_over_agents = |field: fn(AgentStatus) -> u64| {
        let agents = active_agents.clone();
        move || agents().map(field).fold(0, u64::saturating_add)
    };
    register_bytes(
        meter,
        "backtrail.spool",
        "Bytes that wait in the spools of all agents",
        sum_over_agents(|agent| agent.spool_bytes),
    );
    register_bytes(
        meter,
        "backtrail.ingest.backlog",
        "Bytes that have been received and not yet read",
        sum_over_agents(|agent| agent.backlog_bytes),
    );
    register_bytes(meter, "backtrail.store", "Size of the graph on disk", move || {
        graph.bytes_on_disk().unwrap_or(0)
    });

    meter
        .f64_observable_gauge("backtrail.spool.fill.max")
        .with_description("How full the fullest spool is, from 0 to 1")
        .with_callback(move |gauge| {
            let fills = active_agents()
                .map(|agent| agent.spool_bytes as f64 / agent.spool_capacity.max(1) as f64);
            gauge.observe(fills.fold(0.0, f64::max).min(1.0), &[]);
        })
        .build();
}

fn register_bytes(
    meter: &Meter,
    name: &'static str,
    description: &'static str,
    read: impl Fn() -> u64 + Send + Sync + 'static,
) {
    meter
        .u64_observable_gauge(name)
        .with_description(description)
        .with_unit("By")
        .with_callback(move |gauge| gauge.observe(read(), &[]))
        .build();
}
