//! Copies all of a store for servers to go on with, and reads the copy back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use super::copy::{CHANGES_PER_COMMIT, CopyStats, as_copied, copy, progress, unfinished};
use crate::store::{Change, Manifest, Slice};
use crate::text::escape;
use crate::{Error, Graph, InboxOp, Result, Source};

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct MigrationReport {
    /// By this run.
    pub copied: CopyStats,
    /// All that the first store has.
    pub verified: CopyStats,
}

fn ensure(holds: bool, what: &'static str) -> Result<()> {
    holds.then_some(()).ok_or(Error::CopyMismatch(what))
}

/// Nothing may be writing to `from`. One that was cut short goes on when it is run again, also if a server has had
/// `from` meanwhile. `read` takes a stream's bookmark, and says how far that is. `host_of` takes its label.
pub fn migrate(
    from: &Graph,
    to: &Graph,
    read: impl Fn(&[u8]) -> Result<u64>,
    host_of: impl Fn(&[u8]) -> Result<String>,
) -> Result<MigrationReport> {
    let labels = BTreeMap::from_iter(from.stream_labels()?);
    let mut hosts = labels.values().map(|it| host_of(it)).collect::<Result<BTreeSet<_>>>()?;
    hosts.extend(from.manifest().sources.values().map(|source| source.host().to_owned()));
    let ours = to.latest_manifest()?;
    if let Some(host) =
        hosts.iter().find(|host| ours.fence_number(&Graph::host_fence_name(host)) > 0)
    {
        return Err(Error::HostAlreadyServed(escape(host.as_bytes())));
    }
    let to = &to.with_unraised_fences(hosts.iter().map(|host| Graph::host_fence_name(host)));
    take_back(&from.manifest(), &ours, to)?;
    let copied = copy(from, to)?;
    let start = |graph: &Graph, stream: &str| {
        graph.read_checkpoint(stream)?.as_deref().map_or(Ok(0), &read)
    };
    // What an earlier run has copied, and `from` has read since.
    for (stream, label) in to.stream_labels()? {
        let first = start(to, &stream)?;
        if labels.contains_key(&stream) {
            let end = start(from, &stream)?.max(first);
            to.commit_inbox(vec![InboxOp::DeletePieces(&stream, vec![first], end)])?;
        } else if hosts.contains(&host_of(&label)?) {
            let mut end = first;
            while let Some(piece) = to.read_piece(&stream, end)? {
                end += piece.len() as u64;
            }
            let pieces = InboxOp::DeletePieces(&stream, vec![first], end);
            to.commit_inbox(vec![
                pieces,
                InboxOp::SetCheckpoint(&stream, None),
                InboxOp::SetLabel(&stream, None),
            ])?;
        }
    }
    for (stream, label) in labels {
        let (bookmark, mut offset) = (from.read_checkpoint(&stream)?, start(from, &stream)?);
        while let Some(piece) = from.read_piece(&stream, offset)? {
            to.commit_inbox(vec![InboxOp::PutPiece(&stream, offset, piece.clone())])?;
            ensure(to.read_piece(&stream, offset)?.as_ref() == Some(&piece), "an upload")?;
            offset += piece.len() as u64;
        }
        let (mark, label) = (bookmark.clone(), Some(label));
        to.commit_inbox(vec![
            InboxOp::SetCheckpoint(&stream, mark),
            InboxOp::SetLabel(&stream, label),
        ])?;
        ensure(to.read_checkpoint(&stream)? == bookmark, "a bookmark")?;
    }
    Ok(MigrationReport { copied, verified: verify(from, to)? })
}

/// Those of our slices of a source that they lack.
fn surplus(theirs: &Manifest, ours: &Manifest, source: &str) -> Vec<Arc<Slice>> {
    let hashes = BTreeSet::from_iter(theirs.slices_of(source).map(|slice| slice.hash));
    ours.slices_of(source).filter(|own| !hashes.contains(&own.hash)).cloned().collect()
}

/// What our copy of a source has otherwise than they do, but for the slices that it lacks.
fn difference(theirs: &Manifest, ours: &Manifest, source: &Source) -> Option<&'static str> {
    let id = &source.key;
    if ours.sources.get(id).is_none_or(|own| **own != as_copied(source)) {
        return Some("a recording's times or gaps");
    }
    if !surplus(theirs, ours, id).is_empty() {
        return Some("a slice");
    }
    (ours.dropped_spans(id) != theirs.dropped_spans(id)).then_some("what retention has dropped")
}

/// Removes what an earlier run has copied, and they have merged or dropped since. Each source that has changed is
/// then copied as a new one is.
fn take_back(theirs: &Manifest, ours: &Manifest, to: &Graph) -> Result<()> {
    for (id, own) in &ours.sources {
        let Some(source) = theirs.sources.get(id) else { continue };
        let is_copy = ours.fence_number(&Graph::source_fence_name(id)) == 0
            && progress(own) <= progress(source);
        if !is_copy || difference(theirs, ours, source).is_none() {
            continue;
        }
        let mut changes = vec![Change::Source(unfinished(source))];
        let journal = ours.journals.get(id).filter(|_| theirs.journal_of(id).is_empty());
        changes.extend(journal.map(|chunks| Change::DropJournal(id.clone(), chunks.clone())));
        changes.extend(surplus(theirs, ours, id).into_iter().map(Change::Retire));
        changes.chunks(CHANGES_PER_COMMIT).try_for_each(|some| to.commit_changes(some.to_vec()))?;
    }
    Ok(())
}

fn verify(from: &Graph, to: &Graph) -> Result<CopyStats> {
    let (theirs, ours, mut verified) =
        (from.manifest(), to.latest_manifest()?, CopyStats::default());
    for slice in theirs.stored_slices() {
        let same = ours.slices_of(&slice.source).find(|own| own.hash == slice.hash);
        to.verify_slice(same.ok_or(Error::CopyMismatch("a slice"))?)?;
        (verified.slices, verified.edges) = (verified.slices + 1, verified.edges + slice.edges);
    }
    ensure(theirs.holds.iter().all(|hold| ours.holds.contains(hold)), "a hold")?;
    for (id, source) in &theirs.sources {
        if let Some(what) = difference(&theirs, &ours, source) {
            return Err(Error::CopyMismatch(what));
        }
        for chunk in theirs.journal_of(id) {
            ensure(to.read_chunk(chunk)? == from.read_chunk(chunk)?, "a journal")?;
        }
    }
    let mut originals = BTreeMap::new();
    from.for_each_original(|part| {
        originals.insert((part.source, part.offset), xxh3_128(&part.bytes));
        Ok(())
    })?;
    to.for_each_original(|part| {
        let wanted = originals.remove(&(part.source, part.offset));
        ensure(wanted.is_none_or(|hash| hash == xxh3_128(&part.bytes)), "an original")
    })?;
    ensure(originals.is_empty(), "an original").map(|()| verified)
}
