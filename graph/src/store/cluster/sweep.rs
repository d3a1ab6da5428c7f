//! A cluster's housekeeping: deletes garbage and orphaned blobs, and writes snapshots so that the log can
//! be truncated. Each step deletes first and says so in the log afterwards, so any process can do it again.
//!
//! *Garbage* is the *blobs* (large values) and *pieces* (parts of uploads) that nothing refers to
//! any more. `log.rs` explains the log and its snapshots, and `registry.rs` the registries.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashSet;

use super::blobs::{self, BlobBuilder};
use super::log::{LocalEffects, Log, segment_of, to_json};
use super::log_state::{Garbage, LogState, Registry, Step};
use super::registry::{self, NewBlob, Registrar, hour_of};
use super::session::Request;
use super::{originals, pieces};
use crate::store::Manifest;
use crate::store::blob_ref::RandomId;
use crate::{Result, Time};

/// Garbage stays this long, for the queries that began before it was retired. A server's take ten minutes at most.
const GRACE_PERIOD_NS: u64 = 15 * 60 * 1_000_000_000;
const GARBAGE_PER_ROUND: usize = 4096;
/// After this many hours, no commit is still to come for the blobs that a registry lists.
const ORPHAN_AGE_HOURS: u64 = 3;
/// A snapshot is due after this many entries, or after one for every `SLICES_PER_ENTRY` if that is more.
const MIN_ENTRIES_PER_SNAPSHOT: u64 = 1024;
const SLICES_PER_ENTRY: usize = 64;

/// Deletes the garbage whose grace period has ended by `now`.
pub fn delete_garbage(log: &Log, now: Time) -> Result<()> {
    let is_due =
        |(discarded, _): &&(Time, Garbage)| discarded.0.saturating_add(GRACE_PERIOD_NS) < now.0;
    loop {
        let (first_number, due) = log.with_state(|state, _| {
            let due = state.garbage.iter().take_while(is_due).take(GARBAGE_PER_ROUND);
            (state.first_garbage, due.cloned().collect::<Vec<_>>())
        });
        if due.is_empty() {
            return Ok(());
        }
        log.session.send_all(delete_requests(log, &due))?;
        log.append(&[Step::Swept(first_number + due.len() as u64)])?;
    }
}

/// Discarded pieces of one stream that are deleted together.
struct PieceRun {
    ends: RangeInclusive<u64>,
    last_discarded: Time,
}

/// Returns the requests that delete some garbage. Each stream's ranges of pieces are joined into one.
fn delete_requests(log: &Log, garbage: &[(Time, Garbage)]) -> Vec<Request> {
    let mut requests = Vec::new();
    let mut runs = BTreeMap::new();
    for (discarded, item) in garbage {
        match item {
            Garbage::Blob(blob) => requests.extend(blobs::delete_requests(*blob)),
            Garbage::Pieces(stream, ends) => {
                let first_run = PieceRun { ends: ends.clone(), last_discarded: *discarded };
                let run = runs.entry(stream).or_insert(first_run);
                // If the stream has begun again, the pieces from before and after that are deleted separately.
                if ends.start() < run.ends.end() && *ends != run.ends {
                    requests.extend(pieces::delete_requests(
                        log,
                        stream,
                        &run.ends,
                        run.last_discarded,
                    ));
                    run.ends = ends.clone();
                }
                run.ends = *run.ends.start()..=*ends.end();
                run.last_discarded = *discarded;
            }
        }
    }
    for (stream, run) in runs {
        requests.extend(pieces::delete_requests(log, stream, &run.ends, run.last_discarded));
    }
    requests
}

/// Returns the blobs that the log refers to. The parts of originals are not among them.
fn referenced_blobs(state: &LogState, manifest: &Manifest) -> HashSet<RandomId> {
    let mut ids = HashSet::default();
    let locations = manifest.stored_slices().filter_map(|slice| slice.location.as_ref());
    ids.extend(locations.map(|location| location.blob.id));
    for (_, garbage) in &state.garbage {
        if let Garbage::Blob(blob) = garbage {
            ids.insert(blob.id);
        }
    }
    ids.extend(state.named_blobs.values().map(|blob| blob.id));
    ids.extend(state.snapshots.iter().map(|(_, blob)| blob.id));
    ids
}

