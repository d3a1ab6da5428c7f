//! A new store: in a folder, or on the cluster that `make test-cluster` names in `$BACKTRAIL_TEST_CLUSTER`.

use backtrail_graph::{ClusterAddress, Graph};
use tempfile::TempDir;

pub struct Place(TempDir, Option<ClusterAddress>);

impl Place {
    /// It must outlast its graph.
    pub fn new() -> (Graph, Self) {
        let keyspace = std::env::var("BACKTRAIL_TEST_CLUSTER").ok();
        let address = keyspace.map(|url| format!("{url}/s{}", fastrand::u64(..)).parse().unwrap());
        let place = Self(tempfile::tempdir().unwrap(), address);
        (place.open(true), place)
    }

    pub fn open(&self, is_for_writing: bool) -> Graph {
        match &self.1 {
            Some(address) => Graph::connect(address, is_for_writing),
            None if is_for_writing => Graph::open(self.0.path()),
            None => Graph::open_read_only(self.0.path()),
        }
        .unwrap()
    }
}
