//! The story view: the few nodes of a trace that explain it. `docs/stories.md` has the rules.
//!
//! It only takes nodes out. Each that stays has a causal path to a root through others that stay, and
//! each that goes is in a fold that can be opened.

mod causes;
mod choose;
mod folds;
mod joined;
mod likeness;
mod paths;
mod plot;
mod rarity;
mod roles;

use std::collections::BTreeSet;

use foldhash::HashMap;

use self::choose::Cast;
use self::paths::Paths;
use self::plot::Plot;
use super::answer::{Edge, Fold, Node};
use super::budget::Meter;
use super::related;
use super::subgraph::Subgraph;
use crate::store::Reader;
use crate::{Error, NodeId, Result, Time};

/// Before any fold is opened.
pub const MAX_SHOWN_STORY_NODES: usize = 50;
const MAX_OPENED: usize = 100;

pub(super) struct Wishes<'a> {
    /// The roots, the far ends of a path, and whatever else is to be shown if it can be.
    pub targets: &'a BTreeSet<NodeId>,
    /// What happened to a root at about this time matters most.
    pub focus: Option<Time>,
    pub open: &'a [String],
    /// For the nodes whose description was lost.
    pub host: &'a str,
}

#[derive(Default)]
pub(super) struct Told {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub folds: Vec<Fold>,
    pub folded: usize,
    pub repeats: usize,
    pub root_causes: Vec<String>,
    pub notes: Vec<String>,
}

/// `sides` is one walk, or one in each direction from the same roots.
pub(super) fn tell(
    reader: &Reader<'_>,
    sides: &[Subgraph],
    wishes: &Wishes<'_>,
    meter: &Meter<'_>,
) -> Result<Told> {
    if wishes.open.len() > MAX_OPENED {
        return Err(Error::Invalid(format!(
            "open at most {MAX_OPENED} folds, or use the full view"
        )));
    }
    let mut plot = Plot::new(sides, wishes.targets);
    plot.mark_imported(reader);
    roles::assign(&mut plot, reader)?;
    likeness::assign(&mut plot);
    let paths = Paths::find(&plot, reader, wishes.focus, meter)?;
    let mut cast = Cast::choose(&plot, &paths, reader)?;
    let root_causes = causes::of(&cast);
    let mut notes = Vec::new();
    for id in wishes.open {
        if !folds::open(&mut cast, id) {
            notes.push(format!("this story has no fold {id:?} to open"));
        }
    }

    let kept = cast.kept();
    let pairs = Vec::from_iter(kept.iter().map(|&at| (plot[at].object, plot[at].id)));
    let mut nodes = related::show_all(reader, &pairs, wishes.host, meter)?;
    let (edges, folds) =
        (joined::edges(&cast, &kept, reader), folds::all(&cast, &kept, wishes.host));
    let mut folded = HashMap::<_, usize>::default();
    for fold in folds.iter().filter(|fold| !fold.reason.is_passage()) {
        *folded.entry(fold.node.as_deref()).or_default() += fold.nodes;
    }
    for (node, &at) in nodes.iter_mut().zip(&kept) {
        node.via = edges.vias.get(&at).copied();
        node.folded = folded.get(&Some(node.id.as_str())).copied().unwrap_or(0);
        (node.entry, node.exit) = (plot[at].entry, plot[at].is_exit);
    }
    let (folded, repeats) = (plot.graph.node_count() - kept.len(), edges.repeats);
    Ok(Told { nodes, edges: edges.shown, folds, folded, repeats, root_causes, notes })
}
