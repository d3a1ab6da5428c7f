//! Fencing for a store that several processes write to, each of which may believe that some work is its own.
//!
//! A *fence* is a name with a number that only rises. A process raises the fence when it takes the work
//! over, and the store then refuses every commit that comes with an earlier number.

use super::{Graph, HeldFence};
use crate::store::Change;
use crate::{Error, Result};

/// The capability to take work over from other processes, which only a store on a cluster has.
#[derive(Clone)]
pub struct SharedStore {
    graph: Graph,
}

impl SharedStore {
    /// Returns a fence's latest number, which is 0 if it has never been raised.
    pub fn fence_number(&self, name: &str) -> Result<u64> {
        Ok(self.graph.latest_manifest()?.fence_number(name))
    }

    /// Raises a fence to `number`, and returns a handle that can write until the fence is raised again.
    /// Fails with `Error::TakenOver` if the fence has already reached that number.
    pub fn raise_fence(&self, name: &str, number: u64) -> Result<Graph> {
        let raise = vec![Change::Fence(name.to_owned(), number)];
        if !self.graph.commit_changes_if(raise, |manifest| manifest.fence_number(name) < number)? {
            return Err(Error::TakenOver);
        }
        Ok(self.graph.with_fences([HeldFence { name: name.to_owned(), number }]))
    }
}

impl Graph {
    /// Returns the capability of a store that other processes may write to, or `None` if none can.
    pub fn shared(&self) -> Option<SharedStore> {
        self.store.backend.replication().map(|_| SharedStore { graph: self.clone() })
    }

    /// Returns the name of the fence that a server raises when it takes over a host's uploads.
    pub fn host_fence_name(host: &str) -> String {
        format!("host {host}")
    }

    /// Returns the name of the fence that a `SourceWriter` raises.
    pub(crate) fn source_fence_name(source_key: &str) -> String {
        format!("source {source_key}")
    }

    /// Returns a handle that can write only while none of the named fences has ever been raised.
    pub(crate) fn with_unraised_fences(&self, names: impl Iterator<Item = String>) -> Self {
        self.with_fences(names.map(|name| HeldFence { name, number: 0 }))
    }

    fn with_fences(&self, added: impl IntoIterator<Item = HeldFence>) -> Self {
        let fences = self.fences.iter().cloned().chain(added).collect();
        Self { store: self.store.clone(), fences }
    }
}
