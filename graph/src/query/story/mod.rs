//! The story view: the few nodes of a trace that explain it. `docs/stories.md` has the rules.
//!
//! A story only removes nodes. Each node that stays has a causal path to a root through others that stay,
//! and each node that goes is in or behind a *fold* that can be opened. [`render_story`] runs the steps in
//! order, and each step has a module of its own.

mod edges;
mod folds;
mod graph;
mod paths;
mod rarity;
mod roles;
mod root_causes;
mod selection;
mod similarity;

use std::collections::BTreeSet;

use foldhash::HashMap;

use self::graph::StoryGraph;
use self::paths::Paths;
pub use self::selection::MAX_SHOWN_STORY_NODES;
use self::selection::Selection;
use super::budget::BudgetMeter;
use super::render::{RenderedGraph, render_nodes};
use super::traversal::Subgraph;
use crate::store::Reader;
use crate::{Error, NodeId, Result, Time};

pub(super) const MAX_OPENED_FOLDS: usize = 100;

pub(super) struct StoryOptions<'a> {
    /// The nodes to show before any others: the roots, both ends of a `path`, and the caller's choices.
    pub targets: &'a BTreeSet<NodeId>,
    /// The time around which a root's flows matter most.
    pub focus: Option<Time>,
    pub folds_to_open: &'a [String],
    /// The host to assume for nodes whose description was lost.
    pub fallback_host: &'a str,
}

/// Picks and renders the story of one subgraph, or of one in each direction from the same roots.
pub(super) fn render_story(
    reader: &Reader<'_>,
    subgraphs: &[Subgraph],
    options: &StoryOptions<'_>,
    meter: &BudgetMeter<'_>,
) -> Result<RenderedGraph> {
    if options.folds_to_open.len() > MAX_OPENED_FOLDS {
        return Err(Error::Invalid(format!(
            "open at most {MAX_OPENED_FOLDS} folds, or use the full view"
        )));
    }
    let mut graph = StoryGraph::new(subgraphs, options.targets);
    graph.mark_imported(reader);
    roles::assign_roles(&mut graph, reader)?;
    similarity::assign_groups(&mut graph);
    let paths = Paths::find(&graph, reader, options.focus, meter)?;
    let mut selection = Selection::choose(&graph, &paths, reader)?;
    // Root causes are found before any fold is opened, so that opening one does not change them.
    let root_causes = root_causes::find_root_causes(&selection);
    let mut notes = Vec::new();
    for id in options.folds_to_open {
        if !folds::open_fold(&mut selection, id) {
            notes.push(format!("this story has no fold {id:?} to open"));
        }
    }

    let shown = selection.shown_nodes();
    let node_refs: Vec<_> = shown.iter().map(|&index| graph[index].node_ref()).collect();
    let mut nodes = render_nodes(reader, &node_refs, options.fallback_host, meter)?;
    let edges = edges::render_edges(&selection, &shown, reader);
    let folds = folds::render_folds(&selection, &shown, options.fallback_host);
    let mut folded_neighbours = HashMap::<_, usize>::default();
    for fold in folds.iter().filter(|fold| !fold.reason.is_pass_through()) {
        *folded_neighbours.entry(fold.node.as_deref()).or_default() += fold.nodes;
    }
    for (node, &index) in nodes.iter_mut().zip(&shown) {
        node.via = edges.via_by_node.get(&index).copied();
        node.folded = folded_neighbours.get(&Some(node.id.as_str())).copied().unwrap_or(0);
        node.entry = graph[index].entry;
        node.exit = graph[index].is_exit;
    }
    Ok(RenderedGraph {
        nodes,
        edges: edges.edges,
        folds,
        folded_nodes: graph.inner.node_count() - shown.len(),
        omitted_edges: edges.omitted,
        root_causes,
        notes,
    })
}
