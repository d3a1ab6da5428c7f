//! `status`: what the store holds.

use std::collections::{BTreeMap, BTreeSet};

use super::answer::{HostStatus, Status};
use super::{HostSeal, coverage};
use crate::store::{Manifest, Reader};
use crate::text::escape;
use crate::{Graph, Result, Source, Span};

/// Past this, nodes are not counted one by one.
const MAX_COUNTED_OBJECTS: u64 = 100_000;

pub fn status(graph: &Graph) -> Result<Status> {
    let (reader, bytes) = (graph.reader()?, graph.bytes_on_disk()?);
    let (manifest, slices) =
        (&reader.manifest, Vec::from_iter(reader.manifest.slices.values()).into_iter());
    let objects: u64 = slices.clone().map(|slice| u64::from(slice.objects)).sum();
    let nodes_estimated = objects > MAX_COUNTED_OBJECTS;
    let hosts = BTreeSet::from_iter(manifest.sources.values().map(|source| &source.id.host));
    Ok(Status {
        nodes: match nodes_estimated {
            true => slices.clone().map(|slice| slice.nodes).sum(),
            false => count_nodes(&reader)?,
        },
        nodes_estimated,
        edges: slices.map(|slice| slice.edges).sum(),
        bytes,
        slices: manifest.slices.len(),
        hosts: hosts_in(manifest, bytes),
        gaps: coverage::gaps_during(manifest, None, Span::ALWAYS),
        blind_spots: coverage::blind_spots(manifest, hosts.into_iter()),
        holds: manifest.holds.clone(),
    })
}

pub fn hosts(graph: &Graph) -> Result<Vec<HostStatus>> {
    Ok(hosts_in(&*graph.latest_manifest()?, graph.bytes_on_disk()?))
}

fn count_nodes(reader: &Reader<'_>) -> Result<u64> {
    let (mut seen, mut count) = (BTreeSet::new(), 0);
    for &slice in reader.manifest.slices.keys() {
        let mut ids = reader.all_object_ids(slice)?;
        ids.retain(|&id| seen.insert(id));
        for ids in ids.chunks(1024) {
            count += reader.objects(ids)?.iter().flat_map(|object| object.nodes()).count() as u64;
        }
    }
    Ok(count)
}

fn hosts_in(manifest: &Manifest, bytes_on_disk: u64) -> Vec<HostStatus> {
    let (mut sizes, mut total) = (BTreeMap::<_, (u64, u64)>::new(), 0);
    for slice in manifest.slices.values() {
        let (edges, bytes) = sizes.entry(manifest.host_of(slice)).or_default();
        (*edges, *bytes, total) = (*edges + slice.edges, *bytes + slice.bytes, total + slice.bytes);
    }
    let mut names = BTreeMap::<_, Vec<_>>::new();
    manifest
        .sources
        .values()
        .for_each(|source| names.entry(source.host()).or_default().push(&**source));
    let show = |(name, sources): (&str, Vec<&Source>)| {
        let (seal, sources) = (HostSeal::new(name, &sources), sources.into_iter());
        let span = sources.clone().map(|source| source.span).reduce(Span::hull)?;
        let dropped = sources.clone().flat_map(|source| manifest.dropped_spans(&source.key));
        let (edges, bytes) = sizes.get(&Some(name)).copied().unwrap_or_default();
        Some(HostStatus {
            host: escape(name.as_bytes()),
            recordings: sources.count(),
            seal,
            start: span.start.to_string(),
            end: span.end.to_string(),
            horizon: dropped.map(|span| span.end).max().map(|end| end.to_string()),
            edges,
            bytes: (u128::from(bytes) * u128::from(bytes_on_disk) / u128::from(total.max(1)))
                as u64,
        })
    };
    names.into_iter().filter_map(show).collect()
}
