//! A server's upkeep, on a thread of its own: retention, new indexes for old slices, and the recovery of
//! the logs that killed recorders have left.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use backtrail_api::Desk;
use backtrail_graph::retention::{self, RetentionPolicy};
use backtrail_graph::{Graph, Time};
use backtrail_ingest::{Policy, local_logs};

use super::keep::TOO_LARGE;
use crate::{output, spent};

const PRUNE_EVERY: Duration = Duration::from_secs(60);
/// The pause after each slice that is reindexed lets other writers commit.
const REINDEX_PAUSE: Duration = Duration::from_millis(100);

pub struct Pruner {
    pub graph: Graph,
    pub policy: Policy,
    pub desk: Arc<Desk>,
    pub data: PathBuf,
    pub retention: RetentionPolicy,
    pub keep_originals: Duration,
}

impl Pruner {
    /// Returns whether the store is still too large.
    fn prune(&self) -> Result<bool> {
        if !self.desk.is_leading() {
            return Ok(false);
        }
        self.graph.sweep(Time::now())?;
        self.graph
            .expire_originals(retention::age_cutoff(Some(self.keep_originals), Time::now()))?;
        if self.retention == RetentionPolicy::default() {
            return Ok(false);
        }
        let done = retention::prune(&self.graph, &self.retention, Time::now())?;
        spent::free(&self.data, &done.prunable_logs).map(|()| done.is_too_large)
    }

    /// Reindexes slices until the next round is due. Returns false if the server is stopping.
    fn reindex_and_wait(&self, stopped: &Receiver<()>) -> bool {
        let deadline = Instant::now() + PRUNE_EVERY;
        let wait = |timeout| stopped.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout);
        while Instant::now() < deadline && self.desk.is_leading() {
            match self.graph.reindex_one() {
                Ok(true) if wait(REINDEX_PAUSE) => {}
                Ok(true) => return false,
                Ok(false) => break,
                Err(error) => {
                    output::warn(format!(
                        "reindexing has failed, and will be tried again: {error}"
                    ));
                    break;
                }
            }
        }
        wait(deadline.saturating_duration_since(Instant::now()))
    }

    /// Each trouble is told once, for as long as it lasts.
    pub fn run(self, stopped: &Receiver<()>) {
        let mut last = None;
        let mut last_failures = Vec::new();
        loop {
            let failures = local_logs::recover(&self.graph, &self.policy, &self.data.join("logs"));
            failures.iter().filter(|it| !last_failures.contains(*it)).for_each(output::warn);
            last_failures = failures;
            let trouble = match self.prune() {
                Ok(is_too_large) => is_too_large.then(|| TOO_LARGE.to_owned()),
                Err(error) => {
                    Some(format!("retention has failed, and will be tried again: {error:#}"))
                }
            };
            if trouble != last
                && let Some(new) = &trouble
            {
                output::warn(new);
            }
            last = trouble;
            if !self.reindex_and_wait(stopped) {
                break;
            }
        }
    }
}
