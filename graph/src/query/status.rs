//! `status`: what the store holds.

use std::collections::BTreeSet;

use super::answer::Status;
use super::coverage;
use crate::{Graph, Result};

pub fn status(graph: &Graph) -> Result<Status> {
    let sources = coverage::sources(graph)?;
    let hosts: BTreeSet<_> = sources.iter().map(|source| source.host.as_str()).collect();
    let mut nodes = 0;
    graph.for_each_object(|object| nodes += object.nodes().count() as u64)?;
    Ok(Status {
        nodes,
        edges: sources.iter().map(|source| source.edges).sum(),
        bytes: graph.bytes_on_disk()?,
        hosts: hosts.into_iter().map(|host| coverage::host(&sources, host)).collect(),
        gaps: (sources.iter())
            .flat_map(|source| source.gaps.iter().map(|gap| coverage::show_gap(source, gap)))
            .collect(),
    })
}
