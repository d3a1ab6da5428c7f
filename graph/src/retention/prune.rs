//! Drops old slices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::carry_over::Survey;
use crate::store::{Change, Level, Manifest, Purge, Slice};
use crate::{Batch, Graph, Hold, InboxOp, Result, SourceOrigin, Span, Time};

const MAX_WAIT: Duration = Duration::from_secs(10);
/// A frame of a log can have records for the slices on either side of a cut.
const LOG_MARGIN_NS: u64 = 15_000_000_000;

/// The default drops nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetentionPolicy {
    pub max_age: Option<Duration>,
    pub max_bytes: Option<u64>,
    /// Else only what Backtrail has recorded into the store is dropped.
    pub drops_imports: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PruneReport {
    pub slices: usize,
    pub edges: u64,
    /// What is left on disk.
    pub bytes: u64,
    /// That is more than allowed, and nothing more may be dropped.
    pub is_too_large: bool,
    /// Empty unless something was dropped.
    pub prunable_logs: Vec<PrunableLog>,
}

/// A recording into the store that has lost slices, and so no longer needs all of its log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrunableLog {
    /// The session of the recording, which is also the name of its log.
    pub session: String,
    /// The times that are not needed, from its start. `None` if it is over, and has no slice left.
    pub spans_ns: Option<Vec<(u64, u64)>>,
}

pub fn prune(graph: &Graph, retention: &RetentionPolicy, now: Time) -> Result<PruneReport> {
    let (_keeping, mut pruned) = (graph.lock_retention_with_reserve(), PruneReport::default());
    let max_bytes = retention.max_bytes.unwrap_or(u64::MAX);
    let mut is_settled = false;
    graph.refresh()?;
    graph.drop_originals(age_cutoff(retention.max_age, now))?;
    loop {
        let (pinned, disk, manifest) = (purge(graph)?, graph.bytes_on_disk()?, graph.manifest());
        // What was written last takes less room once it has settled.
        if disk > max_bytes && !std::mem::replace(&mut is_settled, true) {
            graph.flush()?;
            continue;
        }
        // Slices share files, so the room that each takes is reckoned from its size before that.
        let listed: u64 = manifest
            .slices
            .values()
            .filter(|s| s.in_memory.is_none())
            .map(|slice| slice.bytes)
            .sum();
        let allowed = u128::from(max_bytes) * u128::from(listed + pinned) / u128::from(disk.max(1));
        let excess = u128::from(listed).saturating_sub(allowed) as u64;
        let doomed = choose(&manifest, retention, now, excess);
        let holds = manifest.holds.clone();
        drop(manifest);
        if doomed.is_empty() {
            (pruned.bytes, pruned.is_too_large) = (disk, excess > 0);
            break;
        }
        let last = doomed.iter().map(|slice| slice.span.end).max().filter(|_| excess > 0);
        graph.drop_originals(last.unwrap_or(Time::MIN).min(now))?;
        drop_slices(graph, (doomed, &holds), &mut pruned)?;
    }
    if pruned.slices > 0 {
        pruned.prunable_logs = spent(&graph.manifest());
    }
    graph.sweep(Time::now())?;
    graph.sync().map(|()| pruned)
}

/// What is from before this is too old.
pub fn age_cutoff(max_age: Option<Duration>, now: Time) -> Time {
    max_age.map_or(Time::MIN, |age| Time::clamped(i128::from(now.0) - age.as_nanos() as i128))
}

/// Queries that began before a slice was dropped still read it, and as a rule soon end.
fn purge(graph: &Graph) -> Result<u64> {
    let start = Instant::now();
    loop {
        match graph.purge(Purge::AndFreeSpace)? {
            1.. if start.elapsed() < MAX_WAIT => thread::sleep(MAX_WAIT / 100),
            pinned => return Ok(pinned),
        }
    }
}

fn spent(manifest: &Manifest) -> Vec<PrunableLog> {
    let collected =
        manifest.sources.values().filter(|source| source.id.origin == SourceOrigin::Collector);
    let spent = collected.filter_map(|source| {
        let dropped =
            Some(manifest.dropped_spans(&source.key)).filter(|spans| !spans.is_empty())?;
        let left = manifest.slices_of(&source.key).filter(|slice| slice.level != Level::CarryOver);
        let first = left.map(|slice| slice.span.start).min();
        let since_start = |time: Time| time.0.saturating_sub(source.span.start.0);
        let spans = dropped.iter().map(|span| {
            let is_first = first.is_none_or(|first| span.start <= first);
            let start =
                if is_first { 0 } else { since_start(span.start).saturating_add(LOG_MARGIN_NS) };
            (start, since_start(span.end).saturating_sub(LOG_MARGIN_NS))
        });
        let is_needed = first.is_some() || !source.state.is_finished();
        Some(PrunableLog {
            session: source.id.name.clone(),
            spans_ns: is_needed.then(|| spans.collect()),
        })
    });
    spent.collect()
}

