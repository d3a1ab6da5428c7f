//! Lists, reads and expires the parts of originals on a cluster. Each part is a blob, and is found through
//! the `registry` for the hour of its arrival.
//!
//! An *original* is a sealed log as an agent uploaded it. A part is *held* if a hold protects its
//! host and time from retention.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::blobs;
use super::log::{LocalEffects, Log};
use super::log_state::{Registry, Step};
use super::registry::{self, OriginalInfo, RegistryRow, hour_of};
use crate::store::OriginalPart;
use crate::store::blob_ref::{BlobRef, RandomId};
use crate::{ObjectId, Result, Time};

pub struct ListedPart {
    pub info: OriginalInfo,
    pub blob: BlobRef,
}

/// Returns the wanted registries of originals with their ids, earliest first.
pub fn registries(log: &Log, is_wanted: impl Fn(&Registry) -> bool) -> Vec<(RandomId, Registry)> {
    let mut registries: Vec<_> = log
        .with_state(|state, _| state.registries.clone())
        .into_iter()
        .filter(|(_, registry)| registry.has_originals && is_wanted(registry))
        .collect();
    registries.sort_by_key(|(_, registry)| registry.hour);
    registries
}

/// Lists the parts in some registries, by source and offset. Of several at one offset, it keeps the one that counts.
fn list_parts(
    log: &Log,
    registries: &[(RandomId, Registry)],
    source: Option<&str>,
) -> Result<Vec<ListedPart>> {
    let rows = registry::read_rows(log, registries.iter().map(|&(id, _)| id), source)?;
    let mut parts: Vec<_> = rows
        .into_iter()
        .filter_map(|row| Some(ListedPart { info: row.original?, blob: row.blob }))
        .collect();
    parts.sort_by_cached_key(|ListedPart { info, .. }| {
        (info.source.clone(), info.offset, Reverse((info.entries_seen, info.arrived)))
    });
    parts.dedup_by(|part, previous| {
        part.info.source == previous.info.source && part.info.offset == previous.info.offset
    });
    Ok(parts)
}

/// Lists the parts of one source's original, in order.
pub fn parts_of(log: &Log, source: &str) -> Result<Vec<ListedPart>> {
    log.refresh()?;
    list_parts(log, &registries(log, |registry| !registry.is_closed), Some(source))
}

/// Reads and visits the parts of all originals, one hour of arrival after another.
pub fn for_each_part(log: &Log, visit: &mut dyn FnMut(OriginalPart) -> Result<()>) -> Result<()> {
    log.refresh()?;
    // A server that has stalled may list its part hours after the one that counts. So this has the highest
    // `entries_seen` so far, by the hash of the source and the offset.
    let mut highest_seen = HashMap::default();
    let open_registries = registries(log, |registry| !registry.is_closed);
    for same_hour in open_registries.chunk_by(|(_, one), (_, other)| one.hour == other.hour) {
        for ListedPart { info, blob } in list_parts(log, same_hour, None)? {
            let OriginalInfo { source, offset, span, arrived, entries_seen } = info;
            let position = (ObjectId::scope(&[&source]), offset);
            let highest = highest_seen.entry(position).or_insert(entries_seen);
            if *highest > entries_seen {
                continue;
            }
            *highest = entries_seen;
            let bytes = blobs::read_whole(&log.session, blob)?;
            visit(OriginalPart { source, offset, span, arrived, bytes })?;
        }
    }
    Ok(())
}

/// Deletes the parts that arrived in an hour before that of `time`, unless they are held. A registry is
/// deleted whole, so its held parts first move to a new one. This also finishes any deletion that was interrupted.
pub fn drop_before(log: &Log, time: Time) -> Result<()> {
    log.refresh()?;
    let is_due = |registry: &Registry| registry.is_closed || registry.hour < hour_of(time);
    for (id, expired) in registries(log, is_due) {
        if !expired.is_closed && !close_registry(log, id, expired)? {
            continue;
        }
        let same_hour = registries(log, |other| other.hour == expired.hour && !other.is_closed);
        let listed_elsewhere = registry::read_rows(log, same_hour.iter().map(|&(id, _)| id), None)?;
        let kept: HashSet<_> = listed_elsewhere.iter().map(|row| row.blob.id).collect();
        let deletions = registry::read_rows(log, [id], None)?
            .into_iter()
            .filter(|row| !kept.contains(&row.blob.id))
            .flat_map(|row| blobs::delete_requests(row.blob));
        log.session.send_all(deletions.collect())?;
        registry::delete(log, id)?;
    }
    Ok(())
}

/// Closes a registry, and lists its held parts in a new one. Returns false, and closes nothing, if all its
/// parts are held, or if the holds have changed or another process has closed it meanwhile.
fn close_registry(log: &Log, id: RandomId, registry: Registry) -> Result<bool> {
    let manifest = log.view.manifest();
    let rows = registry::read_rows(log, [id], None)?;
    let is_held = |row: &&RegistryRow| {
        row.original.as_ref().is_some_and(|info| manifest.is_span_held(&info.source, info.span))
    };
    let held: Vec<_> = rows.iter().filter(is_held).collect();
    let mut steps = vec![Step::Registry(id, Some(Registry { is_closed: true, ..registry }))];
    if !held.is_empty() {
        if held.len() == rows.len() {
            return Ok(false);
        }
        let new_id = RandomId::generate();
        log.session.send_all(held.iter().map(|row| row.insert_request(new_id)).collect())?;
        steps.push(Step::Registry(new_id, Some(registry)));
    }
    log.commit(&mut LocalEffects::default(), &mut |state, current| {
        let is_unchanged = state.is_registry_open(id) && current.holds == manifest.holds;
        Ok(is_unchanged.then(|| steps.clone()))
    })
}
