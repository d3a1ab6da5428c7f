//! Builds a new store from what is left of a damaged one, and records each `Loss`.
//!
//! `salvage` first collects the readable rows in a scratch store. Each slice that is complete there is then
//! packed again into the new store, which rebuilds its indexes.
//!
//! A *slice* is an immutable batch of edges and facts from one *source*, or log. `store/backend.rs`
//! explains journals and originals.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::copy::commit_in_batches;
use crate::store::{Change, Level, Loss, Manifest, Reader, salvage};
use crate::{Batch, Error, Graph, InboxOp, Result, Source, SourceState, Time};

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct RepairReport {
    /// The number of slices that were saved.
    pub slices: usize,
    /// The number of edges in those slices.
    pub edges: u64,
    /// The number of lost slices, of those that the damaged store still listed.
    pub lost_slices: usize,
    /// The number of lost chunks, of those that the damaged store still listed.
    pub lost_journal_chunks: usize,
    /// The list of the store's contents was damaged too, so anything may be missing, holds included.
    pub has_unknown_losses: bool,
    pub has_lost_originals: bool,
}

/// Builds a store in `target_dir` from the one in `damaged_dir`, which is only read. `scratch_dir` and `target_dir`
/// must be empty, and `scratch_dir` can be deleted afterwards.
pub fn repair(damaged_dir: &Path, scratch_dir: &Path, target_dir: &Path) -> Result<RepairReport> {
    let salvaged = salvage(damaged_dir, scratch_dir, target_dir)?;
    let scratch = Graph::open_read_only(scratch_dir)?;
    let target = Graph::open(target_dir)?;
    let reader = scratch.reader()?;
    let manifest = &reader.manifest;
    let mut report = RepairReport {
        has_unknown_losses: salvaged.has_unknown_losses,
        has_lost_originals: salvaged.has_lost_originals,
        ..RepairReport::default()
    };

    let mut losses = save_slices(&reader, &target, &mut report)?;
    report.lost_slices = losses.len();
    losses.extend(save_journals(&scratch, manifest, &target)?);
    report.lost_journal_chunks = losses.len() - report.lost_slices;
    if salvaged.has_unknown_losses {
        let ends = manifest.sources.values().map(|source| source.span.end);
        losses.push(Loss::Unknown { until: ends.fold(Time::now(), Time::max) });
    }

    let no_longer_complete: BTreeSet<_> = losses
        .iter()
        .filter_map(|loss| match loss {
            Loss::Slice { source, source_was_complete: true, .. } => Some(source),
            _ => None,
        })
        .collect();
    let mut changes = vec![Change::Holds(manifest.holds.clone())];
    for (key, source) in &manifest.sources {
        let mut source = Source::clone(source);
        if no_longer_complete.contains(key) {
            // An import of its log, or a restore, then takes it for unfinished and brings it back.
            source.state = SourceState::Unfinished;
            source.frames = 0;
        }
        changes.push(Change::Source(source));
    }
    for (key, spans) in &manifest.dropped {
        changes.push(Change::Dropped(key.clone(), spans.clone()));
    }
    changes.extend(manifest.open_losses().chain(&losses).cloned().map(Change::AddLoss));
    commit_in_batches(&target, changes)?;
    target.copy_clock_offsets(manifest)?;
    target.flush()?;
    Ok(report)
}

/// Copies each slice that has all its pages, each of which has matched its block's checksum. Returns a loss for
/// each of the others.
fn save_slices(
    reader: &Reader<'_>,
    target: &Graph,
    report: &mut RepairReport,
) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for slice in reader.manifest.stored_slices() {
        let source = reader.manifest.sources.get(&slice.source);
        let key = if source.is_some() { slice.source.as_str() } else { "" };
        let mut batch = Batch::default();
        match reader.unpack(slice.id, &mut batch) {
            Ok(()) => {
                let saved = target.add_slice(key, slice.level.max(Level::MergedTwice), &batch)?;
                report.slices += 1;
                report.edges += saved.map_or(0, |saved| saved.edges);
            }
            // A slice that the manifest did not list has no span, and the unknown loss stands for it.
            Err(Error::Corrupt(_)) if slice.size == 0 => {}
            Err(Error::Corrupt(_)) => losses.push(Loss::Slice {
                source: key.to_owned(),
                span: slice.span,
                hash: slice.hash,
                // A source with a journal becomes complete again without making its old slices anew.
                source_was_complete: source
                    .is_some_and(|source| source.state == SourceState::Complete)
                    && reader.manifest.journal_of(key).is_empty(),
            }),
            Err(error) => return Err(error),
        }
    }
    Ok(losses)
}

/// Copies the chunks of all journals. Returns a loss for each one that is missing.
fn save_journals(scratch: &Graph, manifest: &Manifest, target: &Graph) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for (key, source) in &manifest.sources {
        // A checkpoint counts chunks in the order in which they were added, and a lost one upsets that count.
        let mut chunks = manifest.journal_of(key).to_vec();
        chunks.sort_by_key(|chunk| chunk.sequence);
        let lost_before = losses.len();
        for chunk in chunks {
            match scratch.read_chunk(&chunk) {
                Ok(bytes) => target.add_chunk(source, chunk.span, chunk.lookup_range, bytes)?,
                Err(Error::Corrupt(_)) => losses.push(Loss::Chunk { source: key.clone(), chunk }),
                Err(error) => return Err(error),
            }
        }
        if losses.len() > lost_before {
            target.commit_inbox(vec![InboxOp::SetCheckpoint(key, None)])?;
        }
    }
    Ok(losses)
}
