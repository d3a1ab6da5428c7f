//! From a target to its nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::ControlFlow::{Break, Continue};

use super::place::{self, Place};
use super::{Target, holders};
use crate::object::Object;
use crate::store::keys::{self, Index};
use crate::text::{escape, file_name, follow_links, split_name, unescape};
use crate::{Description, Direction, Error, Graph, Kind, NodeId, ObjectId, Op, Result, Span, Time};

const MAX_NEAR_MATCHES: usize = 3;
/// Bounds the time that a mistyped target costs.
const MAX_NEAR_SCAN: usize = 500_000;

pub(super) struct Roots {
    pub nodes: Vec<NodeId>,
    /// How many other nodes have had the name or pid.
    pub passed_over: usize,
}

/// Every node that has matched the target at any time.
pub(super) fn all_matches(
    graph: &Graph,
    target: &Target,
    place: &Place<'_>,
) -> Result<Vec<NodeId>> {
    let mut ids = candidates(graph, target, place)?;
    ids.sort_unstable();
    ids.dedup();
    let mut nodes = Vec::new();
    for object in graph.objects(&ids)? {
        if !place.has(&object) {
            continue;
        }
        match target {
            Target::File(path) => {
                let is_it = |(container, name)| name == path && place.has_container(container);
                let had_it =
                    |&node: &NodeId| object.names(node).any(|name| is_it(split_name(&name.path)));
                nodes.extend(object.nodes().filter(had_it));
            }
            // A life's start can move when more is imported, so an old id names the life then.
            Target::Id(id) => nodes.extend(object.nodes().next().map(|_| object.node_at(id.born))),
            _ => nodes.extend(object.nodes()),
        }
    }
    Ok(nodes)
}

fn candidates(graph: &Graph, target: &Target, place: &Place<'_>) -> Result<Vec<ObjectId>> {
    let filter = |index, start: &[u8], keep: &dyn Fn(&[u8]) -> bool| {
        let mut found = Vec::new();
        graph.scan_index(index, start, |rest, object| {
            found.extend(keep(rest).then_some(object));
            Continue(())
        })?;
        Ok(found)
    };
    match target {
        Target::File(path) => graph.find(Index::Path, path),
        // Every container has a pid 1, so the host's pids come first.
        Target::Process(pid) => {
            let find = |index| graph.find(index, pid.to_string().as_bytes());
            let outer = find(Index::Pid)?;
            let looks_inside =
                place.container.as_ref().map_or(outer.is_empty(), |id| !id.is_empty());
            Ok(if looks_inside { [outer, find(Index::InnerPid)?].concat() } else { outer })
        }
        Target::Session(id) => graph.find(Index::Session, id.to_string().as_bytes()),
        Target::Container(start) => match place::whole_id(graph, start)? {
            Some(id) => graph.find(Index::Container, &id),
            None => Ok(Vec::new()),
        },
        Target::Exe(path) if path.contains(&b'/') => graph.find(Index::Exe, path),
        Target::Exe(name) => filter(Index::Exe, b"", &|path| file_name(path) == name),
        &Target::Net(address, Some(port)) => {
            graph.find(Index::Address, &keys::endpoint_term(SocketAddr::new(address, port)))
        }
        &Target::Net(address, None) => {
            filter(Index::Address, &keys::address_term(address), &|_| true)
        }
        Target::User(name) => graph.find(Index::User, name),
        Target::Id(id) => Ok(vec![id.object]),
        Target::Text(text) => {
            let holds = |path: &[u8]| path.windows(text.len().max(1)).any(|part| part == text);
            Ok([filter(Index::Path, b"", &holds)?, filter(Index::Exe, b"", &holds)?].concat())
        }
    }
}

/// The target as given, then with the symlinks that were recorded followed, then as answers
/// escape it. A path that is a symlink itself comes after the file that it leads to.
pub(super) fn spellings(
    graph: &Graph,
    target: &Target,
    place: &Place<'_>,
    time: Time,
) -> Result<Vec<Target>> {
    let (path, make): (_, fn(Vec<u8>) -> Target) = match target {
        Target::File(path) => (path, Target::File),
        Target::Exe(path) => (path, Target::Exe),
        _ => return Ok(vec![target.clone()]),
    };
    let target_of = |path: &[u8]| {
        let objects = holders::named(graph, path, place)?;
        let holder = holders::pick_each(&objects, path, place, time).into_values().next();
        Ok(match holder.and_then(|holder| holder.object.description(holder.node)) {
            Some((_, _, Description::Symlink { target })) => Some(target.clone()),
            _ => None,
        })
    };
    let mut paths = Vec::new();
    for path in
        [Some(path.clone()), unescape(path).filter(|other| other != path)].into_iter().flatten()
    {
        if path.starts_with(b"/") {
            paths.push(follow_links(b"/", &path, true, target_of)?);
        }
        paths.push(path);
    }
    paths.dedup();
    Ok(paths.into_iter().map(make).collect())
}

