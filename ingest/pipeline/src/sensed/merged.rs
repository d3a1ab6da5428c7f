//! Reads a journal's chunks as one sequence of reports.

use std::collections::BTreeMap;

use backtrail_graph::{Chunk, Graph, Result};
use backtrail_sensors::{Report, Stamp};

use super::chunk::Reports;

const AT_ONCE: usize = 512;
const BYTES_AT_ONCE: usize = 1 << 20;

/// All of a journal's reports in the order of their stamps, with the parts of each event put together.
pub(super) struct Merged<'a> {
    graph: &'a Graph,
    /// The reports that a checkpoint has held back. They are read as one more chunk, before the others.
    held_back: Option<Reports>,
    unopened: &'a [Chunk],
    /// By each one's next stamp, and its place from the end of the journal.
    open: BTreeMap<(Stamp, usize), (Box<Report>, Box<Reports>)>,
}

impl<'a> Merged<'a> {
    pub fn new(graph: &'a Graph, chunks: &'a [Chunk], held_back: Option<Reports>) -> Self {
        Self { graph, held_back, unopened: chunks, open: BTreeMap::new() }
    }

    /// Empty at the end.
    pub fn some(&mut self) -> Result<super::Reports> {
        let (mut reports, mut bytes) = (Vec::with_capacity(AT_ONCE), 0);
        while reports.len() < AT_ONCE
            && bytes < BYTES_AT_ONCE
            && let Some(report) = self.next()?
        {
            bytes += report.arguments.as_ref().map_or(0, |all| all.bytes.len());
            reports.push(report);
        }
        Ok(reports)
    }

    fn next(&mut self) -> Result<Option<Box<Report>>> {
        if let Some(reports) = self.held_back.take() {
            self.advance(self.unopened.len(), reports.into())?;
        }
        while let Some((chunk, rest)) = self.unopened.split_first()
            && self.open.keys().next().is_none_or(|(next, _)| chunk.span.start.0 <= next.time_ns)
        {
            self.unopened = rest;
            self.advance(rest.len(), Reports::of(self.graph, chunk)?.into())?;
        }
        let Some(((stamp, place), (mut report, rest))) = self.open.pop_first() else {
            return Ok(None);
        };
        self.advance(place, rest)?;
        while let Some(same) = self.open.first_entry().filter(|next| next.key().0 == stamp) {
            let ((_, place), (part, rest)) = same.remove_entry();
            report.absorb(*part);
            self.advance(place, rest)?;
        }
        Ok(Some(report))
    }

    fn advance(&mut self, place: usize, mut reports: Box<Reports>) -> Result<()> {
        if let Some(report) = reports.next()? {
            self.open.insert((report.stamp(), place), (report, reports));
        }
        Ok(())
    }
}
