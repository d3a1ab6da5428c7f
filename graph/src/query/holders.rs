//! Which file had a name at a given time.

use std::ops::ControlFlow::Continue;

use crate::object::Object;
use crate::store::keys::Index;
use crate::{Description, Graph, NodeId, ObjectId, Result, Time};

pub(super) struct Holder<'a> {
    pub object: &'a Object,
    pub node: NodeId,
    /// Whether it had the name at the time asked, and not only before or after.
    pub is_current: bool,
}

/// The last to have had the name by `time`, or else the first to get it.
pub(super) fn pick<'a>(objects: &'a [Object], path: &[u8], time: Time) -> Option<Holder<'a>> {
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

pub(super) fn named(graph: &Graph, path: &[u8], host: Option<&str>) -> Result<Vec<Object>> {
    let mut objects = graph.objects(&graph.find(Index::Path, path)?)?;
    objects.retain(|object| host.is_none() || object.host().is_none() || object.host() == host);
    Ok(objects)
}

/// The object that `path` led to on `host` at `time`.
pub fn holder(graph: &Graph, host: &str, path: &[u8], time: Time) -> Result<Option<ObjectId>> {
    let objects = named(graph, path, Some(host))?;
    Ok(pick(&objects, path, time).filter(|holder| holder.is_current).map(|holder| holder.object.id))
}

/// The same for every path below `folder`.
pub fn holders_under(
    graph: &Graph,
    host: &str,
    folder: &[u8],
    time: Time,
) -> Result<Vec<(Vec<u8>, ObjectId)>> {
    let (prefix, mut paths) = ([folder, b"/"].concat(), Vec::new());
    graph.scan_index(Index::Path, &prefix, |rest, _| {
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
