//! Copies one store into another, which is both a backup and a restore. It only adds.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::store::{Change, Level, Loss, Reader};
use crate::{
    Batch, Gap, GapCode, Graph, InboxOp, JournalChunk, Result, Source, SourceState, Span, Time,
};

pub(super) const CHANGES_PER_COMMIT: usize = 256;
const UNFINISHED: &str = "a copy did not finish; run it again";
const ENDS_HERE: &str = "the store was copied while this was being recorded";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopyStats {
    pub slices: usize,
    pub edges: u64,
}

/// Takes `from` as it is at one moment. A copy that was cut short shows as gaps, and can be run again.
pub fn copy(from: &Graph, to: &Graph) -> Result<CopyStats> {
    let (reader, _keeping, mut copied) =
        (from.reader()?, to.lock_retention(), CopyStats::default());
    let theirs = &reader.manifest;
    to.copy_clock_offsets(theirs)?;
    super::holds::update_holds(to, |holds| {
        holds.extend(Vec::from_iter(theirs.holds.iter().filter(|h| !holds.contains(h)).cloned()));
        Ok(())
    })?;

    let losses = Vec::from_iter(theirs.open_losses().cloned().map(Change::AddLoss));
    losses.chunks(CHANGES_PER_COMMIT).try_for_each(|some| to.commit_changes(some.to_vec()))?;

    let before = to.manifest();
    let new = theirs.sources.values().filter(|source| !before.sources.contains_key(&source.key));
    for sources in Vec::from_iter(new).chunks(CHANGES_PER_COMMIT) {
        to.commit_changes(
            sources.iter().map(|source| Change::Source(unfinished(source))).collect(),
        )?;
    }
    copy_slices(&reader, "", &[Span::ALWAYS], to, &mut copied)?;
    for (id, source) in &theirs.sources {
        let (ours, source) = (to.manifest(), &as_copied(source));
        let is_ahead = ours.sources.get(id).is_none_or(|own| {
            progress(own) < progress(source)
                || own.gaps.iter().any(|gap| gap.code == GapCode::CopyUnfinished)
        });
        let mut changes = Vec::new();
        if is_ahead {
            // A checkpoint of our journal would not account for the slices that are copied.
            if !ours.journal_of(id).is_empty() {
                to.commit_inbox(vec![InboxOp::SetCheckpoint(id, None)])?;
            }
            copy_slices(&reader, id, &[Span::ALWAYS], to, &mut copied)?;
            copy_journal(from, theirs.journal_of(id), source, to)?;
            changes.push(Change::Source(source.clone()));
            changes.push(Change::Dropped(id.clone(), theirs.dropped_spans(id).to_vec()));
        } else {
            let dropped = ours.dropped_spans(id);
            if !ours.journal_of(id).is_empty() {
                copy_journal(from, theirs.journal_of(id), source, to)?;
            }
            copy_slices(&reader, id, dropped, to, &mut copied)?;
            let lost = ours.open_losses().filter(|loss| loss.source().is_none_or(|key| key == id));
            copy_slices(&reader, id, &Vec::from_iter(lost.map(Loss::span)), to, &mut copied)?;
            let later = (source.state != SourceState::Complete)
                .then(|| Span::new(source.span.end, Time::MAX));
            // Their copy of the log may have been a worse one than ours.
            let holes = source.gaps.iter().filter(|gap| !ours.sources[id].gaps.contains(gap));
            let holes = holes.map(|gap| Span::new(gap.start, gap.end.unwrap_or(Time::MAX)));
            let lacking = theirs.dropped_spans(id).iter().copied().chain(later).chain(holes);
            let both =
                lacking.flat_map(|span| dropped.iter().filter_map(move |d| d.intersection(span)));
            changes.push(Change::Dropped(id.clone(), Vec::from_iter(BTreeSet::from_iter(both))));
        }
        to.commit_changes(changes)?;
    }
    from.copy_originals(to)?;
    to.flush().map(|()| copied)
}

fn copy_slices(
    from: &Reader<'_>,
    source: &str,
    wanted: &[Span],
    to: &Graph,
    copied: &mut CopyStats,
) -> Result<()> {
    let known = to.manifest();
    for slice in from.manifest.slices_of(source) {
        let is_wanted = wanted.iter().any(|span| span.intersection(slice.span).is_some());
        if is_wanted && !known.slices_of(source).any(|own| own.hash == slice.hash) {
            let mut batch = Batch::default();
            from.unpack(slice.id, &mut batch)?;
            to.add_slice(source, slice.level.max(Level::MergedTwice), &batch)?;
            (copied.slices, copied.edges) = (copied.slices + 1, copied.edges + slice.edges);
        }
    }
    Ok(())
}

fn copy_journal(from: &Graph, chunks: &[JournalChunk], source: &Source, to: &Graph) -> Result<()> {
    chunks.iter().try_for_each(|chunk| {
        to.add_chunk(source, chunk.span, chunk.lookup_range, from.read_chunk(chunk)?)
    })
}

/// A server hides `GapCode::NotYetStored` for the hosts that it attends to, but may have nothing to go on from here.
pub(super) fn as_copied(source: &Source) -> Source {
    let mut source = source.clone();
    for gap in source.gaps.iter_mut().filter(|gap| gap.code == GapCode::NotYetStored) {
        gap.code = GapCode::CopiedWhileRecording;
        ENDS_HERE.clone_into(&mut gap.cause);
    }
    source
}

pub(super) fn progress(source: &Source) -> (u64, Time) {
    (source.frames, source.span.end)
}

/// What stands for a source until all of it has been copied.
pub(super) fn unfinished(source: &Source) -> Source {
    let start = source.span.start;
    Source {
        span: Span::instant(start),
        frames: 0,
        state: SourceState::Unfinished,
        gaps: vec![Gap::open_ended(GapCode::CopyUnfinished, start, UNFINISHED)],
        ..source.clone()
    }
}
