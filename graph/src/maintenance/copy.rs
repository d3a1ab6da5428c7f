//! Copies one store, the *origin*, into another, the *target*. That is both a backup and a restore.
//!
//! A copy only adds. Each new source is first stored with a gap, which is removed last, so a copy that
//! was cut short is visible in answers and can be run again.
//!
//! A *source* is one log. Its edges and facts are in immutable *slices*, and if it is another
//! sensor's, its events are in a *journal* of chunks. `store/backend.rs` explains the other terms.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::retention::update_holds;
use crate::store::{Batch, Change, Graph, InboxOp, Level, Loss, Manifest, Reader};
use crate::{Gap, GapCode, Result, Source, SourceState, Span, Time};

/// More changes might not fit one entry of a cluster's log.
const CHANGES_PER_COMMIT: usize = 256;
const UNFINISHED_CAUSE: &str = "a copy did not finish; run it again";
const STILL_RECORDING_CAUSE: &str = "the store was copied while this was being recorded";

/// A number of slices, and of the edges in them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopyStats {
    pub slices: usize,
    pub edges: u64,
}

/// Adds to `target` what it lacks of `origin`, as that is at one moment. Returns how much that was.
pub fn copy(origin: &Graph, target: &Graph) -> Result<CopyStats> {
    let reader = origin.reader()?;
    let _retention_lock = target.lock_retention();
    let manifest = &reader.manifest;
    target.copy_clock_offsets(manifest)?;
    update_holds(target, |holds| {
        let missing: Vec<_> =
            manifest.holds.iter().filter(|hold| !holds.contains(hold)).cloned().collect();
        holds.extend(missing);
        Ok(())
    })?;
    commit_in_batches(target, manifest.open_losses().cloned().map(Change::AddLoss).collect())?;

    let target_manifest = target.manifest();
    let new_sources = manifest
        .sources
        .values()
        .filter(|source| !target_manifest.sources.contains_key(&source.key));
    commit_in_batches(
        target,
        new_sources.map(|source| Change::Source(placeholder(source))).collect(),
    )?;

    let mut copier = Copier { origin, reader: &reader, target, stats: CopyStats::default() };
    // The slices that belong to no source have the empty key.
    copier.copy_slices("", &[Span::ALWAYS])?;
    for source in manifest.sources.values() {
        copier.copy_source(&as_copied(source))?;
    }
    origin.copy_originals(target)?;
    target.flush()?;
    Ok(copier.stats)
}

struct Copier<'a> {
    origin: &'a Graph,
    /// The reader of the origin, which fixes the moment that is copied.
    reader: &'a Reader<'a>,
    target: &'a Graph,
    stats: CopyStats,
}