/// Deletes the *orphans*: blobs that were written, and whose commit never came. It closes the old intent
/// registries, so that no commit can come any more, and deletes what they list and nothing refers to.
pub fn delete_orphans(log: &Log, now: Time) -> Result<()> {
    let mut due = log.with_state(|state, _| state.registries.clone());
    due.retain(|_, registry| {
        !registry.has_originals && registry.hour + ORPHAN_AGE_HOURS < hour_of(now)
    });
    if due.is_empty() {
        return Ok(());
    }
    let close_steps: Vec<_> = due
        .iter()
        .map(|(&id, &registry)| Step::Registry(id, Some(Registry { is_closed: true, ..registry })))
        .collect();
    log.append(&close_steps)?;
    let (state, manifest) = log.with_state(|state, manifest| (state.clone(), manifest.clone()));
    let referenced = referenced_blobs(&state, &manifest);
    for id in due.into_keys() {
        let mut rows = registry::read_rows(log, [id], None)?;
        let arrival_hours: HashSet<_> =
            rows.iter().filter_map(|row| Some(hour_of(row.original.as_ref()?.arrived))).collect();
        let registries_of_originals =
            || originals::registries(log, |registry| arrival_hours.contains(&registry.hour));
        let mut listed_originals = HashSet::default();
        for (other_id, _) in registries_of_originals() {
            let listed = registry::read_rows(log, [other_id], None)?;
            listed_originals.extend(listed.iter().map(|row| row.blob.id));
        }
        // If held parts have meanwhile moved to a new registry, their old one may have seemed empty.
        log.refresh()?;
        if registries_of_originals().iter().any(|(id, _)| !state.registries.contains_key(id)) {
            return Ok(());
        }
        rows.retain(|row| {
            !referenced.contains(&row.blob.id) && !listed_originals.contains(&row.blob.id)
        });
        log.session
            .send_all(rows.iter().flat_map(|row| blobs::delete_requests(row.blob)).collect())?;
        registry::delete(log, id)?;
    }
    Ok(())
}

/// Writes a snapshot of the state and the manifest if enough entries have passed, and then truncates the log.
pub fn write_snapshot_if_due(log: &Log, registrar: &Registrar) -> Result<()> {
    let due = log.with_state(|state, manifest| {
        let interval =
            MIN_ENTRIES_PER_SNAPSHOT.max((manifest.slices.len() / SLICES_PER_ENTRY) as u64);
        let is_due = state.next_entry >= state.start_snapshot + interval;
        is_due.then(|| (state.clone(), manifest.clone()))
    });
    let Some((state, manifest)) = due else { return Ok(()) };
    let builder = BlobBuilder::with_block(&to_json(&(&state, manifest.stored_changes())));
    let number = state.next_entry;
    let blob = builder.blob;
    let registries = registrar.write_blobs(log, vec![NewBlob { builder, original: None }])?;
    let is_newest = log.commit(&mut LocalEffects::default(), &mut |current, _| {
        let is_wanted = registries.iter().all(|&id| current.is_registry_open(id))
            && current.snapshots.iter().all(|&(other, _)| other < number);
        Ok(is_wanted.then(|| vec![Step::Snapshot(number, blob)]))
    })?;
    if is_newest {
        log.set_start_snapshot(Some((number, blob)))?;
        // The log since the previous snapshot stays, so that a process that keeps up never has to load one.
        let first_kept_segment = segment_of(state.start_snapshot);
        log.truncate(state.first_segment..first_kept_segment)?;
        log.append(&[Step::StartSnapshot(number), Step::Truncated(first_kept_segment)])?;
    }
    Ok(())
}
