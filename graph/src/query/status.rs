//! The `status` and `hosts` queries, which summarise what the store holds.
//!
//! A *slice* is an immutable batch of edges and facts from one *source*, or log. The *manifest*
//! lists both.

use std::collections::{BTreeMap, BTreeSet};

use super::answer::{HostStatus, Status};
use super::{coverage, seals};
use crate::store::{Manifest, Reader};
use crate::text::escape;
use crate::{Graph, Result, Source, Span};

/// In a store with more objects than this, the number of nodes is estimated and not counted.
const MAX_COUNTED_OBJECTS: u64 = 100_000;
const OBJECTS_PER_READ: usize = 1024;

/// Summarises the whole store.
pub fn status(graph: &Graph) -> Result<Status> {
    let reader = graph.reader()?;
    let bytes = graph.bytes_on_disk()?;
    let manifest = &reader.manifest;
    let slices = || manifest.slices.values();
    let objects: u64 = slices().map(|slice| u64::from(slice.objects)).sum();
    let nodes_estimated = objects > MAX_COUNTED_OBJECTS;
    let nodes = if nodes_estimated {
        slices().map(|slice| slice.nodes).sum()
    } else {
        count_nodes(&reader)?
    };
    let hosts: BTreeSet<_> = manifest.sources.values().map(|source| &source.id.host).collect();
    Ok(Status {
        nodes,
        nodes_estimated,
        edges: slices().map(|slice| slice.edges).sum(),
        bytes,
        slices: manifest.slices.len(),
        hosts: host_statuses(manifest, bytes),
        gaps: coverage::gaps_during(manifest, None, Span::ALWAYS),
        blind_spots: coverage::blind_spots(manifest, hosts.into_iter()),
        holds: manifest.holds.clone(),
    })
}

/// Summarises each host. Unlike [`status`], this reads no slices.
pub fn hosts(graph: &Graph) -> Result<Vec<HostStatus>> {
    Ok(host_statuses(&*graph.latest_manifest()?, graph.bytes_on_disk()?))
}

fn count_nodes(reader: &Reader<'_>) -> Result<u64> {
    let mut seen = BTreeSet::new();
    let mut count = 0;
    for &slice in reader.manifest.slices.keys() {
        let mut ids = reader.all_object_ids(slice)?;
        ids.retain(|&id| seen.insert(id));
        for ids in ids.chunks(OBJECTS_PER_READ) {
            count += reader.objects(ids)?.iter().flat_map(|object| object.nodes()).count() as u64;
        }
    }
    Ok(count)
}

/// The sums over one host's slices.
#[derive(Clone, Copy, Default)]
struct SliceTotals {
    edges: u64,
    bytes: u64,
}

fn host_statuses(manifest: &Manifest, bytes_on_disk: u64) -> Vec<HostStatus> {
    let mut totals_by_host = BTreeMap::<_, SliceTotals>::new();
    let mut all_slice_bytes = 0;
    for slice in manifest.slices.values() {
        let totals = totals_by_host.entry(manifest.host_of(slice)).or_default();
        totals.edges += slice.edges;
        totals.bytes += slice.bytes;
        all_slice_bytes += slice.bytes;
    }
    let mut sources_by_host = BTreeMap::<_, Vec<&Source>>::new();
    for source in manifest.sources.values() {
        sources_by_host.entry(source.host()).or_default().push(source);
    }

    let mut statuses = Vec::new();
    for (host, sources) in sources_by_host {
        let Some(span) = coverage::covered_span(&sources) else { continue };
        let dropped = sources.iter().flat_map(|source| manifest.dropped_spans(&source.key));
        let totals = totals_by_host.get(&Some(host)).copied().unwrap_or_default();
        // The size on disk is shared out in proportion to the sizes of the slices.
        let bytes = u128::from(totals.bytes) * u128::from(bytes_on_disk)
            / u128::from(all_slice_bytes.max(1));
        statuses.push(HostStatus {
            host: escape(host.as_bytes()),
            recordings: sources.len(),
            seal: seals::host_seal(host, &sources),
            start: span.start.to_string(),
            end: span.end.to_string(),
            horizon: dropped.map(|span| span.end).max().map(|end| end.to_string()),
            edges: totals.edges,
            bytes: bytes as u64,
        });
    }
    statuses
}
