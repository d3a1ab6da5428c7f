//! Which file had a name, or which process a pid, at a given time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;

use foldhash::HashSet;

use super::kinds::{Among, SourceKind};
use super::site::Site;
use crate::object::Object;
use crate::store::Reader;
use crate::store::terms::{Index, Postings};
use crate::text::{split_stored_name, stored_name};
use crate::{NodeId, ObjectId, Result, Source, Span, Time};

/// The limit is for each host and kind of source. A file that is replaced every second has had a great many holders.
const MAX_HOLDERS: usize = 200;

pub(super) struct Holder<'a> {
    pub object: &'a Object,
    pub node: NodeId,
    /// Whether it had the name at the time asked, and not only before or after.
    pub is_current: bool,
    /// The sighting by which it was picked.
    pub seen: Time,
    /// When it lost the name after that, or `Time::MAX`.
    pub until: Time,
    /// Whether an import shows that it had lost the name by the time asked, at a time that no recording covers.
    pub is_outdated: bool,
}

#[derive(Default)]
pub(super) struct Nearest {
    /// Each is the view that this kind of source has of the object.
    pub objects: Vec<Object>,
    pub has_more: bool,
}

/// For each kind of source and host, those that are listed up to `time` and closest to it. If there are few,
/// also the first ones after it.
pub(super) fn nearest<'a>(
    reader: &'a Reader<'_>,
    postings: &Postings,
    site: &Site<'_>,
    time: Time,
    keeps: impl Fn(&Object) -> bool,
) -> Result<BTreeMap<SourceKind<'a>, Nearest>> {
    let mut slices = Vec::from_iter(postings.slices().filter(|&id| site.has_slice(reader, id)));
    slices.sort_by_key(|&id| match reader.slice(id).span {
        span if span.start <= time => Ok(Reverse(span.end)),
        span => Err(span.start),
    });
    let (mut counts, mut seen) = (BTreeMap::new(), HashSet::default());
    let mut by_kind = BTreeMap::<_, Nearest>::new();
    for slice in slices.into_iter().map(|id| reader.slice(id)) {
        let kind = SourceKind::of_slice(reader, slice.id);
        let found = by_kind.entry(kind).or_default();
        let count = counts.entry((kind, reader.manifest.host_of(slice))).or_insert(0);
        if *count >= MAX_HOLDERS {
            found.has_more = true;
            continue;
        }
        let mut ids = reader.object_ids(slice.id, &postings.ordinals(slice.id))?;
        ids.retain(|&id| seen.insert((kind, id)));
        let mut objects = reader.objects(&ids)?;
        if kind.is_import {
            objects = objects.into_iter().map(Object::into_imported_view).collect();
        }
        objects.retain(|object| site.has(object) && keeps(object));
        // Those of a slice that has the time in it may all have come after that.
        *count += if slice.span.start <= time && time < slice.span.end { 0 } else { objects.len() };
        found.objects.extend(objects);
    }
    Ok(by_kind)
}

/// The nearest holders of a path in all kinds of source together.
pub(super) fn named(
    reader: &Reader<'_>,
    path: &[u8],
    site: &Site<'_>,
    time: Time,
) -> Result<Vec<Object>> {
    let by_kind = named_by_kind(reader, path, site, time)?;
    Ok(by_kind.into_values().flat_map(|found| found.objects).collect())
}

pub(super) fn named_by_kind<'a>(
    reader: &'a Reader<'_>,
    path: &[u8],
    site: &Site<'_>,
    time: Time,
) -> Result<BTreeMap<SourceKind<'a>, Nearest>> {
    let postings = reader.find_terms_where(Index::Path, path..=path, site.host, |_| true)?;
    nearest(reader, &postings, site, time, |object| {
        let mut names = object.all_names().iter().map(|name| split_stored_name(&name.path));
        names.any(|(container, name)| name == path && site.has_container(container))
    })
}

