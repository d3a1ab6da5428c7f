//! Which file had a name at a given time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow::Continue;

use super::place::Place;
use crate::object::Object;
use crate::store::keys::Index;
use crate::text::{name_in, split_name};
use crate::{Description, Graph, NodeId, ObjectId, Result, Time};

pub(super) struct Holder<'a> {
    pub object: &'a Object,
    pub node: NodeId,
    /// Whether it had the name at the time asked, and not only before or after.
    pub is_current: bool,
}

/// The last to have had the name by `time`, or else the first to get it.
fn pick<'a>(objects: &'a [Object], path: &[u8], time: Time) -> Option<Holder<'a>> {
    let sightings = || {
        objects.iter().flat_map(|object| {
            let description = object.description(object.node_at(Time::MIN));
            let is_guess = matches!(description, Some((_, _, Description::File { inode: None })));
            object.sightings(path).map(move |(seen, is_held)| ((is_held, seen, !is_guess), object))
        })
    };
    let last = sightings().filter(|((_, seen, _), _)| *seen <= time).max_by_key(|(rank, _)| *rank);
    let ((_, seen, _), object) =
        last.or_else(|| sightings().min_by_key(|((_, seen, _), _)| *seen))?;
    let until = object.held_until(path, seen);
    let node = object.node_at(time.clamp(seen, until));
    Some(Holder { object, node, is_current: seen <= time && time <= until })
}

/// The holder of `path` in each of the place's containers that has had one.
pub(super) fn pick_each<'a>(
    objects: &'a [Object],
    path: &[u8],
    place: &Place<'_>,
    time: Time,
) -> BTreeMap<&'a [u8], Holder<'a>> {
    let names = objects.iter().flat_map(Object::all_names).map(|name| split_name(&name.path));
    let containers: BTreeSet<_> = names
        .filter(|&(container, name)| name == path && place.has_container(container))
        .map(|(container, _)| container)
        .collect();
    let holder = |container| Some((container, pick(objects, &name_in(container, path), time)?));
    containers.into_iter().filter_map(holder).collect()
}

pub(super) fn named(graph: &Graph, path: &[u8], place: &Place<'_>) -> Result<Vec<Object>> {
    let mut objects = graph.objects(&graph.find(Index::Path, path)?)?;
    objects.retain(|object| place.has(object));
    Ok(objects)
}

/// The object that a stored name led to on `host` at `time`.
pub fn holder(graph: &Graph, host: &str, name: &[u8], time: Time) -> Result<Option<ObjectId>> {
    let objects = named(graph, split_name(name).1, &Place { host: Some(host), container: None })?;
    Ok(pick(&objects, name, time).filter(|holder| holder.is_current).map(|holder| holder.object.id))
}

/// The same for every path below `folder`.
pub fn holders_under(
    graph: &Graph,
    host: &str,
    folder: &[u8],
    time: Time,
) -> Result<Vec<(Vec<u8>, ObjectId)>> {
    let (prefix, mut paths) = ([folder, b"/"].concat(), Vec::new());
    graph.scan_index(Index::Path, split_name(&prefix).1, |rest, _| {
        paths.push([&prefix, rest].concat());
        Continue(())
    })?;
    paths.dedup();
    let mut found = Vec::new();
    for path in paths {
        found.extend(holder(graph, host, &path, time)?.map(|object| (path, object)));
    }
    Ok(found)
}
