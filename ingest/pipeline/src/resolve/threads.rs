//! Marks each edge with the thread that made it, so that a story can tell a process's concurrent jobs apart.
//!
//! A thread record has the same producer and time as the event that it is about. Some edges are added
//! only after their instant, so the marks are applied to the batch from time to time.

use backtrail_graph::{Batch, Kind, ObjectId, Time};
use foldhash::HashMap;

/// The marks are applied once there are this many.
const MAX_WAITING: usize = 4096;

#[derive(Default)]
pub(super) struct ThreadMarks {
    waiting: HashMap<(ObjectId, Time), u32>,
    /// The number of the batch's edges that have been looked at.
    marked_edges: usize,
}

impl ThreadMarks {
    pub fn add(&mut self, process: ObjectId, time: Time, thread: u32, batch: &mut Batch) {
        if self.waiting.len() >= MAX_WAITING {
            self.apply(batch, time);
        }
        self.waiting.insert((process, time), thread);
    }

    /// Marks the batch's new edges, and keeps only a few marks of the instant `now`, which may get more.
    fn apply(&mut self, batch: &mut Batch, now: Time) {
        let edges = batch.edges_mut();
        if !self.waiting.is_empty() {
            for edge in edges.iter_mut().skip(self.marked_edges) {
                let process =
                    if edge.cause.kind() == Kind::Process { edge.cause } else { edge.effect };
                edge.thread =
                    self.waiting.get(&(process, edge.span.start)).copied().unwrap_or(edge.thread);
            }
        }
        self.marked_edges = edges.len();
        self.waiting.retain(|&(_, time), _| time == now);
        if self.waiting.len() >= MAX_WAITING / 2 {
            self.waiting.clear();
        }
    }

    /// Marks the rest of a batch that is about to be taken.
    pub fn finish_batch(&mut self, batch: &mut Batch, now: Time) {
        self.apply(batch, now);
        self.marked_edges = 0;
    }
}
