//! Works out which parts of the store's own `.btl` logs are no longer needed, because retention has dropped
//! their slices. The caller of `prune` then shrinks or deletes those files.
//!
//! A *slice* is a batch of the edges and facts that were made from a log, and a *frame* is a block
//! of records in the log itself.

use serde::{Deserialize, Serialize};

use crate::store::{Level, Manifest};
use crate::{Source, SourceOrigin, Span, Time};

/// This much of a log stays on either side of a cut, because one frame can have records for the slices on both.
const LOG_MARGIN_NS: u64 = 15_000_000_000;

/// A recording into the store that has lost slices, and so no longer needs all of its log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrunableLog {
    /// The session of the recording, which is also the name of its log.
    pub session: String,
    /// The start and the end of each span that is not needed, counted from the recording's start.
    /// It is `None` if the whole log can go, because the recording is over and has no slice left.
    pub spans_ns: Option<Vec<(u64, u64)>>,
}

pub(super) fn prunable_logs(manifest: &Manifest) -> Vec<PrunableLog> {
    let sources = manifest.sources.values();
    sources
        .filter(|source| source.id.origin == SourceOrigin::Collector)
        .filter_map(|source| prunable_log(manifest, source))
        .collect()
}

/// Returns `None` if retention has dropped nothing of the source.
fn prunable_log(manifest: &Manifest, source: &Source) -> Option<PrunableLog> {
    let dropped = manifest.dropped_spans(&source.key);
    if dropped.is_empty() {
        return None;
    }
    let remaining = manifest.slices_of(&source.key).filter(|slice| slice.level != Level::CarryOver);
    let first_remaining = remaining.map(|slice| slice.span.start).min();
    let since_start = |time: Time| time.0.saturating_sub(source.span.start.0);
    let within_margins = |span: &Span| {
        let precedes_all_slices = first_remaining.is_none_or(|first| span.start <= first);
        let start_ns = if precedes_all_slices {
            0
        } else {
            since_start(span.start).saturating_add(LOG_MARGIN_NS)
        };
        (start_ns, since_start(span.end).saturating_sub(LOG_MARGIN_NS))
    };
    let is_log_needed = first_remaining.is_some() || !source.state.is_finished();
    Some(PrunableLog {
        session: source.id.name.clone(),
        spans_ns: is_log_needed.then(|| dropped.iter().map(within_margins).collect()),
    })
}
