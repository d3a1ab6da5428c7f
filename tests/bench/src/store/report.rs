//! What the store's benchmark found.

use serde::Serialize;

pub use super::alerts::Alerts;
pub use super::baseline::Load;
pub use super::import::Import;
pub use super::probes::{Outcome, Probe};
pub use super::race::Traces;
use crate::generate::Contents;
use crate::host::Host;

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    /// Smallest first.
    pub sizes: Vec<Size>,
    pub postgresql: Postgres,
    pub postgresql_over_backtrail: Ratio,
    pub largest_over_smallest: Option<Ratio>,
}

/// Memory is in bytes, and `None` for a server that has died.
#[derive(Serialize)]
pub struct Size {
    #[serde(rename = "log")]
    pub contents: Contents,
    pub generate_seconds: f64,
    pub import: Import,
    pub traces: Traces,
    pub alerts: Alerts,
    pub forward: Probe,
    pub searches: Vec<Probe>,
    pub rss_after_traces: Option<u64>,
    pub rss_at_end: Option<u64>,
}

#[derive(Serialize)]
pub struct Postgres {
    pub load: Load,
    pub traces: Traces,
}

/// Of the times that traces take.
#[derive(Serialize)]
pub struct Ratio {
    pub p50: f64,
    pub p95: f64,
}

impl Report {
    pub fn new(host: Host, sizes: Vec<Size>, load: Load, traces: Traces) -> Self {
        let Traces { p50_ms, p95_ms, .. } = sizes[0].traces;
        let over_smallest =
            |other: &Traces| Ratio { p50: other.p50_ms / p50_ms, p95: other.p95_ms / p95_ms };
        Self {
            host,
            postgresql_over_backtrail: over_smallest(&traces),
            largest_over_smallest: sizes[1..].last().map(|size| over_smallest(&size.traces)),
            sizes,
            postgresql: Postgres { load, traces },
        }
    }
}