/// The last to have had the name by `time`, or else the first to get it.
fn pick<'a>(objects: &'a [Object], path: &[u8], time: Time) -> Option<Holder<'a>> {
    let sightings = || {
        objects.iter().flat_map(|object| {
            let is_sure = !object.is_known_only_by_name();
            // A rename shows the file that it displaces at the same instant as the one that stays.
            object.name_sightings(path).map(move |(seen, is_held)| {
                ((is_held, seen, is_sure, object.held_until(path, seen), object.id), object)
            })
        })
    };
    let last = sightings().filter(|((_, seen, ..), _)| *seen <= time).max_by_key(|(rank, _)| *rank);
    let ((_, seen, _, until, _), object) =
        last.or_else(|| sightings().min_by_key(|&((_, seen, .., id), _)| (seen, id)))?;
    let lost =
        object.name_removal_in_import(path, seen, time).filter(|&at| object.is_unrecorded_at(at));
    let node = object.recorded_node_at(lost.unwrap_or(time).clamp(seen, until));
    let is_current = seen <= time && time <= until;
    Some(Holder { object, node, is_current, seen, until, is_outdated: lost.is_some() })
}

/// The holder of `path` in each of the site's containers that has had one.
pub(super) fn pick_each<'a>(
    objects: &'a [Object],
    path: &[u8],
    site: &Site<'_>,
    time: Time,
) -> BTreeMap<&'a [u8], Holder<'a>> {
    let names =
        objects.iter().flat_map(Object::all_names).map(|name| split_stored_name(&name.path));
    let containers: BTreeSet<_> = names
        .filter(|&(container, name)| name == path && site.has_container(container))
        .map(|(container, _)| container)
        .collect();
    let holder = |container| Some((container, pick(objects, &stored_name(container, path), time)?));
    containers.into_iter().filter_map(holder).collect()
}

/// The object that a stored name led to at `time`, on the host of the source that asks. For a recording, an import
/// can take a name from a recorded file only at a time that no recording covers.
pub(crate) fn find_holder(
    reader: &Reader<'_>,
    asker: &Source,
    name: &[u8],
    time: Time,
) -> Result<Option<ObjectId>> {
    let (container, path) = split_stored_name(name);
    let site =
        Site { host: Some(asker.host()), container: Some(container.to_vec()), among: Among::All };
    let mut preferred = Vec::new();
    let mut others = Vec::new();
    let mut external = HashSet::default();
    for (kind, found) in named_by_kind(reader, path, &site, time)? {
        if kind.is_external() {
            external.extend(found.objects.iter().map(|object| object.id));
        }
        let objects =
            if kind.is_import && !asker.is_import() { &mut others } else { &mut preferred };
        objects.extend(found.objects);
    }
    let other = pick(&others, name, time).filter(|other| other.is_current);
    let Some(own) = pick(&preferred, name, time).filter(|own| own.seen <= time) else {
        return Ok(other.map(|other| other.object.id));
    };
    // The store does not yet know how far the recording that asks has come.
    let asking = Span::new(asker.span.start, time);
    let is_trusted = |at: Time| {
        asker.is_import()
            || !(asking.contains(at) || reader.recorded_time(asker.host()).contains(at))
    };
    let lost = own.object.name_removal_in_import(name, own.seen, time).filter(|&at| is_trusted(at));
    let until = lost.map_or(own.until, |lost| lost.min(own.until));
    let successor = other.filter(|other| {
        // Another sensor has its own id for the recorded file, so a mere sighting shows no change.
        let is_another_file = !external.contains(&other.object.id)
            || other.node.version_start > own.seen
            || other.object.all_names().iter().any(|it| it.path != name);
        until < other.seen || (own.seen < other.seen && is_another_file && is_trusted(other.seen))
    });
    let holder = successor.or(Some(own).filter(|_| time <= until));
    Ok(holder.map(|holder| holder.object.id))
}

/// The same for every path below `folder`.
pub(crate) fn find_holders_under(
    reader: &Reader<'_>,
    asker: &Source,
    folder: &[u8],
    time: Time,
) -> Result<Vec<(Vec<u8>, ObjectId)>> {
    let host = asker.host();
    let ((container, folder), mut names) = (split_stored_name(folder), BTreeSet::new());
    let site = Site { host: Some(host), ..Site::default() };
    reader.for_each_term(Index::Path, &[folder, b"/"].concat(), Some(host), |path, slice| {
        names.extend(site.has_slice(reader, slice).then(|| stored_name(container, path)));
        Continue(())
    })?;
    let mut found = Vec::new();
    for name in names {
        found.extend(find_holder(reader, asker, &name, time)?.map(|object| (name, object)));
    }
    Ok(found)
}
