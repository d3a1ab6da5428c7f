//! Times `backtrail import`, and checks what it leaves.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::generate::Contents;
use crate::{child, host};

const LIMIT: Duration = Duration::from_secs(3600);
/// How far `status` may be from the folder's size: this share of it, and the engine's own files.
const TOLERANCE: (f64, u64) = (0.02, 4 << 20);

#[derive(Serialize)]
pub struct Import {
    pub seconds: f64,
    pub records_per_second: f64,
    pub peak_rss: u64,
    pub log_bytes: u64,
    pub status_bytes: u64,
    /// The blocks that the store's folder takes.
    pub disk_bytes: u64,
    pub bytes_per_edge: f64,
}

#[derive(Deserialize)]
struct Imports {
    imports: [Imported; 1],
}

#[derive(Deserialize)]
struct Imported {
    records: u64,
}

#[derive(Deserialize)]
struct Status {
    edges: u64,
    bytes: u64,
}

impl Import {
    pub fn is_status_true(&self) -> bool {
        let allowed = (self.disk_bytes as f64 * TOLERANCE.0) as u64 + TOLERANCE.1;
        self.status_bytes.abs_diff(self.disk_bytes) <= allowed
    }
}

/// A store's settings, if it has any, lie beside it.
pub fn settings_of(data: &Path) -> PathBuf {
    data.with_extension("toml")
}

pub fn backtrail(binary: &Path, data: &Path, subcommand: &str) -> Command {
    let mut command = Command::new(binary);
    if settings_of(data).exists() {
        command.arg("--config").arg(settings_of(data));
    }
    command.arg("--data").arg(data).args(["--format", "json", subcommand]);
    command
}

pub fn measure(binary: &Path, data: &Path, log: &Path, contents: &Contents) -> Result<Import> {
    let (start, mut peak_rss) = (Instant::now(), 0);
    let report = child::watch(backtrail(binary, data, "import").arg(log), LIMIT, |pid| {
        peak_rss = host::peak_rss(pid).unwrap_or(peak_rss);
    })?;
    let seconds = start.elapsed().as_secs_f64();
    let Imports { imports: [Imported { records }] } =
        serde_json::from_str(&report).context("cannot parse `backtrail import`")?;
    let Status { edges, bytes } =
        serde_json::from_str(&child::output(&mut backtrail(binary, data, "status"))?)
            .context("cannot parse `backtrail status`")?;
    ensure!(
        (records, edges) == (contents.records, contents.edges),
        "the log has {} records and {} edges, but Backtrail counts {records} and {edges}",
        contents.records,
        contents.edges
    );
    // One on a cluster has no folder.
    let disk_bytes = if data.exists() { disk_bytes(data)? } else { bytes };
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