impl Copier<'_> {
    fn copy_source(&mut self, source: &Source) -> Result<()> {
        let target_manifest = self.target.manifest();
        let is_unfinished_copy =
            |source: &Source| source.gaps.iter().any(|gap| gap.code == GapCode::CopyUnfinished);
        match target_manifest.sources.get(&source.key) {
            Some(existing)
                if progress(existing) >= progress(source) && !is_unfinished_copy(existing) =>
            {
                self.restore_missing_times(source, existing, &target_manifest)
            }
            _ => self.copy_whole_source(source, &target_manifest),
        }
    }

    /// Copies a source of which the origin has more than the target.
    fn copy_whole_source(&mut self, source: &Source, target_manifest: &Manifest) -> Result<()> {
        let key = &source.key;
        // A checkpoint of the target's journal would not account for the slices that are copied.
        if !target_manifest.journal_of(key).is_empty() {
            self.target.commit_inbox(vec![InboxOp::SetCheckpoint(key, None)])?;
        }
        self.copy_slices(key, &[Span::ALWAYS])?;
        self.copy_journal(source)?;
        let dropped = self.reader.manifest.dropped_spans(key).to_vec();
        self.target.commit_changes(vec![
            Change::Source(source.clone()),
            Change::Dropped(key.clone(), dropped),
        ])
    }

    /// Brings back what retention or damage has taken of a source that the target has read at least as far
    /// as the origin. `existing` is the target's description of it, which stays.
    fn restore_missing_times(
        &mut self,
        source: &Source,
        existing: &Source,
        target_manifest: &Manifest,
    ) -> Result<()> {
        let key = &source.key;
        if !target_manifest.journal_of(key).is_empty() {
            self.copy_journal(source)?;
        }
        let dropped = target_manifest.dropped_spans(key);
        self.copy_slices(key, dropped)?;
        let lost: Vec<_> = target_manifest
            .open_losses()
            .filter(|loss| loss.source().is_none_or(|affected| affected == key))
            .map(Loss::span)
            .collect();
        self.copy_slices(key, &lost)?;

        // A time stays dropped where the origin lacks it too.
        let mut missing_in_origin = self.reader.manifest.dropped_spans(key).to_vec();
        if source.state != SourceState::Complete {
            missing_in_origin.push(Span::new(source.span.end, Time::MAX));
        }
        // The origin's copy of the log may have been a worse one than the target's.
        for gap in source.gaps.iter().filter(|gap| !existing.gaps.contains(gap)) {
            missing_in_origin.push(Span::new(gap.start, gap.end.unwrap_or(Time::MAX)));
        }
        let mut still_dropped = BTreeSet::new();
        for missing in missing_in_origin {
            still_dropped.extend(dropped.iter().filter_map(|span| span.intersection(missing)));
        }
        let still_dropped = still_dropped.into_iter().collect();
        self.target.commit_changes(vec![Change::Dropped(key.clone(), still_dropped)])
    }

    /// Copies those of a source's slices that overlap a wanted span, and that the target lacks.
    fn copy_slices(&mut self, source_key: &str, wanted: &[Span]) -> Result<()> {
        let target_manifest = self.target.manifest();
        for slice in self.reader.manifest.slices_of(source_key) {
            let is_wanted = wanted.iter().any(|span| span.intersection(slice.span).is_some());
            if is_wanted
                && !target_manifest.slices_of(source_key).any(|other| other.hash == slice.hash)
            {
                let mut batch = Batch::default();
                self.reader.unpack(slice.id, &mut batch)?;
                // The level is raised so that the copy is not *loose*, which means due to be merged
                // soon.
                self.target.add_slice(source_key, slice.level.max(Level::MergedTwice), &batch)?;
                self.stats.slices += 1;
                self.stats.edges += slice.edges;
            }
        }
        Ok(())
    }

    fn copy_journal(&self, source: &Source) -> Result<()> {
        for chunk in self.reader.manifest.journal_of(&source.key) {
            let bytes = self.origin.read_chunk(chunk)?;
            self.target.add_chunk(source, chunk.span, chunk.lookup_range, bytes)?;
        }
        Ok(())
    }
}

/// Stores any number of changes, in as many commits as that takes.
pub(super) fn commit_in_batches(graph: &Graph, changes: Vec<Change>) -> Result<()> {
    changes.chunks(CHANGES_PER_COMMIT).try_for_each(|batch| graph.commit_changes(batch.to_vec()))
}

/// Returns a source as the target is to store it. Its `GapCode::NotYetStored` gaps get another code, because a
/// server hides those for the hosts that it monitors, but may have no uploads to go on with in the copy.
pub(super) fn as_copied(source: &Source) -> Source {
    let mut source = source.clone();
    for gap in source.gaps.iter_mut().filter(|gap| gap.code == GapCode::NotYetStored) {
        gap.code = GapCode::CopiedWhileRecording;
        STILL_RECORDING_CAUSE.clone_into(&mut gap.cause);
    }
    source
}

/// Returns a key that orders the states of one source by how far its log has been read.
pub(super) fn progress(source: &Source) -> (u64, Time) {
    (source.frames, source.span.end)
}

/// Returns the description that stands for a source until all of it has been copied.
pub(super) fn placeholder(source: &Source) -> Source {
    let start = source.span.start;
    Source {
        span: Span::instant(start),
        frames: 0,
        state: SourceState::Unfinished,
        gaps: vec![Gap::open_ended(GapCode::CopyUnfinished, start, UNFINISHED_CAUSE)],
        ..source.clone()
    }
}
