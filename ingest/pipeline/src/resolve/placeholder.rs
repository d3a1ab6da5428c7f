//! The *placeholder* for a file that a call named by its path, but that the kernel has not
//! identified. A placeholder buffers the file's facts and edges until its identity is known.
//! Checkpoints store these types by position, so their fields must keep their order.

use backtrail_graph::{Detail, Edge, ObjectId, Time};
use serde::{Deserialize, Serialize};

/// The most facts and edges that a placeholder retains after they have been flushed. They are
/// retained so that they can be added to the real file too, if a later event identifies it.
const MAX_RETAINED_ITEMS: usize = 256;

#[derive(Serialize, Deserialize)]
pub(super) struct Placeholder {
    /// The path by which the file was first named.
    pub first_path: Vec<u8>,
    pub first_time: Time,
    pub facts: Vec<(Time, Detail)>,
    pub edges: Vec<Edge>,
    /// The number of leading `facts` that have been added to a batch.
    pub flushed_facts: usize,
    /// The number of leading `edges` that have been added to a batch.
    pub flushed_edges: usize,
    /// The file to which the first flush attributed them. Later flushes use the same one.
    pub flushed_as: Option<ObjectId>,
}

impl Placeholder {
    pub fn new(path: &[u8], time: Time) -> Self {
        Self {
            first_path: path.to_vec(),
            first_time: time,
            facts: Vec::new(),
            edges: Vec::new(),
            flushed_facts: 0,
            flushed_edges: 0,
            flushed_as: None,
        }
    }

    /// Records that all facts and edges have been added to a batch as those of `file`.
    pub fn mark_flushed(&mut self, file: ObjectId) {
        if self.facts.len() + self.edges.len() > MAX_RETAINED_ITEMS {
            self.facts = Vec::new();
            self.edges = Vec::new();
        }
        self.flushed_facts = self.facts.len();
        self.flushed_edges = self.edges.len();
        self.flushed_as = Some(file);
    }

    pub fn memory_bytes(&self) -> usize {
        let name_bytes = self.facts.iter().map(|(_, detail)| match detail {
            Detail::Named(name) | Detail::PreviouslyNamed(name) | Detail::NameRemoved(name) => {
                name.len()
            }
            _ => 0,
        });
        let list_bytes = size_of_val(&self.facts[..]) + size_of_val(&self.edges[..]);
        size_of::<Self>() + self.first_path.len() + list_bytes + name_bytes.sum::<usize>()
    }
}

/// Returns `edge` with `file` at each end that was `placeholder`.
pub(super) fn replace_placeholder(edge: &Edge, placeholder: ObjectId, file: ObjectId) -> Edge {
    let replace = |end: ObjectId| if end == placeholder { file } else { end };
    Edge { cause: replace(edge.cause), effect: replace(edge.effect), ..*edge }
}
