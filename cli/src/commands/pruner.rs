//! A server's retention, and its recovery of the logs that killed recorders have left, on a thread of its own.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use backtrail_api::Desk;
use backtrail_graph::keep::{self, Retention};
use backtrail_graph::{Graph, Time};
use backtrail_ingest::{Policy, own_logs};

use super::keep::TOO_LARGE;
use crate::{output, spent};

const PRUNE_EVERY: Duration = Duration::from_secs(60);

pub struct Pruner {
    pub graph: Graph,
    pub policy: Policy,
    pub desk: Arc<Desk>,
    pub data: PathBuf,
    pub retention: Retention,
    pub keep_originals: Duration,
}

impl Pruner {
    /// Returns whether the store is still too large.
    fn prune(&self) -> Result<bool> {
        if !self.desk.is_leading() {
            return Ok(false);
        }
        self.graph.sweep(Time::now())?;
        self.graph.expire_originals(keep::horizon(Some(self.keep_originals), Time::now()))?;
        if self.retention == Retention::default() {
            return Ok(false);
        }
        let done = keep::prune(&self.graph, &self.retention, Time::now())?;
        spent::free(&self.data, &done.spent).map(|()| done.is_too_large)
    }

    /// Each trouble is told once, for as long as it lasts.
    pub fn run(self, stopped: &Receiver<()>) {
        let mut last = None;
        let mut last_failures = Vec::new();
        loop {
            let failures = own_logs::recover(&self.graph, &self.policy, &self.data.join("logs"));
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
            if stopped.recv_timeout(PRUNE_EVERY) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
    }
}
