//! A source that a test fills by hand.

// Each test binary uses a part of this.
#![allow(dead_code)]

use backtrail_graph::*;

pub struct Log {
    graph: Graph,
    source: Source,
    pub writer: SourceWriter,
}

/// An empty source whose key is its name.
pub fn named(origin: SourceOrigin, host: &str, name: &str) -> Source {
    Source { key: name.to_owned(), ..Source::new(SourceId::recording(origin, host, name)) }
}

impl Log {
    /// Begins a run, and stores nothing yet.
    pub fn open(graph: &Graph, source: Source) -> Self {
        Self { graph: graph.clone(), writer: SourceWriter::open(graph, &source).unwrap(), source }
    }

    pub fn add(&mut self, batch: Batch) -> Result<()> {
        self.writer.append(batch, Some(self.source.clone()))
    }

    /// Stores a batch with a checkpoint, and merges the small slices that have piled up.
    pub fn add_tail(&mut self, batch: Batch) -> Result<()> {
        self.add(batch)?;
        self.commit()?;
        self.graph.merge_small_slices(&self.source.key)
    }

    pub fn publish(&mut self, batch: &Batch) {
        self.writer.publish(batch, self.source.clone());
    }

    pub fn commit(&mut self) -> Result<()> {
        self.writer.commit(self.source.clone(), vec![1], Vec::new())
    }

    pub fn finish(&mut self) -> Result<()> {
        let ending = FinishOptions { replaces_earlier: true, ..FinishOptions::default() };
        self.writer.finish(self.source.clone(), ending)
    }
}
