//! In a cluster, several processes may each believe that some work is theirs. A *fence* is a name with a number that
//! only rises, and the store refuses a commit that comes with an earlier one.

use std::sync::Arc;

use super::{Change, Graph};
use crate::{Error, Result};

impl Graph {
    /// The name of the one that a server raises when it takes a host's uploads.
    pub fn host_fence_name(host: &str) -> String {
        format!("host {host}")
    }

    /// The name of the one that a `SourceWriter` raises.
    pub(crate) fn source_fence_name(source: &str) -> String {
        format!("source {source}")
    }

    /// Returns a handle that writes only while none of these has ever been raised.
    pub(crate) fn with_unraised_fences(&self, names: impl Iterator<Item = String>) -> Self {
        let fences = self.fences.iter().cloned().chain(names.map(|name| (name, 0)));
        Self { store: self.store.clone(), fences: Arc::from_iter(fences) }
    }

    /// 0 if it has never been raised.
    pub fn fence_number(&self, name: &str) -> Result<u64> {
        Ok(self.latest_manifest()?.fence_number(name))
    }

    /// Raises a fence, and returns a handle that writes until that is raised again.
    pub fn raise_fence(&self, name: &str, number: u64) -> Result<Self> {
        if !self.is_shared() {
            return Ok(self.clone());
        }
        let raise = vec![Change::Fence(name.to_owned(), number)];
        if !self.commit_changes_if(raise, |manifest| manifest.fence_number(name) < number)? {
            return Err(Error::TakenOver);
        }
        let fences = self.fences.iter().cloned().chain([(name.to_owned(), number)]);
        Ok(Self { store: self.store.clone(), fences: Arc::from_iter(fences) })
    }
}
