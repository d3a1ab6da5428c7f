//! Times `backtrail import` on a generated log, and checks that the store then has all of the log's
//! records and edges.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::generate::Contents;
use crate::{backtrail, child, host};

const IMPORT_TIMEOUT: Duration = Duration::from_secs(3600);
/// The share of the directory's size by which the size in `backtrail status` may differ from it.
const TOLERANCE_SHARE: f64 = 0.02;
/// A further allowance for the storage engine's own files.
const TOLERANCE_BYTES: u64 = 4 << 20;

#[derive(Serialize)]
pub struct Import {
    pub seconds: f64,
    pub records_per_second: f64,
    pub peak_rss: u64,
    pub log_bytes: u64,
    /// The size of the store according to `backtrail status`.
    pub status_bytes: u64,
    /// The size of the blocks that the store's `graph` directory takes.
    pub disk_bytes: u64,
    pub bytes_per_edge: f64,
}

#[derive(Deserialize)]
struct ImportOutput {
    imports: [ImportedLog; 1],
}

#[derive(Deserialize)]
struct ImportedLog {
    records: u64,
}

#[derive(Deserialize)]
struct StatusOutput {
    edges: u64,
    bytes: u64,
}

impl Import {
    /// Returns whether `backtrail status` reports about the size that the store takes on disk.
    pub fn is_status_accurate(&self) -> bool {
        let allowed = (self.disk_bytes as f64 * TOLERANCE_SHARE) as u64 + TOLERANCE_BYTES;
        self.status_bytes.abs_diff(self.disk_bytes) <= allowed
    }
}

pub fn measure(binary: &Path, data_dir: &Path, log: &Path, contents: &Contents) -> Result<Import> {
    let start = Instant::now();
    let mut peak_rss = 0;
    let report = child::watch(
        backtrail::command(binary, data_dir, "import").arg(log),
        IMPORT_TIMEOUT,
        |pid| {
            peak_rss = host::peak_rss(pid).unwrap_or(peak_rss);
        },
    )?;
    let seconds = start.elapsed().as_secs_f64();
    let ImportOutput { imports: [ImportedLog { records }] } =
        serde_json::from_str(&report).context("cannot parse `backtrail import`")?;
    let StatusOutput { edges, bytes } =
        serde_json::from_str(&child::output(&mut backtrail::command(binary, data_dir, "status"))?)
            .context("cannot parse `backtrail status`")?;
    ensure!(
        (records, edges) == (contents.records, contents.edges),
        "the log has {} records and {} edges, but Backtrail counts {records} and {edges}",
        contents.records,
        contents.edges
    );
    // A store on a cluster has no directory.
    let graph_dir = data_dir.join("graph");
    let disk_bytes = if graph_dir.exists() { disk_bytes(&graph_dir)? } else { bytes };
    Ok(Import {
        seconds,
        records_per_second: records as f64 / seconds,
        peak_rss,
        log_bytes: fs::metadata(log)?.len(),
        status_bytes: bytes,
        disk_bytes,
        bytes_per_edge: disk_bytes as f64 / edges as f64,
    })
}

fn disk_bytes(path: &Path) -> Result<u64> {
    let metadata = fs::symlink_metadata(path)?;
    let mut bytes = metadata.blocks() * 512;
    if metadata.is_dir() {
        for entry in fs::read_dir(path)? {
            bytes += disk_bytes(&entry?.path())?;
        }
    }
    Ok(bytes)
}