/// Oldest first. `excess` is in bytes before compression.
fn choose(
    manifest: &Manifest,
    retention: &RetentionPolicy,
    now: Time,
    mut excess: u64,
) -> Vec<Arc<Slice>> {
    let may_go = |slice: &&Arc<Slice>| {
        manifest.sources.get(&slice.source).is_some_and(|source| {
            slice.level != Level::CarryOver
                && slice.in_memory.is_none()
                && !manifest.needs_replay(source)
                && (!source.is_import() || retention.drops_imports)
                && !manifest.is_held(slice)
        })
    };
    let mut slices = Vec::from_iter(manifest.slices.values().filter(may_go).cloned());
    slices.sort_by_key(|slice| slice.span.end);
    let horizon = age_cutoff(retention.max_age, now);
    slices.retain(|slice| {
        // The last minutes of a followed log would free next to nothing, and are what people watch.
        let goes = slice.span.end < horizon || (excess > 0 && !slice.is_loose());
        excess = excess.saturating_sub(if goes { slice.bytes } else { 0 });
        goes
    });
    slices
}

/// The remnants of their hosts are sifted again with them, since what they kept may have ended.
fn drop_slices(
    graph: &Graph,
    (mut doomed, holds): (Vec<Arc<Slice>>, &[Hold]),
    pruned: &mut PruneReport,
) -> Result<()> {
    let reader = graph.reader_without_refresh();
    let manifest = &reader.manifest;
    doomed.retain(|slice| manifest.slices.contains_key(&slice.id));
    let hosts = BTreeSet::from_iter(doomed.iter().map(|slice| manifest.host_of(slice)));
    let remnants = manifest.slices.values().filter(|slice| slice.level == Level::CarryOver);
    let remnants = remnants.filter(|slice| hosts.contains(&manifest.host_of(slice)));
    let doomed = Vec::from_iter(remnants.chain(&doomed).cloned());
    let survey = Survey::new(&reader, &doomed)?;

    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    doomed.iter().for_each(|slice| by_source.entry(&slice.source).or_default().push(slice));
    for (source, slices) in by_source {
        let (mut group, mut kept) = (Vec::new(), Batch::default());
        for (index, &slice) in slices.iter().enumerate() {
            survey.keep(slice, &mut kept)?;
            group.push(slice.clone());
            if kept.size() < Batch::FULL_SIZE && index + 1 < slices.len() {
                continue;
            }
            let (group, kept) = (std::mem::take(&mut group), std::mem::take(&mut kept));
            let gone =
                Vec::from_iter(group.iter().filter(|s| s.level != Level::CarryOver).cloned());
            let before = graph.manifest();
            let dropped = Change::Dropped(source.clone(), with(&before, source, &gone));
            let journal = before.journals.get(source).cloned().filter(|_| !gone.is_empty());
            // The checkpoint of a journal is of no use without it.
            let mail =
                Vec::from_iter(journal.as_ref().map(|_| InboxOp::SetCheckpoint(source, None)));
            let journal = journal.map(|chunks| Change::DropJournal(source.clone(), chunks));
            let changes = [dropped].into_iter().chain(journal).collect();
            let is_unchanged = |now: &Manifest| {
                let is_behind = now.sources.get(source).is_some_and(|it| now.needs_replay(it));
                now.holds == holds
                    && (gone.is_empty() || !is_behind)
                    && now.dropped_spans(source) == before.dropped_spans(source)
                    && now.journal_of(source) == before.journal_of(source)
            };
            // Else a merge has taken one of them, or another process has been at work. The next round sees that.
            if !graph.replace_slices(
                &group,
                (Level::CarryOver, &kept),
                (changes, mail),
                is_unchanged,
            )? {
                return Ok(());
            }
            pruned.slices += gone.len();
            pruned.edges += gone.iter().map(|slice| slice.edges).sum::<u64>();
        }
    }
    Ok(())
}

/// The source's dropped times once these have gone too. Two are joined if no slice lies between.
fn with(manifest: &Manifest, source: &str, gone: &[Arc<Slice>]) -> Vec<Span> {
    let is_gone =
        |slice: &Slice| slice.level == Level::CarryOver || gone.iter().any(|g| g.id == slice.id);
    let left = Vec::from_iter(manifest.slices_of(source).filter(|slice| !is_gone(slice)));
    let mut spans = manifest.dropped_spans(source).to_vec();
    spans.extend(gone.iter().map(|slice| slice.span));
    spans.sort_unstable();
    spans.dedup_by(|later, earlier| {
        let is_between = |s: &&Arc<Slice>| s.span.end > earlier.end && s.span.start < later.start;
        let joins = later.start <= earlier.end || !left.iter().any(is_between);
        *earlier = if joins { earlier.hull(*later) } else { *earlier };
        joins
    });
    spans
}
