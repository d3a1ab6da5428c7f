//! Migrates a store, the *origin*, into another that servers go on with, the *target*.
//!
//! Beyond what `copy` does, a migration copies the inbox, removes what an earlier attempt copied and the
//! origin no longer has, and reads everything back.
//!
//! The *inbox* has the agents' uploads that are not yet in the graph. `store/inbox_op.rs` explains
//! its streams, pieces, labels and checkpoints, and `store/graph/fence.rs` the fences that keep
//! other writers out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use super::copy::{CopyStats, as_copied, commit_in_batches, copy, placeholder, progress};
use crate::store::{Change, Graph, InboxOp, Manifest, Slice};
use crate::text::escape;
use crate::{Error, Result, Source};

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct MigrationReport {
    /// What this attempt has copied.
    pub copied: CopyStats,
    /// What was read back from the target, which is all that the origin has.
    pub verified: CopyStats,
}

/// Fails with an error that names `subject` unless the two stores agree on it.
fn ensure_same(is_same: bool, subject: &'static str) -> Result<()> {
    if is_same { Ok(()) } else { Err(Error::CopyMismatch(subject)) }
}

/// Migrates `origin`, to which nothing may be writing. A migration that was cut short goes on when it is run
/// again, even if a server has used `origin` meanwhile.
///
/// The store does not interpret a stream's checkpoint or label. So `offset_of_checkpoint` says how far a stream
/// has been read, and `host_of_label` says whose it is.
pub fn migrate(
    origin: &Graph,
    target: &Graph,
    offset_of_checkpoint: impl Fn(&[u8]) -> Result<u64>,
    host_of_label: impl Fn(&[u8]) -> Result<String>,
) -> Result<MigrationReport> {
    let labels: BTreeMap<_, _> = origin.stream_labels()?.into_iter().collect();
    let mut hosts: BTreeSet<_> =
        labels.values().map(|label| host_of_label(label)).collect::<Result<_>>()?;
    hosts.extend(origin.manifest().sources.values().map(|source| source.host().to_owned()));
    let target_manifest = target.latest_manifest()?;
    let is_served =
        |host: &&String| target_manifest.fence_number(&Graph::host_fence_name(host)) > 0;
    if let Some(host) = hosts.iter().find(is_served) {
        return Err(Error::HostAlreadyServed(escape(host.as_bytes())));
    }
    // If a server takes over one of the hosts meanwhile, every further write fails.
    let target =
        &target.with_unraised_fences(hosts.iter().map(|host| Graph::host_fence_name(host)));
    remove_stale_copies(&origin.manifest(), &target_manifest, target)?;
    let copied = copy(origin, target)?;

    let read_offset = |graph: &Graph, stream: &str| {
        graph.read_checkpoint(stream)?.as_deref().map_or(Ok(0), &offset_of_checkpoint)
    };
    // Delete the pieces that an earlier attempt has copied, and that the origin has read since.
    for (stream, label) in &target.stream_labels()? {
        let start = read_offset(target, stream)?;
        if labels.contains_key(stream) {
            let end = read_offset(origin, stream)?.max(start);
            target.commit_inbox(vec![InboxOp::DeletePieces {
                stream,
                starts: vec![start],
                end,
            }])?;
        } else if hosts.contains(&host_of_label(label)?) {
            delete_stream(target, stream, start)?;
        }
    }
    for (stream, label) in labels {
        copy_stream(origin, target, &stream, label, read_offset(origin, &stream)?)?;
    }
    Ok(MigrationReport { copied, verified: verify(origin, target)? })
}

/// Deletes a stream's checkpoint, its label, and its pieces, of which the first begins at `start`.
fn delete_stream(graph: &Graph, stream: &str, start: u64) -> Result<()> {
    let mut end = start;
    while let Some(piece) = graph.read_piece(stream, end)? {
        end += piece.len() as u64;
    }
    graph.commit_inbox(vec![
        InboxOp::DeletePieces { stream, starts: vec![start], end },
        InboxOp::SetCheckpoint(stream, None),
        InboxOp::SetLabel(stream, None),
    ])
}

