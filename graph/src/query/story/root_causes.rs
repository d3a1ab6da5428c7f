//! Finds a story's root causes: the nodes that it would share with the story of any other step of the same
//! incident. Alerts whose stories share a root cause are grouped into one incident.
//!
//! A *root* is a node at which the trace started. An *entry point* is a remote connection, a login
//! or a new executable. `paths.rs` explains arrivals and served clients.

use petgraph::graph::NodeIndex;

use super::paths::ArrivalId;
use super::selection::Selection;
use crate::Direction;
use crate::query::answer::EntryPoint;

/// The longest wait between two hops of a direct path. With longer waits, the login that started a daemon or
/// the upgrade of a library would tie all stories together.
const MAX_WAIT_NS: u64 = 3600 * 1_000_000_000;
/// The processes that started at most this long before the story's latest one belong to the same burst.
const BURST_NS: u64 = 600 * 1_000_000_000;

/// Returns the ids of the root causes. Those among the recorded nodes come first, and are found whatever
/// imports show.
pub(super) fn find_root_causes(selection: &Selection<'_>) -> Vec<String> {
    let (imported, recorded): (Vec<_>, Vec<_>) = (selection.shown_nodes().into_iter())
        .filter(|&node| leads_directly_to_root(selection, node))
        .partition(|&node| selection.graph[node].is_imported);
    let causes = [causes_among(selection, &recorded), causes_among(selection, &imported)].concat();
    causes.into_iter().map(|node| selection.graph[node].id.to_string()).collect()
}

/// Returns the entry points among some direct causes of the roots. If there are none, it returns the first
/// process of the latest burst.
fn causes_among(selection: &Selection<'_>, direct_causes: &[NodeIndex]) -> Vec<NodeIndex> {
    let graph = selection.graph;
    let is_root_cause = |&node: &NodeIndex| match graph[node].entry {
        // A new executable counts only if whatever wrote it is a direct cause too.
        Some(EntryPoint::Executable) => {
            graph.hops(node, Direction::Back).any(|hop| leads_directly_to_root(selection, hop.far))
        }
        entry => entry.is_some(),
    };
    let entry_points: Vec<_> = direct_causes.iter().copied().filter(is_root_cause).collect();
    if !entry_points.is_empty() {
        return entry_points;
    }
    let process_starts = direct_causes.iter().filter_map(|&node| {
        let object = graph[node].object;
        let start = object.started().filter(|_| !object.is_preexisting())?;
        Some((start, node))
    });
    let Some((last_start, _)) = process_starts.clone().max() else { return Vec::new() };
    let burst = process_starts.filter(|(start, _)| last_start.0 - start.0 <= BURST_NS);
    burst.min().map(|(_, node)| node).into_iter().collect()
}

/// Whether a node is a cause of a root whose cheapest path has no detour, served client or long wait.
fn leads_directly_to_root(selection: &Selection<'_>, node: NodeIndex) -> bool {
    selection.paths.cheapest(node).any(|id| {
        let arrival = &selection.paths.arrivals[id];
        arrival.direction == Direction::Back
            && !has_detour(selection, id)
            && !arrival.is_doubtful
            && arrival.longest_wait_ns <= MAX_WAIT_NS
    })
}

/// Whether a path returns to a node by way of a repeated one. Such a path goes from a server to one of its
/// usual helpers and back, and so ends at another request than the one that matters.
fn has_detour(selection: &Selection<'_>, last: ArrivalId) -> bool {
    let path: Vec<_> =
        selection.paths.path_to_root(last).map(|(_, arrival)| arrival.node).collect();
    path.iter().enumerate().any(|(index, node)| {
        let first_visit = path[..index].iter().position(|earlier| earlier == node);
        first_visit.is_some_and(|first_visit| {
            let between = &path[first_visit + 1..index];
            between.iter().any(|&helper| selection.graph[helper].class.is_repeated())
        })
    })
}
