//! Applies a `RetentionPolicy`: chooses the slices that are too old or too many, and replaces them by what
//! must be carried over. It works in rounds, because the size on disk is known only after each.
//!
//! A *slice* is an immutable batch of edges and facts. A dropped one is first *retired*, and is
//! *purged* once no query reads it. `carry_over.rs` says what must outlast it, and
//! `store/backend.rs` explains originals and journals.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::carry_over::CarryOver;
use super::logs::{PrunableLog, prunable_logs};
use crate::store::{Batch, Change, Graph, InboxOp, Level, Manifest, Purge, Replacement, Slice};
use crate::{Hold, Result, Span, Time};

/// How long to wait for queries that still read dropped slices.
const READER_TIMEOUT: Duration = Duration::from_secs(10);
const READER_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The limits on a store. The default drops nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetentionPolicy {
    pub max_age: Option<Duration>,
    pub max_bytes: Option<u64>,
    /// Whether imported logs may be dropped. Otherwise only what Backtrail has recorded into the store is.
    pub drops_imports: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PruneReport {
    /// The number of slices that were dropped.
    pub slices: usize,
    /// The number of edges in those slices.
    pub edges: u64,
    /// The size of what is left on disk.
    pub bytes: u64,
    /// Whether the store is still larger than allowed, though nothing more may be dropped.
    pub is_too_large: bool,
    /// The logs that can now shrink. This is empty unless something was dropped.
    #[serde(rename = "spent")]
    pub prunable_logs: Vec<PrunableLog>,
}

/// Drops slices and originals until the store meets `policy`, or until nothing more may be dropped.
pub fn prune(graph: &Graph, policy: &RetentionPolicy, now: Time) -> Result<PruneReport> {
    let _retention_lock = graph.lock_retention_with_reserve();
    let mut report = PruneReport::default();
    let max_bytes = policy.max_bytes.unwrap_or(u64::MAX);
    let mut has_flushed = false;
    graph.refresh()?;
    graph.drop_originals(age_cutoff(policy.max_age, now))?;
    loop {
        let garbage_bytes = purge_after_readers(graph)?;
        let disk_bytes = graph.bytes_on_disk()?;
        // The latest writes take less room once they are flushed.
        if disk_bytes > max_bytes && !has_flushed {
            has_flushed = true;
            graph.flush()?;
            continue;
        }
        let manifest = graph.manifest();
        // Slices share files, so the room that each takes is reckoned from its size before compression.
        let listed_bytes: u64 = manifest.stored_slices().map(|slice| slice.bytes).sum();
        let allowed_bytes = u128::from(max_bytes) * u128::from(listed_bytes + garbage_bytes)
            / u128::from(disk_bytes.max(1));
        let excess_bytes = u128::from(listed_bytes).saturating_sub(allowed_bytes) as u64;
        let expired = choose_slices(&manifest, policy, now, excess_bytes);
        let holds = manifest.holds.clone();
        drop(manifest);
        if expired.is_empty() {
            report.bytes = disk_bytes;
            report.is_too_large = excess_bytes > 0;
            break;
        }
        // A store that is too large also loses the originals that arrived by the end of the dropped slices.
        let latest_end = expired.iter().map(|slice| slice.span.end).max();
        let originals_cutoff = latest_end.filter(|_| excess_bytes > 0).unwrap_or(Time::MIN);
        graph.drop_originals(originals_cutoff.min(now))?;
        drop_slices(graph, expired, &holds, &mut report)?;
    }
    if report.slices > 0 {
        report.prunable_logs = prunable_logs(&graph.manifest());
    }
    graph.sweep(Time::now())?;
    graph.sync()?;
    Ok(report)
}

/// Returns the time before which data is older than `max_age`.
pub fn age_cutoff(max_age: Option<Duration>, now: Time) -> Time {
    max_age.map_or(Time::MIN, |age| Time::clamped(i128::from(now.0) - age.as_nanos() as i128))
}

/// Deletes the retired slices and frees their space. Queries that began before a slice was dropped still read
/// it, and as a rule soon end, so this waits for them. Returns the uncompressed size of the slices that are left.
fn purge_after_readers(graph: &Graph) -> Result<u64> {
    let started = Instant::now();
    loop {
        let garbage_bytes = graph.purge(Purge::AndFreeSpace)?;
        if garbage_bytes == 0 || started.elapsed() >= READER_TIMEOUT {
            return Ok(garbage_bytes);
        }
        thread::sleep(READER_POLL_INTERVAL);
    }
}

/// Returns the slices to drop, oldest first: those that are too old, and enough others to free
/// `excess_bytes`, which is a size before compression.
fn choose_slices(
    manifest: &Manifest,
    policy: &RetentionPolicy,
    now: Time,
    mut excess_bytes: u64,
) -> Vec<Arc<Slice>> {
    let may_drop = |slice: &&Arc<Slice>| {
        manifest.sources.get(&slice.source).is_some_and(|source| {
            slice.level != Level::CarryOver
                && !manifest.needs_replay(source)
                && (!source.is_import() || policy.drops_imports)
                && !manifest.is_held(slice)
        })
    };
    let mut slices: Vec<_> = manifest.stored_slices().filter(may_drop).cloned().collect();
    slices.sort_by_key(|slice| slice.span.end);
    let cutoff = age_cutoff(policy.max_age, now);
    slices.retain(|slice| {
        // Loose slices are the last minutes of a live log. They would free next to nothing, and are what people watch.
        let is_dropped = slice.span.end < cutoff || (excess_bytes > 0 && !slice.is_loose());
        if is_dropped {
            excess_bytes = excess_bytes.saturating_sub(slice.bytes);
        }
        is_dropped
    });
    slices
}

/// Replaces the expired slices by what is carried over from them, provided that the holds are still `holds`.
/// The earlier carry-over slices of the same hosts are filtered again with them, since what they kept may have ended.
fn drop_slices(
    graph: &Graph,
    mut expired: Vec<Arc<Slice>>,
    holds: &[Hold],
    report: &mut PruneReport,
) -> Result<()> {
    let reader = graph.reader_without_refresh();
    let manifest = &reader.manifest;
    expired.retain(|slice| manifest.slices.contains_key(&slice.id));
    let hosts: BTreeSet<_> = expired.iter().map(|slice| manifest.host_of(slice)).collect();
    let earlier_carry_overs = manifest.slices.values().filter(|slice| {
        slice.level == Level::CarryOver && hosts.contains(&manifest.host_of(slice))
    });
    let outgoing: Vec<_> = earlier_carry_overs.chain(&expired).cloned().collect();
    let carry_over = CarryOver::new(&reader, &outgoing)?;

    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    for slice in &outgoing {
        by_source.entry(&slice.source).or_default().push(slice);
    }
    for (source_key, slices) in by_source {
        let mut group = Vec::new();
        let mut kept = Batch::default();
        for (index, &slice) in slices.iter().enumerate() {
            carry_over.add_to_batch(slice, &mut kept)?;
            group.push(slice.clone());
            let is_last = index + 1 == slices.len();
            if is_last || kept.size() >= Batch::FULL_SIZE {
                // The commit fails if a merge has taken one of the slices, or another process has been at work.
                // The next round sees that.
                if !replace_group(graph, source_key, &group, &kept, holds, report)? {
                    return Ok(());
                }
                group.clear();
                kept = Batch::default();
            }
        }
    }
    Ok(())
}

/// Replaces some slices of one source by a carry-over slice with the contents `kept`, and records the time
/// that is lost. Returns false if the store has changed in a way that affects this.
fn replace_group(
    graph: &Graph,
    source_key: &str,
    group: &[Arc<Slice>],
    kept: &Batch,
    holds: &[Hold],
    report: &mut PruneReport,
) -> Result<bool> {
    let dropped: Vec<_> =
        group.iter().filter(|slice| slice.level != Level::CarryOver).cloned().collect();
    let before = graph.manifest();
    let dropped_spans = dropped_spans_after(&before, source_key, &dropped);
    let mut changes = vec![Change::Dropped(source_key.to_owned(), dropped_spans)];
    let mut inbox_ops = Vec::new();
    if !dropped.is_empty()
        && let Some(chunks) = before.journals.get(source_key)
    {
        changes.push(Change::DropJournal(source_key.to_owned(), chunks.clone()));
        // The checkpoint of a journal is of no use without it.
        inbox_ops.push(InboxOp::SetCheckpoint(source_key, None));
    }
    let is_unchanged = |current: &Manifest| {
        let needs_replay =
            current.sources.get(source_key).is_some_and(|source| current.needs_replay(source));
        current.holds == holds
            && (dropped.is_empty() || !needs_replay)
            && current.dropped_spans(source_key) == before.dropped_spans(source_key)
            && current.journal_of(source_key) == before.journal_of(source_key)
    };
    let replacement =
        Replacement { old: group, batch: kept, level: Level::CarryOver, changes, inbox_ops };
    if !graph.replace_slices(replacement, is_unchanged)? {
        return Ok(false);
    }
    report.slices += dropped.len();
    report.edges += dropped.iter().map(|slice| slice.edges).sum::<u64>();
    Ok(true)
}

/// Returns a source's dropped times as they are once `dropped` has gone too. Two spans are joined if no
/// remaining slice lies between them.
fn dropped_spans_after(manifest: &Manifest, source_key: &str, dropped: &[Arc<Slice>]) -> Vec<Span> {
    let remains = |slice: &&Arc<Slice>| {
        slice.level != Level::CarryOver && dropped.iter().all(|other| other.id != slice.id)
    };
    let remaining: Vec<_> =
        manifest.slices_of(source_key).filter(remains).map(|slice| slice.span).collect();
    let mut spans = manifest.dropped_spans(source_key).to_vec();
    spans.extend(dropped.iter().map(|slice| slice.span));
    spans.sort_unstable();
    spans.dedup_by(|later, earlier| {
        let is_between = |span: &Span| span.end > earlier.end && span.start < later.start;
        let are_joined = later.start <= earlier.end || !remaining.iter().any(is_between);
        if are_joined {
            *earlier = earlier.hull(*later);
        }
        are_joined
    });
    spans
}
