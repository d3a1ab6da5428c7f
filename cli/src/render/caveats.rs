//! Renders the qualifications that several results share: gaps, notes, blind spots, further pages,
//! and the marks on what was imported or refused.

use backtrail_graph::query::{BlindSpot, Gap, Limit, TimelineEntry};

/// Returns the lines that end a result, and say what it cannot know.
pub(super) fn caveats(gaps: &[Gap], notes: &[String], blind_spots: &[BlindSpot]) -> Vec<String> {
    let mut lines: Vec<_> = gaps.iter().map(gap).collect();
    lines.extend(notes.iter().map(|note| format!("Note: {note}.")));
    for of_one_host in blind_spots.chunk_by(|a, b| a.host == b.host) {
        lines.push(format!("Blind spots on {}:", of_one_host[0].host));
        lines.extend(of_one_host.iter().map(|blind_spot| format!("  {}", blind_spot.reason)));
    }
    lines
}

pub(super) fn gap(gap: &Gap) -> String {
    let end = gap.end.as_ref().map_or("on".to_owned(), |end| format!("to {end}"));
    let lost = gap.lost.map(|lost| format!(" ({lost} events)")).unwrap_or_default();
    format!("GAP on {} from {} {end}: {}{lost}.", gap.host, gap.start, gap.reason)
}

/// Says how to get the next page. `limit` is the budget that ended this page early, if one did.
pub(super) fn next_page(cursor: &str, limit: Option<Limit>) -> String {
    match limit {
        Some(limit) => format!("Stopped by --{limit}; go on with --cursor {cursor}"),
        None => format!("There are more; go on with --cursor {cursor}"),
    }
}

/// Returns the mark for something that only an import shows, and no recording.
pub(super) fn imported_mark(is_imported: bool) -> &'static str {
    if is_imported { " (imported)" } else { "" }
}

pub(super) fn timeline_remarks(entry: &TimelineEntry) -> String {
    let refusal = entry.error.as_ref().map(|error| format!(" (refused: {error})"));
    refusal.unwrap_or_default() + imported_mark(entry.imported)
}
