//! Counts parallel links, which have the same ends and operation, so that a traversal can cap them.
//!
//! A daemon that reads one file a million times would otherwise fill an answer with a million edges.
//!
//! A *link* is an edge as the traversal follows it, from its *near* node to its *far* one. The
//! parent module explains reaches.

use foldhash::HashMap;

use super::subgraph::Link;
use crate::{NodeId, Op};

/// The most parallel links that a traversal keeps. A further one is kept only if it extends a reach.
pub(in crate::query) const MAX_PARALLEL_LINKS: u32 = 32;
/// The capacity to which the map of counts shrinks after each node, since draining takes time in
/// proportion to the capacity.
const RETAINED_CAPACITY: usize = 256;

/// What the parallel links of one near node have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LinkKey {
    far: NodeId,
    op: Op,
}

/// The numbers of parallel links. Nearly every link has no parallel one, so to save memory a count of
/// one is forgotten when the traversal moves on to another near node.
#[derive(Default)]
pub(super) struct ParallelLinkCounts {
    /// The node whose edges are being followed.
    current_node: Option<NodeId>,
    current_counts: HashMap<LinkKey, u32>,
    /// The counts above one of the nodes that were current earlier.
    saved_counts: HashMap<NodeId, Vec<(LinkKey, u32)>>,
}

impl ParallelLinkCounts {
    /// Returns the counter of the links that are parallel to `link`.
    pub fn counter(&mut self, link: &Link) -> &mut u32 {
        if let Some(previous) = self.current_node.replace(link.near)
            && previous != link.near
        {
            let to_save: Vec<_> =
                self.current_counts.drain().filter(|&(_, count)| count > 1).collect();
            if !to_save.is_empty() {
                self.saved_counts.insert(previous, to_save);
            }
            self.current_counts.shrink_to(RETAINED_CAPACITY);
            if let Some(saved) = self.saved_counts.remove(&link.near) {
                self.current_counts.extend(saved);
            }
        }
        self.current_counts.entry(LinkKey { far: link.far, op: link.edge.op }).or_default()
    }
}
