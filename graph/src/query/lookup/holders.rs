//! Finds the *holder* of a path or a pid: the file that had the name, or the process that had the pid, at a
//! given time.
//!
//! Queries use this to resolve targets. The ingest pipeline uses [`find_holder`] to resolve the names that a
//! log mentions without saying which file they lead to.
//!
//! A *kind of source* is a sensor, together with whether its log was recorded or imported. A
//! *stored name* is a path with its container, and a *sighting* is a fact that shows it on a file.
//! `postings` list an index term's objects in each *slice*, or immutable batch of the store.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;

use foldhash::HashSet;

use super::scope::LookupScope;
use crate::object::Object;
use crate::query::source_kind::{SourceFilter, SourceKind};
use crate::store::Reader;
use crate::store::terms::{Index, Postings};
use crate::text::{split_stored_name, stored_name};
use crate::{NodeId, ObjectId, Result, Source, Span, Time};

/// No more slices are read for a host and kind of source once this many objects are loaded. A file that is
/// replaced every second has had a great many holders.
const MAX_LOADED_HOLDERS: usize = 200;

/// The file that a path means at the time that was asked for.
pub(super) struct PathHolder<'a> {
    pub object: &'a Object,
    pub node: NodeId,
    /// Whether the file had the name at that time, and not only before or after.
    pub is_current: bool,
    /// The time of the sighting for which the file was picked.
    pub seen: Time,
    /// When the file lost the name after that sighting, or `Time::MAX`.
    pub until: Time,
    /// Whether an import shows that the file had lost the name by the time that was asked for, at a time
    /// that no recording covers.
    pub is_outdated: bool,
}

/// The objects of one kind of source that had a path or a pid close to some time.
#[derive(Default)]
pub(super) struct NearestObjects {
    /// The view that this kind of source has of each object.
    pub objects: Vec<Object>,
    /// Whether there are more objects, which were not loaded.
    pub has_more: bool,
}

/// The order in which slices are searched for the holder at some time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SearchOrder {
    /// The slices that began by that time come first, and of those the ones that end last.
    BegunBefore { end: Reverse<Time> },
    /// The other slices follow, and of those the ones that begin first.
    BegunAfter { start: Time },
}

/// Loads, for each kind of source and host, the objects of `postings` that pass `filter` and are closest to
/// `time`. Those up to `time` come first. If there are few, the first ones after it are loaded too.
pub(super) fn nearest_objects<'a>(
    reader: &'a Reader<'_>,
    postings: &Postings,
    scope: &LookupScope<'_>,
    time: Time,
    filter: impl Fn(&Object) -> bool,
) -> Result<BTreeMap<SourceKind<'a>, NearestObjects>> {
    let mut slices: Vec<_> =
        postings.slices().filter(|&id| scope.includes_slice(reader, id)).collect();
    slices.sort_by_key(|&id| match reader.slice(id).span {
        span if span.start <= time => SearchOrder::BegunBefore { end: Reverse(span.end) },
        span => SearchOrder::BegunAfter { start: span.start },
    });
    let mut counts_by_kind_and_host = BTreeMap::new();
    let mut seen = HashSet::default();
    let mut by_kind = BTreeMap::<_, NearestObjects>::new();
    for slice in slices.into_iter().map(|id| reader.slice(id)) {
        let kind = SourceKind::of_slice(reader, slice.id);
        let nearest = by_kind.entry(kind).or_default();
        let host = reader.manifest.host_of(slice);
        let count = counts_by_kind_and_host.entry((kind, host)).or_insert(0);
        if *count >= MAX_LOADED_HOLDERS {
            nearest.has_more = true;
            continue;
        }
        let mut ids = reader.object_ids(slice.id, &postings.ordinals(slice.id))?;
        ids.retain(|&id| seen.insert((kind, id)));
        let mut objects = reader.objects(&ids)?;
        if kind.is_import {
            objects = objects.into_iter().map(Object::into_imported_view).collect();
        }
        objects.retain(|object| scope.includes_object(object) && filter(object));
        // The objects of a slice that spans `time` may all have come after it, so they do not count.
        let spans_time = slice.span.start <= time && time < slice.span.end;
        if !spans_time {
            *count += objects.len();
        }
        nearest.objects.extend(objects);
    }
    Ok(by_kind)
}

/// Loads the files that had `path` close to `time`. See [`nearest_objects`].
pub(super) fn nearest_with_path<'a>(
    reader: &'a Reader<'_>,
    path: &[u8],
    scope: &LookupScope<'_>,
    time: Time,
) -> Result<BTreeMap<SourceKind<'a>, NearestObjects>> {
    let postings = reader.find_terms_where(Index::Path, path..=path, scope.host, |_| true)?;
    nearest_objects(reader, &postings, scope, time, |object| {
        object.all_names().iter().any(|name| scope.path_of(&name.path) == Some(path))
    })
}

/// One sighting of a name. Of two sightings, the greater is the better evidence for the name's holder.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RankedSighting {
    /// Whether the file had the name at the time of the sighting, and not only earlier.
    is_held: bool,
    time: Time,
    has_inode: bool,
    /// When the file lost the name. A rename shows the file that it displaces at the same instant as the
    /// file that stays, and this breaks the tie.
    held_until: Time,
    object: ObjectId,
}

