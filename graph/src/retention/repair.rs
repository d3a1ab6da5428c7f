//! Builds a new store from what is left of a damaged one, and records what is not.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::copy::CHANGES_PER_COMMIT;
use crate::store::{Change, Level, Loss, Manifest, Reader, salvage};
use crate::{Batch, Error, Graph, InboxOp, Result, Source, SourceState, Time};

#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct RepairReport {
    /// How many slices were saved, and how many edges they hold.
    pub slices: usize,
    pub edges: u64,
    /// These count only what the damaged store still listed.
    pub lost_slices: usize,
    pub lost_journal_chunks: usize,
    /// The list of the store's contents was damaged too, so anything may be missing, holds included.
    pub has_unknown_losses: bool,
    pub has_lost_originals: bool,
}

/// Only reads `damaged`. The other two are empty directories, of which `scratch` can be deleted afterwards.
pub fn repair(damaged: &Path, scratch: &Path, target: &Path) -> Result<RepairReport> {
    let salvaged = salvage(damaged, scratch, target)?;
    let from = Graph::open_read_only(scratch)?;
    let to = Graph::open(target)?;
    let reader = from.reader()?;
    let manifest = &reader.manifest;
    let mut repaired = RepairReport {
        has_unknown_losses: salvaged.has_unknown_losses,
        has_lost_originals: salvaged.has_lost_originals,
        ..RepairReport::default()
    };

    let mut losses = save_slices(&reader, &to, &mut repaired)?;
    repaired.lost_slices = losses.len();
    losses.extend(save_journals(&from, manifest, &to)?);
    repaired.lost_journal_chunks = losses.len() - repaired.lost_slices;
    if salvaged.has_unknown_losses {
        let ends = manifest.sources.values().map(|source| source.span.end);
        losses.push(Loss::Unknown { until: ends.fold(Time::now(), Time::max) });
    }

    let reopened = BTreeSet::from_iter(losses.iter().filter_map(|loss| match loss {
        Loss::Slice { source, source_was_complete: true, .. } => Some(source),
        _ => None,
    }));
    let mut changes = vec![Change::Holds(manifest.holds.clone())];
    for (key, source) in &manifest.sources {
        let mut source = Source::clone(source);
        if reopened.contains(key) {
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
    changes.chunks(CHANGES_PER_COMMIT).try_for_each(|some| to.commit_changes(some.to_vec()))?;
    to.copy_clock_offsets(manifest)?;
    to.flush()?;
    Ok(repaired)
}

/// A slice is saved only if all its pages are there, each of which has matched its block's checksum.
fn save_slices(from: &Reader<'_>, to: &Graph, repaired: &mut RepairReport) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for slice in from.manifest.stored_slices() {
        let source = from.manifest.sources.get(&slice.source);
        let key = if source.is_some() { slice.source.as_str() } else { "" };
        let mut batch = Batch::default();
        match from.unpack(slice.id, &mut batch) {
            Ok(()) => {
                let saved = to.add_slice(key, slice.level.max(Level::MergedTwice), &batch)?;
                repaired.slices += 1;
                repaired.edges += saved.map_or(0, |saved| saved.edges);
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
                    && from.manifest.journal_of(key).is_empty(),
            }),
            Err(error) => return Err(error),
        }
    }
    Ok(losses)
}

fn save_journals(from: &Graph, manifest: &Manifest, to: &Graph) -> Result<Vec<Loss>> {
    let mut losses = Vec::new();
    for (key, source) in &manifest.sources {
        // A checkpoint counts chunks in the order in which they were added, and a lost one upsets that count.
        let mut chunks = manifest.journal_of(key).to_vec();
        chunks.sort_by_key(|chunk| chunk.sequence);
        let lost_before = losses.len();
        for chunk in chunks {
            match from.read_chunk(&chunk) {
                Ok(bytes) => to.add_chunk(source, chunk.span, chunk.lookup_range, bytes)?,
                Err(Error::Corrupt(_)) => losses.push(Loss::Chunk { source: key.clone(), chunk }),
                Err(error) => return Err(error),
            }
        }
        if losses.len() > lost_before {
            to.commit_inbox(vec![InboxOp::SetCheckpoint(key, None)])?;
        }
    }
    Ok(losses)
}
