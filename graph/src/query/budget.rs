//! What one query may spend.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::object::Object;
use crate::{Error, Result};

/// What a node and an edge take while they are found, shown and written out, beside their facts.
const NODE_BYTES: usize = 2000;
pub(super) const EDGE_BYTES: usize = 500;

/// Each is named as the flag that raises it. Of several that were hit, an answer names the last here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Depth,
    MaxNodes,
    MaxMemory,
    Timeout,
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(["depth", "max-nodes", "max-memory", "timeout"][*self as usize])
    }
}

/// Stops a query from another thread.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[derive(Clone, Debug)]
pub struct Budget {
    pub timeout: Duration,
    /// It is reckoned from what has been found, so an answer is the same on every machine.
    pub max_memory: usize,
    pub cancel: CancelToken,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            max_memory: 256 << 20,
            cancel: CancelToken::default(),
        }
    }
}

impl Budget {
    /// How many roots leave as much memory again for what they lead to.
    pub(super) fn max_nodes(&self) -> usize {
        self.max_memory / NODE_BYTES / 2
    }
}

pub(super) struct Meter<'a> {
    budget: &'a Budget,
    start: Instant,
    bytes: Cell<usize>,
}

impl<'a> Meter<'a> {
    pub fn start(budget: &'a Budget) -> Self {
        Self { budget, start: Instant::now(), bytes: Cell::new(0) }
    }

    /// With the time that is left, and all of the memory.
    pub fn afresh(&self) -> Self {
        Self { bytes: Cell::new(0), ..*self }
    }

    pub fn spend(&self, bytes: usize) {
        self.bytes.set(self.bytes.get().saturating_add(bytes));
    }

    pub fn spend_on_node(&self, object: &Object) {
        self.spend(NODE_BYTES + 2 * object.rendered_bytes());
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.bytes.get() > self.budget.max_memory
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.budget.cancel.0.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// The limit that has been reached, if any.
    pub fn check(&self) -> Result<Option<Limit>> {
        self.check_cancelled()?;
        let timeout = (self.start.elapsed() > self.budget.timeout).then_some(Limit::Timeout);
        Ok(self.is_out_of_memory().then_some(Limit::MaxMemory).or(timeout))
    }
}
