//! The *outline* of an incident: all its edges that may be shown, each with its rank and with the edge
//! that leads to it.

use foldhash::{HashMap, HashSet};

use super::work::Step;
use crate::baseline::is_file_change;
use crate::{Edge, ObjectId};

/// How much an edge matters to the story, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Rank {
    /// It is on the way from the root cause to the clue.
    Clue,
    /// It is a connection out, a change that persists, or a read of a secret.
    Grave,
    /// It is on the way to an action that a changed file or a queue ties to the incident.
    Link,
    Change,
    Command,
    Read,
    Minor,
    /// It also happens without the incident. Only the story of ordinary work shows it.
    Usual,
    /// It is shown only if it leads to an edge that is.
    Connective,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub edge: Edge,
    pub rank: Rank,
    /// The index of the entry that must be shown with this one, since it leads to it.
    pub parent: Option<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Outline {
    /// An entry comes after its parent.
    pub entries: Vec<Entry>,
    indexes: HashMap<Edge, usize>,
    /// For each object, the first entry that leads into it.
    arrivals: HashMap<ObjectId, usize>,
    changed_files: HashSet<ObjectId>,
}

impl Outline {
    fn add(&mut self, edge: Edge, parent: Option<usize>, rank: Rank) -> usize {
        let index = *self.indexes.entry(edge).or_insert_with(|| {
            self.entries.push(Entry { edge, rank, parent });
            self.entries.len() - 1
        });
        let entry = &mut self.entries[index];
        entry.rank = entry.rank.min(rank);
        self.arrivals.entry(edge.effect).or_insert(index);
        if is_file_change(&edge) && rank < Rank::Usual {
            self.changed_files.insert(edge.effect);
        }
        index
    }

    /// Adds edges that each lead to the next. Where one does not, a new path begins.
    pub fn add_path(&mut self, path: impl Iterator<Item = Edge>, rank: Rank) {
        let mut last: Option<usize> = None;
        for edge in path {
            let parent = last.filter(|&last| self.entries[last].edge.effect == edge.cause);
            last = Some(self.add(edge, parent, rank));
        }
    }

    /// Adds the steps that have a rank, and those that lead to them.
    pub fn add_work(&mut self, steps: &[Step], ranks: &[Option<Rank>]) {
        let mut is_needed: Vec<_> = ranks.iter().map(Option::is_some).collect();
        for index in (0..steps.len()).rev() {
            if let Some(parent) = steps[index].parent {
                is_needed[parent] |= is_needed[index];
            }
        }
        let mut indexes = vec![None; steps.len()];
        for (index, step) in steps.iter().enumerate().filter(|&(index, _)| is_needed[index]) {
            let parent = match step.parent {
                Some(parent) => indexes[parent],
                None if step.edge.cause == step.actor => self.arrivals.get(&step.actor).copied(),
                None => None,
            };
            indexes[index] =
                Some(self.add(step.edge, parent, ranks[index].unwrap_or(Rank::Connective)));
        }
    }

    /// Returns the outline of the entries for which `is_kept` is true.
    pub fn filtered(&self, is_kept: &[bool]) -> Self {
        let mut kept = Self::default();
        let mut indexes = vec![None; self.entries.len()];
        for (index, entry) in self.entries.iter().enumerate().filter(|&(index, _)| is_kept[index]) {
            let parent = entry.parent.and_then(|parent| indexes[parent]);
            indexes[index] = Some(kept.add(entry.edge, parent, entry.rank));
        }
        kept
    }

    /// Returns the outline of the way from the root cause to the clue.
    pub fn of_clue(&self) -> Self {
        let is_kept: Vec<_> = self.entries.iter().map(|entry| entry.rank == Rank::Clue).collect();
        self.filtered(&is_kept)
    }

    /// Whether the outline has an edge, as more than a minor or a usual step.
    pub fn has_notable(&self, edge: &Edge) -> bool {
        self.indexes.get(edge).is_some_and(|&index| self.entries[index].rank < Rank::Minor)
    }

    /// Adds an edge below the first entry that leads into its cause.
    pub fn add_next(&mut self, edge: Edge, rank: Rank) {
        self.add(edge, self.arrivals.get(&edge.cause).copied(), rank);
    }

    /// Returns the number of objects that the entries lead into.
    pub fn object_count(&self) -> usize {
        self.arrivals.len()
    }

    /// Returns the edges that do not also happen without the incident, in their sort order.
    pub fn own_edges(&self) -> Vec<Edge> {
        let own = self.entries.iter().filter(|entry| entry.rank < Rank::Usual);
        let mut edges: Vec<_> = own.map(|entry| entry.edge).collect();
        edges.sort_unstable();
        edges
    }

    pub fn has_change_to(&self, file: ObjectId) -> bool {
        self.changed_files.contains(&file)
    }
}
