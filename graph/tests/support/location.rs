//! Gives a test a new, empty store. That is in a temporary directory, or on the cluster that
//! `make test-cluster` names in `$BACKTRAIL_TEST_CLUSTER`, so the same tests cover both backends.

use backtrail_graph::{ClusterAddress, Graph};
use tempfile::TempDir;

/// Where a test's store is. Dropping this deletes the directory, so it must outlast the store's graphs.
pub struct StoreLocation {
    dir: TempDir,
    cluster: Option<ClusterAddress>,
}

impl StoreLocation {
    /// Creates a store, and returns it opened for writing.
    pub fn new() -> (Graph, Self) {
        let keyspace_url = std::env::var("BACKTRAIL_TEST_CLUSTER").ok();
        let cluster =
            keyspace_url.map(|url| format!("{url}/s{}", fastrand::u64(..)).parse().unwrap());
        let location = Self { dir: tempfile::tempdir().unwrap(), cluster };
        (location.open(true), location)
    }

    pub fn open(&self, is_for_writing: bool) -> Graph {
        match &self.cluster {
            Some(address) => Graph::connect(address, is_for_writing),
            None if is_for_writing => Graph::open(self.dir.path()),
            None => Graph::open_read_only(self.dir.path()),
        }
        .unwrap()
    }
}
