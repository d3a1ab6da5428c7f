//! The logs that `record` and `serve --collect` write into a store's `logs` directory, named by their sessions.
//!
//! A recorder holds a lock on its log until that is imported. So a log that is unlocked and not finished in
//! the graph has been left by a recorder that was killed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use backtrail_event::Header;
use backtrail_graph::{Graph, SourceOrigin};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Import, Policy, RedactionSettings};

/// A thread that waits for recovery must not skip a log because another thread has locked it.
static RECOVERY_LOCK: Mutex<()> = Mutex::new(());

/// What whoever recovers a log must know of its recorder's flags. Settings that are the default are not saved.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecorderSettings {
    pub redaction: RedactionSettings,
    pub is_for_cluster: bool,
}

pub fn settings_path(log: &Path) -> PathBuf {
    log.with_extension("json")
}

/// Call this before anything is written to a new log. The lock lasts until `file` and its clones are closed.
pub fn claim(file: &File, path: &Path, settings: &RecorderSettings) -> io::Result<()> {
    file.lock()?;
    if *settings == RecorderSettings::default() {
        return Ok(());
    }
    let saved = File::create(settings_path(path))?;
    serde_json::to_writer(&saved, settings)?;
    saved.sync_all()
}

fn read_settings(log: &Path) -> io::Result<RecorderSettings> {
    match fs::read(settings_path(log)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(RecorderSettings::default()),
        read => Ok(serde_json::from_slice(&read?)?),
    }
}

/// Imports the logs that killed recorders have left, oldest first. Returns a message for each that failed.
pub fn recover(graph: &Graph, policy: &Policy, directory: &Path) -> Vec<String> {
    let _turn = RECOVERY_LOCK.lock();
    // For each session that the store has recorded, whether it is finished.
    let mut sessions = HashMap::<String, bool>::new();
    for source in graph.sources_where(|source| source.id.origin == SourceOrigin::Collector) {
        *sessions.entry(source.id.name.clone()).or_default() |= source.state.is_finished();
    }
    let mut left = Vec::new();
    for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let name = path.file_name().and_then(|name| name.to_str());
        let Some(session) = name.and_then(|name| name.strip_suffix(".btl")) else { continue };
        let is_finished = sessions.get(session).copied();
        if is_finished == Some(true) {
            continue;
        }
        // A log without a whole header has nothing to import.
        let header = File::open(&path).ok().and_then(|mut file| Header::read(&mut file).ok());
        if let Some((header, _)) = header.filter(|(header, _)| header.session == session) {
            left.push((header.wall_ns, path, is_finished.is_some()));
        }
    }
    left.sort();
    let failures = left.into_iter().filter_map(|(_, path, is_begun)| {
        let error = recover_one(graph, policy, &path, is_begun).err()?;
        Some(format!("cannot import {path:?}, which a recorder has left: {error}"))
    });
    failures.collect()
}

fn recover_one(
    graph: &Graph,
    policy: &Policy,
    path: &Path,
    is_begun: bool,
) -> Result<(), Box<dyn std::error::Error>> {
    let file = File::open(path)?;
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => return Ok(()),
        locked => locked?,
    }
    let settings = read_settings(path)?;
    // One data directory can serve both its own graph and a cluster.
    if !is_begun && settings.is_for_cluster != graph.is_shared() {
        return Ok(());
    }
    let policy = policy.tightened(&settings.redaction);
    let import = Import { policy, origin: SourceOrigin::Collector, ..Import::default() };
    import.run(graph, BufReader::new(&file))?;
    Ok(())
}