/// Copies a stream's pieces from `offset` on, and then its checkpoint and label. Reads the copy back as it goes.
fn copy_stream(
    origin: &Graph,
    target: &Graph,
    stream: &str,
    label: Vec<u8>,
    mut offset: u64,
) -> Result<()> {
    let checkpoint = origin.read_checkpoint(stream)?;
    while let Some(piece) = origin.read_piece(stream, offset)? {
        target.commit_inbox(vec![InboxOp::PutPiece { stream, offset, bytes: piece.clone() }])?;
        ensure_same(target.read_piece(stream, offset)?.as_ref() == Some(&piece), "an upload")?;
        offset += piece.len() as u64;
    }
    target.commit_inbox(vec![
        InboxOp::SetCheckpoint(stream, checkpoint.clone()),
        InboxOp::SetLabel(stream, Some(label)),
    ])?;
    ensure_same(target.read_checkpoint(stream)? == checkpoint, "a checkpoint")
}

/// Returns the slices of a source that the target has and the origin lacks.
fn surplus_slices(origin: &Manifest, target: &Manifest, source_key: &str) -> Vec<Arc<Slice>> {
    let hashes: BTreeSet<_> = origin.slices_of(source_key).map(|slice| slice.hash).collect();
    target.slices_of(source_key).filter(|slice| !hashes.contains(&slice.hash)).cloned().collect()
}

/// Names the first way in which the target's copy of a source differs, other than by slices that it lacks.
fn find_difference(origin: &Manifest, target: &Manifest, source: &Source) -> Option<&'static str> {
    let key = &source.key;
    if target.sources.get(key).is_none_or(|copy| **copy != as_copied(source)) {
        Some("a recording's times or gaps")
    } else if !surplus_slices(origin, target, key).is_empty() {
        Some("a slice")
    } else if target.dropped_spans(key) != origin.dropped_spans(key) {
        Some("what retention has dropped")
    } else {
        None
    }
}

/// Removes what an earlier attempt has copied, and the origin has merged or dropped since. Each source that has
/// changed becomes a placeholder again, so that it is then copied as a new one is.
fn remove_stale_copies(origin: &Manifest, target: &Manifest, target_graph: &Graph) -> Result<()> {
    for (key, existing) in &target.sources {
        let Some(source) = origin.sources.get(key) else { continue };
        // A source that has had a writer in the target, or is further along there, is more than a copy.
        let is_copy = target.fence_number(&Graph::source_fence_name(key)) == 0
            && progress(existing) <= progress(source);
        if !is_copy || find_difference(origin, target, source).is_none() {
            continue;
        }
        let mut changes = vec![Change::Source(placeholder(source))];
        if origin.journal_of(key).is_empty()
            && let Some(chunks) = target.journals.get(key)
        {
            changes.push(Change::DropJournal(key.clone(), chunks.clone()));
        }
        changes.extend(surplus_slices(origin, target, key).into_iter().map(Change::Retire));
        commit_in_batches(target_graph, changes)?;
    }
    Ok(())
}

/// Reads the origin's slices, holds, sources, journals and originals back from the target.
fn verify(origin: &Graph, target: &Graph) -> Result<CopyStats> {
    let origin_manifest = origin.manifest();
    let target_manifest = target.latest_manifest()?;
    let mut verified = CopyStats::default();
    for slice in origin_manifest.stored_slices() {
        let copy = target_manifest.slices_of(&slice.source).find(|other| other.hash == slice.hash);
        target.verify_slice(copy.ok_or(Error::CopyMismatch("a slice"))?)?;
        verified.slices += 1;
        verified.edges += slice.edges;
    }
    for hold in &origin_manifest.holds {
        ensure_same(target_manifest.holds.contains(hold), "a hold")?;
    }
    for (key, source) in &origin_manifest.sources {
        if let Some(subject) = find_difference(&origin_manifest, &target_manifest, source) {
            return Err(Error::CopyMismatch(subject));
        }
        for chunk in origin_manifest.journal_of(key) {
            ensure_same(target.read_chunk(chunk)? == origin.read_chunk(chunk)?, "a journal")?;
        }
    }
    verify_originals(origin, target)?;
    Ok(verified)
}

fn verify_originals(origin: &Graph, target: &Graph) -> Result<()> {
    let mut unmatched_hashes = BTreeMap::new();
    origin.for_each_original(|part| {
        unmatched_hashes.insert((part.source, part.offset), xxh3_128(&part.bytes));
        Ok(())
    })?;
    target.for_each_original(|part| {
        let expected = unmatched_hashes.remove(&(part.source, part.offset));
        ensure_same(expected.is_none_or(|hash| hash == xxh3_128(&part.bytes)), "an original")
    })?;
    ensure_same(unmatched_hashes.is_empty(), "an original")
}
