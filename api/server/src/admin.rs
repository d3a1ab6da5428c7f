//! The commands that change the store, such as pruning and restoring.
//!
//! The command line executes them itself, or posts them to the server that has the store open. A
//! server accepts those under `/owner` only on the private socket of the store's owner.
//!
//! A *hold* protects one host's data for a time range from *retention*, which drops the oldest
//! data.

use std::path::PathBuf;

use backtrail_graph::maintenance::{self, CopyStats};
use backtrail_graph::retention::{self, PruneReport, RetentionPolicy};
use backtrail_graph::{Graph, Hold, Result, Time};
use backtrail_ingest::{Policy, local_logs};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A change to the store that can be sent to a server as a JSON body.
pub trait AdminCommand: Serialize + DeserializeOwned + Send + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;
    /// The path that the command is posted to.
    const ROUTE: &str;

    /// Applies the change, and blocks until it is done. `policy` governs any log that is read.
    fn execute(self, graph: &Graph, policy: &Policy) -> Result<Self::Reply>;
}

/// Executing a hold adds it to the store.
impl AdminCommand for Hold {
    type Reply = Self;
    const ROUTE: &str = "/owner/hold";

    fn execute(self, graph: &Graph, _: &Policy) -> Result<Self> {
        retention::add_hold(graph, &self)?;
        Ok(self)
    }
}

/// Releases a hold.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct ReleaseHold {
    pub id: String,
}

impl AdminCommand for ReleaseHold {
    type Reply = Hold;
    const ROUTE: &str = "/owner/release";

    fn execute(self, graph: &Graph, _: &Policy) -> Result<Hold> {
        retention::release_hold(graph, &self.id)
    }
}

/// Executing a retention policy prunes the store once.
impl AdminCommand for RetentionPolicy {
    type Reply = PruneReport;
    const ROUTE: &str = "/owner/prune";

    fn execute(self, graph: &Graph, _: &Policy) -> Result<PruneReport> {
        retention::prune(graph, &self, Time::now())
    }
}

/// Copies into the graph whatever a backup has and the graph lacks.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Restore {
    pub backup_dir: PathBuf,
}

impl AdminCommand for Restore {
    type Reply = CopyStats;
    const ROUTE: &str = "/owner/restore";

    fn execute(self, graph: &Graph, _: &Policy) -> Result<CopyStats> {
        maintenance::copy(&Graph::open_read_only(&self.backup_dir)?, graph)
    }
}

/// Imports the logs that killed recorders have left. The reply has a message for each log that
/// could not be imported.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct RecoverLogs {
    pub logs_dir: PathBuf,
}

impl AdminCommand for RecoverLogs {
    type Reply = Vec<String>;
    const ROUTE: &str = "/owner/recover-logs";

    fn execute(self, graph: &Graph, policy: &Policy) -> Result<Vec<String>> {
        graph.refresh()?;
        Ok(local_logs::recover(graph, policy, &self.logs_dir))
    }
}
