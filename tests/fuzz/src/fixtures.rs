//! What several fuzz targets need: a valid recording, a seal key, and temporary stores.

use backtrail_event::seal::SecretKey;
use backtrail_graph::Graph;
use tempfile::TempDir;

/// The recording that `make run` uses where it cannot record.
pub const DEMO_LOG: &[u8] = include_bytes!("../../../packaging/scripts/demo.btl");

thread_local! {
    pub static SEAL_KEY: SecretKey = SecretKey::generate();
}

/// Creates a temporary directory in memory, so that no input waits for a disk.
pub fn temp_dir() -> TempDir {
    tempfile::tempdir_in("/dev/shm").expect("/dev/shm is writable")
}

/// A store that is deleted when it is dropped.
pub struct TempStore {
    pub graph: Graph,
    /// This field comes last, so that the graph is closed before its files are removed.
    _dir: TempDir,
}

impl TempStore {
    pub fn new() -> Self {
        let dir = temp_dir();
        Self { graph: Graph::open(dir.path()).expect("the directory is empty"), _dir: dir }
    }
}
