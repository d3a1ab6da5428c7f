//! The parameters of one traversal, and the rule that gives a node its reach.
//!
//! A node's *reach* is the time in which it has a causal path to or from a root. The parent module
//! explains that, and thin traversals and hubs.

use super::subgraph::Subgraph;
use crate::object::Object;
use crate::{Direction, Layer, NodeId, Span, Time};

#[derive(Clone, Copy)]
pub(in crate::query) struct TraversalOptions<'a> {
    pub direction: Direction,
    /// The time by which a path back must end, or from which a path forward may start.
    pub bound: Time,
    /// The most edges between a root and a node, or `usize::MAX` for no limit.
    pub max_depth: usize,
    pub max_nodes: usize,
    /// How many of a node's edges a thin traversal follows at a time, so that one hub cannot use up
    /// `max_nodes`. It is `usize::MAX` for a traversal that is not thin.
    pub max_fan_out: usize,
    /// The layer of the other granularity, whose edges are skipped.
    pub hidden_layer: Layer,
    /// Tells whether a node must not be entered.
    pub is_excluded: &'a dyn Fn(&Object, NodeId) -> bool,
    /// The result of a traversal in the other direction. If it is given, this traversal stays within
    /// that one's nodes and their reaches.
    pub within: Option<&'a Subgraph>,
}

impl TraversalOptions<'_> {
    pub(super) fn is_thin(&self) -> bool {
        self.max_fan_out != usize::MAX
    }

    /// Returns the reach that `node` gets from a flow that is causal during `flow`, or `None` if no
    /// instant of the node's version is causal.
    pub(super) fn reach(&self, object: &Object, node: NodeId, flow: Span) -> Option<Span> {
        let reach =
            object.version_span(node).intersection(reachable_times(self.direction, flow))?;
        match self.within {
            Some(outer) => outer.nodes.get(&node)?.reach.intersection(reach),
            None => Some(reach),
        }
    }
}

/// Returns the times at which an event can be a cause of `flow` going back, or an effect of it going
/// forward.
pub(in crate::query) fn reachable_times(direction: Direction, flow: Span) -> Span {
    match direction {
        Direction::Back => Span::new(Time::MIN, flow.end),
        Direction::Forward => Span::new(flow.start, Time::MAX),
    }
}
