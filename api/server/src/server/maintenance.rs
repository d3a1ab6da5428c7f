//! The server's maintenance thread. Once a minute it imports the logs that killed recorders have
//! left and applies retention. In between, it rebuilds the indexes of outdated slices.
//!
//! *Retention* drops the oldest data. A *slice* is a stored batch of edges and facts.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use backtrail_graph::retention::{self, RetentionPolicy};
use backtrail_graph::{Graph, Time};
use backtrail_ingest::{Policy, local_logs};
use tracing::{debug, error, instrument, warn};

use crate::data_dir::{log_pruning, logs};
use crate::ownership::Leadership;
use crate::telemetry::LastingError;

/// The warning for a store that retention cannot shrink to its size limit.
pub const STORE_TOO_LARGE: &str = "the store is over --max-size, \
    and the rest is held, imported (see --drop-imports) or still alive";

const ROUND_INTERVAL: Duration = Duration::from_secs(60);
/// The pause after each reindexed slice, which lets other writers commit.
const REINDEX_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Maintenance {
    pub graph: Graph,
    /// The ingest policy for recovered logs.
    pub policy: Policy,
    /// Only the leader of a cluster prunes and reindexes. Every server recovers its own logs.
    pub leadership: Arc<Leadership>,
    pub data_dir: PathBuf,
    pub retention: RetentionPolicy,
    /// How long agents' sealed logs are kept as evidence.
    pub keep_originals: Duration,
}

pub(super) struct MaintenanceThread {
    /// Nothing is ever sent. Dropping the sender tells the thread to stop.
    stop_sender: Sender<()>,
    handle: JoinHandle<()>,
}

impl MaintenanceThread {
    /// Stops the thread, and blocks until it has finished its current step.
    pub fn stop(self) -> Result<()> {
        drop(self.stop_sender);
        self.handle.join().map_err(|_| anyhow!("retention has failed"))
    }
}

/// Sleeps for `duration` or until the thread is told to stop. Returns whether to carry on.
fn sleep_unless_stopped(stop: &Receiver<()>, duration: Duration) -> bool {
    stop.recv_timeout(duration) == Err(RecvTimeoutError::Timeout)
}

impl Maintenance {
    pub fn spawn(self) -> MaintenanceThread {
        let (stop_sender, stop_receiver) = mpsc::channel();
        MaintenanceThread { stop_sender, handle: thread::spawn(move || self.run(&stop_receiver)) }
    }

    /// Runs rounds until it is told to stop. A failure that lasts is logged only once.
    fn run(self, stop: &Receiver<()>) {
        let mut recovery_failures = Vec::new();
        let mut retention_error = LastingError::default();
        let mut was_too_large = false;
        loop {
            recovery_failures = self.recover_logs(&recovery_failures);

            let pruned = self.apply_retention();
            let is_too_large = matches!(pruned, Ok(true));
            if is_too_large && !was_too_large {
                warn!("{STORE_TOO_LARGE}");
            }
            was_too_large = is_too_large;
            if let Some(error) = retention_error.update(pruned.err()) {
                error!("retention has failed, and will be tried again: {error}");
            }

            if !self.reindex_until_next_round(stop) {
                return;
            }
        }
    }

    /// Imports abandoned logs, and returns the failures. Only those not in `known_failures` are
    /// logged.
    fn recover_logs(&self, known_failures: &[String]) -> Vec<String> {
        let failures = local_logs::recover(&self.graph, &self.policy, &logs::dir(&self.data_dir));
        for failure in failures.iter().filter(|failure| !known_failures.contains(failure)) {
            error!("{failure}");
        }
        failures
    }

    /// Deletes expired data, and returns whether the store is still over its size limit.
    #[instrument(name = "retention", level = "debug", skip_all)]
    fn apply_retention(&self) -> Result<bool> {
        if !self.leadership.is_leader() {
            return Ok(false);
        }
        self.graph.sweep(Time::now())?;
        let originals_cutoff = retention::age_cutoff(Some(self.keep_originals), Time::now());
        self.graph.expire_originals(originals_cutoff)?;
        if self.retention == RetentionPolicy::default() {
            return Ok(false);
        }
        let report = retention::prune(&self.graph, &self.retention, Time::now())?;
        debug!(slices = report.slices, edges = report.edges, bytes_left = report.bytes, "pruned");
        log_pruning::free_space(&self.data_dir, &report.prunable_logs)?;
        Ok(report.is_too_large)
    }

    /// Reindexes outdated slices, and then sleeps until the next round is due. Returns whether to
    /// carry on.
    fn reindex_until_next_round(&self, stop: &Receiver<()>) -> bool {
        let next_round = Instant::now() + ROUND_INTERVAL;
        while Instant::now() < next_round && self.leadership.is_leader() {
            match self.graph.reindex_one() {
                Ok(true) => debug!("reindexed a slice"),
                Ok(false) => break,
                Err(error) => {
                    error!("reindexing has failed, and will be tried again: {error}");
                    break;
                }
            }
            if !sleep_unless_stopped(stop, REINDEX_PAUSE) {
                return false;
            }
        }
        sleep_unless_stopped(stop, next_round.saturating_duration_since(Instant::now()))
    }
}
