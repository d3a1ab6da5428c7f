//! A source that a test fills by hand, through a `SourceWriter`. Its description never changes.
//!
//! A *source* is one log in the store. `src/writer/mod.rs` explains runs, checkpoints, and
//! published and provisional slices.

// Each test binary uses a part of this.
#![allow(dead_code)]

use backtrail_graph::*;

pub struct TestSource {
    graph: Graph,
    source: Source,
    pub writer: SourceWriter,
}

/// Returns an empty source whose key is its name.
pub fn named_source(origin: SourceOrigin, host: &str, name: &str) -> Source {
    Source { key: name.to_owned(), ..Source::new(SourceId::recording(origin, host, name)) }
}

impl TestSource {
    /// Begins a run, and stores nothing yet.
    pub fn open(graph: &Graph, source: Source) -> Self {
        Self { graph: graph.clone(), writer: SourceWriter::open(graph, &source).unwrap(), source }
    }

    /// Stores a batch as a provisional slice, as an import does.
    pub fn add(&mut self, batch: Batch) -> Result<()> {
        self.writer.append(batch, Some(self.source.clone()))
    }

    /// Stores a batch with a checkpoint, and merges the small slices that have piled up.
    pub fn add_and_commit(&mut self, batch: Batch) -> Result<()> {
        self.add(batch)?;
        self.commit()?;
        self.graph.merge_small_slices(&self.source.key)
    }

    /// Makes a batch visible to readers without storing it.
    pub fn publish(&mut self, batch: &Batch) {
        self.writer.publish(batch, self.source.clone());
    }

    /// Stores what has been published, with a checkpoint whose contents do not matter.
    pub fn commit(&mut self) -> Result<()> {
        self.writer.commit(self.source.clone(), vec![1], Vec::new())
    }

    /// Ends the run, which replaces the slices of any earlier one.
    pub fn finish(&mut self) -> Result<()> {
        let options = FinishOptions { replaces_earlier: true, ..FinishOptions::default() };
        self.writer.finish(self.source.clone(), options)
    }
}