/// Picks the last of the objects to have had the stored name by `time`, or else the first to get it.
fn pick_holder<'a>(objects: &'a [Object], name: &[u8], time: Time) -> Option<PathHolder<'a>> {
    let sightings = || {
        objects.iter().flat_map(|object| {
            let has_inode = !object.is_known_only_by_name();
            object.name_sightings(name).map(move |sighting| {
                let ranked = RankedSighting {
                    is_held: sighting.is_held,
                    time: sighting.time,
                    has_inode,
                    held_until: object.held_until(name, sighting.time),
                    object: object.id,
                };
                (ranked, object)
            })
        })
    };
    let (sighting, object) = sightings()
        .filter(|(sighting, _)| sighting.time <= time)
        .max_by_key(|&(sighting, _)| sighting)
        .or_else(|| sightings().min_by_key(|(sighting, _)| (sighting.time, sighting.object)))?;
    let RankedSighting { time: seen, held_until: until, .. } = sighting;
    let removed_in_import = (object.name_removal_in_import(name, seen, time))
        .filter(|&removed| object.is_unrecorded_at(removed));
    Some(PathHolder {
        object,
        node: object.recorded_node_at(removed_in_import.unwrap_or(time).clamp(seen, until)),
        is_current: seen <= time && time <= until,
        seen,
        until,
        is_outdated: removed_in_import.is_some(),
    })
}

/// Picks the holder of `path` in each of the scope's containers in which one of the objects has had it.
pub(super) fn holders_by_container<'a>(
    objects: &'a [Object],
    path: &[u8],
    scope: &LookupScope<'_>,
    time: Time,
) -> BTreeMap<&'a [u8], PathHolder<'a>> {
    let containers: BTreeSet<_> = (objects.iter().flat_map(Object::all_names))
        .map(|name| split_stored_name(&name.path))
        .filter(|&(container, held_path)| held_path == path && scope.includes_container(container))
        .map(|(container, _)| container)
        .collect();
    let holder_in =
        |container| Some((container, pick_holder(objects, &stored_name(container, path), time)?));
    containers.into_iter().filter_map(holder_in).collect()
}

/// Returns the object that a stored name led to at `time`, on the host of the source that is being ingested.
///
/// If that source is a recording, it prefers recorded files. An import can then take a name from a recorded
/// file only at a time that no recording covers.
pub(crate) fn find_holder(
    reader: &Reader<'_>,
    ingesting: &Source,
    name: &[u8],
    time: Time,
) -> Result<Option<ObjectId>> {
    let host = ingesting.host();
    let (container, path) = split_stored_name(name);
    let scope = LookupScope {
        host: Some(host),
        container: Some(container.to_vec()),
        sources: SourceFilter::All,
    };
    // An import trusts all sources alike, and a recording trusts only other recordings.
    let mut trusted_objects = Vec::new();
    let mut untrusted_objects = Vec::new();
    let mut external_ids = HashSet::default();
    for (kind, nearest) in nearest_with_path(reader, path, &scope, time)? {
        if kind.is_external() {
            external_ids.extend(nearest.objects.iter().map(|object| object.id));
        }
        if kind.is_import && !ingesting.is_import() {
            untrusted_objects.extend(nearest.objects);
        } else {
            trusted_objects.extend(nearest.objects);
        }
    }
    let untrusted = pick_holder(&untrusted_objects, name, time).filter(|holder| holder.is_current);
    let trusted = pick_holder(&trusted_objects, name, time).filter(|holder| holder.seen <= time);
    let Some(trusted) = trusted else {
        return Ok(untrusted.map(|holder| holder.object.id));
    };

    // The store does not yet know how far the recording that is being ingested has come.
    let ingested_span = Span::new(ingesting.span.start, time);
    let believes_imports_at = |instant: Time| {
        ingesting.is_import()
            || !(ingested_span.contains(instant) || reader.recorded_time(host).contains(instant))
    };
    let removed_in_import = (trusted.object.name_removal_in_import(name, trusted.seen, time))
        .filter(|&removed| believes_imports_at(removed));
    let held_until = removed_in_import.map_or(trusted.until, |removed| removed.min(trusted.until));
    let successor = untrusted.filter(|other| {
        // Another sensor has its own id for the recorded file, so a mere sighting shows no change.
        let is_another_file = !external_ids.contains(&other.object.id)
            || other.node.version_start > trusted.seen
            || other.object.all_names().iter().any(|held| held.path != name);
        held_until < other.seen
            || (trusted.seen < other.seen && is_another_file && believes_imports_at(other.seen))
    });
    Ok(match successor {
        Some(successor) => Some(successor.object.id),
        None => (time <= held_until).then_some(trusted.object.id),
    })
}

/// Returns each stored name below `dir` that led to an object at `time`, with that object. See
/// [`find_holder`].
pub(crate) fn find_holders_under(
    reader: &Reader<'_>,
    ingesting: &Source,
    dir: &[u8],
    time: Time,
) -> Result<Vec<(Vec<u8>, ObjectId)>> {
    let host = ingesting.host();
    let (container, dir) = split_stored_name(dir);
    let scope = LookupScope { host: Some(host), ..LookupScope::default() };
    let mut names = BTreeSet::new();
    reader.for_each_term(Index::Path, &[dir, b"/"].concat(), Some(host), |path, slice| {
        if scope.includes_slice(reader, slice) {
            names.insert(stored_name(container, path));
        }
        Continue(())
    })?;
    let mut holders = Vec::new();
    for name in names {
        if let Some(object) = find_holder(reader, ingesting, &name, time)? {
            holders.push((name, object));
        }
    }
    Ok(holders)
}