/// `file:` and `proc:` pick the one node that had the name at `time`; other targets pick all.
pub(super) fn roots(
    graph: &Graph,
    target: &Target,
    place: &Place<'_>,
    time: Time,
) -> Result<Roots> {
    for spelling in spellings(graph, target, place, time)? {
        let nodes = all_matches(graph, &spelling, place)?;
        if nodes.is_empty() {
            continue;
        }
        if !matches!(spelling, Target::File(_) | Target::Process(_)) {
            return Ok(Roots { nodes, passed_over: 0 });
        }
        let ids: BTreeSet<_> = nodes.iter().map(|node| node.object).collect();
        let objects = graph.objects(&Vec::from_iter(ids))?;
        let hosts: BTreeSet<_> = objects.iter().filter_map(Object::host).collect();
        if hosts.len() > 1 {
            let hosts: Vec<_> = hosts.iter().map(|host| escape(host.as_bytes())).collect();
            let list = hosts.join(", ");
            return Err(Error::Ambiguous(format!(
                "{target} is on several hosts ({list}); pick one with --host"
            )));
        }
        let picked = pick_each(&objects, &spelling, place, time);
        let distinct: BTreeSet<_> = picked.values().copied().collect();
        if distinct.len() > 1 {
            let list = place::list(picked.into_keys());
            return Err(Error::Ambiguous(format!(
                "{target} is in several containers ({list}); pick one with --container"
            )));
        }
        return Ok(Roots { nodes: Vec::from_iter(distinct), passed_over: nodes.len() - 1 });
    }
    Err(Error::NoMatch(no_match(graph, target, place)?))
}

/// What went into a process includes what went into its units, up to `time`.
pub(super) fn units_of(graph: &Graph, nodes: &[NodeId], time: Time) -> Result<BTreeSet<NodeId>> {
    let processes = Vec::from_iter(
        nodes.iter().map(|node| node.object).filter(|id| id.kind() == Kind::Process),
    );
    let edges = graph.edges(&processes, Direction::Forward, Span::new(Time::MIN, time))?;
    let units = edges.iter().flatten().filter(|edge| edge.op == Op::Unit);
    Ok(units.map(|edge| NodeId { object: edge.effect, born: Time::MIN }).collect())
}

/// The node that had a path or a pid at `time`, in each container that has had one.
fn pick_each<'a>(
    objects: &'a [Object],
    target: &Target,
    place: &Place<'_>,
    time: Time,
) -> BTreeMap<&'a [u8], NodeId> {
    if let Target::File(path) = target {
        let holders = holders::pick_each(objects, path, place, time).into_iter();
        return holders.map(|(container, holder)| (container, holder.node)).collect();
    }
    let mut images = BTreeMap::<_, Vec<_>>::new();
    for image in objects {
        let is_inner = matches!(image.description(image.node_at(Time::MIN)), Some((_, _, Description::Process(program))) if *target != Target::Process(program.pid));
        let container =
            if is_inner && place.container.is_none() { place::container_of(image) } else { &[] };
        images.entry(container).or_default().push(image);
    }
    images
        .into_iter()
        .filter_map(|(container, images)| Some((container, image_at(&images, time)?)))
        .collect()
}

/// The last image to have started by `time`, or else the first.
fn image_at(images: &[&Object], time: Time) -> Option<NodeId> {
    let starts = images.iter().map(|image| {
        let node = image.node_at(Time::MIN);
        (image.started().or(image.description(node).map(|(seen, ..)| seen)), node)
    });
    let last = starts.clone().filter(|&(start, _)| start <= Some(time)).max();
    last.or_else(|| starts.min()).map(|(_, node)| node)
}

fn no_match(graph: &Graph, target: &Target, place: &Place<'_>) -> Result<String> {
    let anywhere = Place { container: None, ..*place };
    if place.container.is_some() && !all_matches(graph, target, &anywhere)?.is_empty() {
        return Ok(format!("{target} was recorded, but not there; ask without --container"));
    }
    let near = match target {
        Target::File(path) | Target::Text(path) => near_matches(graph, Index::Path, path)?,
        Target::Exe(path) => near_matches(graph, Index::Exe, path)?,
        Target::User(name) => near_matches(graph, Index::User, name)?,
        _ => Vec::new(),
    };
    let remedy = match near.join(", ") {
        near if near.is_empty() => "try `backtrail search` with part of its name".to_owned(),
        near => format!("near matches: {near}"),
    };
    let unfinished = graph.sources()?.into_iter().filter(|source| source.frames == 0);
    let until = unfinished.map(|source| source.span.end).max().map(|end| format!(" up to {end}"));
    Ok(format!("nothing recorded{} matches {target}; {remedy}", until.unwrap_or_default()))
}

/// Terms with the same last name come first, then those that share the longest start.
fn near_matches(graph: &Graph, index: Index, wanted: &[u8]) -> Result<Vec<String>> {
    let (mut best, mut scanned) = (BTreeSet::new(), 0);
    graph.scan_index(index, b"", |term, _| {
        let shared = term.iter().zip(wanted).take_while(|(a, b)| a == b).count();
        let rank = (file_name(term) == file_name(wanted), shared);
        if rank > (false, 1) {
            best.insert((std::cmp::Reverse(rank), term.to_vec()));
        }
        if best.len() > MAX_NEAR_MATCHES {
            best.pop_last();
        }
        scanned += 1;
        if scanned < MAX_NEAR_SCAN { Continue(()) } else { Break(()) }
    })?;
    Ok(best.iter().map(|(_, term)| escape(term)).collect())
}
