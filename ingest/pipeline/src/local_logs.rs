//! Locks and recovers the logs that `record` and `serve --collect` write to `logs/SESSION.btl` in
//! a store's directory.
//!
//! A recorder holds a lock on its log until the log is imported. So if a log is unlocked and its
//! source in the graph is not finished, its recorder was killed, and [`recover`] imports it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use backtrail_event::Header;
use backtrail_graph::{Graph, SourceOrigin};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Import, Policy, RedactionSettings};

/// Serializes recoveries. A thread that needs the logs recovered must wait for another thread that
/// is importing one, and not skip that log because it is locked.
static RECOVERY_LOCK: Mutex<()> = Mutex::new(());

/// The recorder's flags that are needed to recover its log. They are stored as JSON beside the log,
/// unless all of them have their default values.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecorderSettings {
    pub redaction: RedactionSettings,
    /// Whether the log is meant for a cluster, and not for the data directory's own graph.
    pub is_for_cluster: bool,
}

/// A log whose source in the graph is missing or unfinished. Logs sort by their start times.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct UnfinishedLog {
    start_wall_ns: u64,
    path: PathBuf,
    is_partly_imported: bool,
}

/// Returns the path of the file that holds the [`RecorderSettings`] of `log`.
pub fn settings_path(log: &Path) -> PathBuf {
    log.with_extension("json")
}

/// Locks a new log and stores its recorder's settings. Call this before anything is written to the
/// log. The lock lasts until `file` and all its clones are closed.
pub fn claim(file: &File, path: &Path, settings: &RecorderSettings) -> io::Result<()> {
    file.lock()?;
    if *settings == RecorderSettings::default() {
        return Ok(());
    }
    let settings_file = File::create(settings_path(path))?;
    serde_json::to_writer(&settings_file, settings)?;
    settings_file.sync_all()
}

fn read_settings(log: &Path) -> io::Result<RecorderSettings> {
    match fs::read(settings_path(log)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(RecorderSettings::default()),
        read => Ok(serde_json::from_slice(&read?)?),
    }
}

/// Imports the logs that killed recorders have left in `dir`, oldest first. Returns an error message
/// for each log that could not be imported.
pub fn recover(graph: &Graph, policy: &Policy, dir: &Path) -> Vec<String> {
    let _guard = RECOVERY_LOCK.lock();
    let mut failures = Vec::new();
    for log in unfinished_logs(graph, dir) {
        if let Err(error) = recover_one(graph, policy, &log) {
            let path = &log.path;
            failures.push(format!(
                "cannot import {path:?}, the log of a recorder that was interrupted: {error}"
            ));
        }
    }
    failures
}

/// Lists the unfinished logs in `dir`, oldest first. The list includes those of running recorders.
fn unfinished_logs(graph: &Graph, dir: &Path) -> Vec<UnfinishedLog> {
    let mut is_finished_by_session = HashMap::<String, bool>::new();
    for source in graph.sources_where(|source| source.id.origin == SourceOrigin::Collector) {
        *is_finished_by_session.entry(source.id.name.clone()).or_default() |=
            source.state.is_finished();
    }
    let mut logs = Vec::new();
    for path in fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let name = path.file_name().and_then(|name| name.to_str());
        let Some(session) = name.and_then(|name| name.strip_suffix(".btl")) else { continue };
        let is_finished = is_finished_by_session.get(session).copied();
        if is_finished == Some(true) {
            continue;
        }
        // A log without a whole header has nothing to import.
        let header = File::open(&path).ok().and_then(|mut file| Header::read(&mut file).ok());
        if let Some((header, _)) = header
            && header.session == session
        {
            let is_partly_imported = is_finished.is_some();
            logs.push(UnfinishedLog { start_wall_ns: header.wall_ns, path, is_partly_imported });
        }
    }
    logs.sort();
    logs
}

/// Imports one log, unless its recorder is still running or it is meant for another graph.
fn recover_one(
    graph: &Graph,
    policy: &Policy,
    log: &UnfinishedLog,
) -> Result<(), Box<dyn std::error::Error>> {
    let UnfinishedLog { path, is_partly_imported, .. } = log;
    let file = File::open(path)?;
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => return Ok(()),
        locked => locked?,
    }
    let settings = read_settings(path)?;
    // One data directory can serve both its own graph and a cluster.
    if !is_partly_imported && settings.is_for_cluster != graph.shared().is_some() {
        return Ok(());
    }
    let policy = policy.tightened(&settings.redaction);
    let import = Import { policy, origin: SourceOrigin::Collector, ..Import::default() };
    import.run(graph, BufReader::new(&file))?;
    Ok(())
}
