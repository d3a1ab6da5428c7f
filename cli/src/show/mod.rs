//! Results as lines of text.

mod agents;
mod detail;
mod import;
mod node;
mod profiles;
mod record;
mod table;
mod tree;

use backtrail_graph::export::ReportStyle;
use backtrail_graph::query::{
    Answer, BlindSpot, Gap, Limit, SearchResults, Status, TimelineEntry, Truncated,
};
use backtrail_graph::{Direction, Hold};
use indicatif::HumanBytes;

pub use self::agents::agents;
pub use self::detail::shown;
pub use self::import::{imported, rebuilt};
pub use self::profiles::{pairs, processes, profiles};
pub use self::record::Record;

const MAX_MOMENTS: usize = 20;
const MAX_WAYS_ON: usize = 3;

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn answer(answer: &Answer) -> Vec<String> {
    let (mut lines, has_repeats) = tree::lines(answer);
    lines.extend(timeline(answer));
    if answer.narrative.is_some() {
        lines.extend(ReportStyle::Text.summary(answer, false));
        lines.extend(ReportStyle::Text.folds(answer));
    }
    lines.push(String::new());
    let mut count = format!(
        "{}, {}.",
        counted(answer.nodes.len(), "node"),
        counted(answer.edges.len(), "edge")
    );
    if answer.folded > 0 {
        count += &format!(" {} more are folded (+N); --view full shows them.", answer.folded);
    }
    lines.push(count);
    if has_repeats {
        lines.push("^ marks a node that is opened elsewhere in the tree.".to_owned());
    }
    lines.extend(answer.truncated.iter().flat_map(truncation));
    lines.extend(
        answer.seals.iter().filter(|seal| seal.is_noteworthy()).map(|seal| format!("{seal}.")),
    );
    lines.extend(caveats(&answer.gaps, &answer.notes, &answer.blind_spots));
    lines
}

fn truncation(Truncated { limit, frontier, direction, times }: &Truncated) -> Vec<String> {
    let mut lines = vec![match frontier.len() {
        0 => format!("TRUNCATED by --{limit}."),
        open => format!(
            "TRUNCATED by --{limit}: there is more beyond {open} node(s). Go on with such as:"
        ),
    }];
    let (command, flag) = if *direction == Direction::Back {
        ("back", "--at")
    } else {
        ("forward", "--exact --since")
    };
    lines.extend(frontier.iter().zip(times).take(MAX_WAYS_ON).map(|(id, time)| {
        let bound = time.as_ref().map(|time| format!(" {flag} {time}")).unwrap_or_default();
        format!("  backtrail {command} id:{id}{bound}")
    }));
    lines
}

fn caveats(gaps: &[Gap], notes: &[String], blind_spots: &[BlindSpot]) -> Vec<String> {
    let mut lines = Vec::from_iter(gaps.iter().map(gap));
    lines.extend(notes.iter().map(|note| format!("Note: {note}.")));
    for spots in blind_spots.chunk_by(|a, b| a.host == b.host) {
        lines.push(format!("Blind spots on {}:", spots[0].host));
        lines.extend(spots.iter().map(|spot| format!("  {}", spot.reason)));
    }
    lines
}

fn imported_mark(is_imported: bool) -> &'static str {
    if is_imported { " (imported)" } else { "" }
}

fn remarks(moment: &TimelineEntry) -> String {
    let refusal = moment.error.as_ref().map(|error| format!(" (refused: {error})"));
    refusal.unwrap_or_default() + imported_mark(moment.imported)
}

fn more(cursor: Option<&str>, limit: Option<Limit>) -> Option<String> {
    cursor.map(|cursor| match limit {
        Some(limit) => format!("Stopped by --{limit}; go on with --cursor {cursor}"),
        None => format!("There are more; go on with --cursor {cursor}"),
    })
}

/// The latest of what the answer's processes did, or were refused, beside its flows.
fn timeline(answer: &Answer) -> Vec<String> {
    let all = answer
        .nodes
        .iter()
        .flat_map(|node| node.attributes.timeline.iter().map(move |moment| (moment, node)));
    let mut moments = Vec::from_iter(all.filter(|(moment, _)| moment.event != "had-open"));
    moments.sort_by_key(|(moment, _)| &moment.time);
    let heading = match moments.len().saturating_sub(MAX_MOMENTS) {
        _ if moments.is_empty() => return Vec::new(),
        0 => "Timeline:".to_owned(),
        earlier => format!("Timeline, after {earlier} earlier entries that --format json shows:"),
    };
    let lines = moments.iter().rev().take(MAX_MOMENTS).rev().map(|(moment, node)| {
        let remarks = remarks(moment);
        let (time, by) = (node::date_and_time(&moment.time), node::brief(node));
        format!("{time}  {by}: {} {}{remarks}", moment.event, moment.detail)
    });
    [String::new(), heading].into_iter().chain(lines).collect()
}

fn gap(gap: &Gap) -> String {
    let end = gap.end.as_ref().map_or("on".to_owned(), |end| format!("to {end}"));
    let lost = gap.lost.map(|lost| format!(" ({lost} events)")).unwrap_or_default();
    format!("GAP on {} from {} {end}: {}{lost}.", gap.host, gap.start, gap.reason)
}

pub fn found(found: &SearchResults) -> Vec<String> {
    let mut nodes = Vec::from_iter(&found.nodes);
    nodes.sort_by_key(|node| &node.attributes.start);
    let line = |node: &&backtrail_graph::query::Node| {
        let start = node.attributes.start.as_deref().map_or("-".to_owned(), node::date_and_time);
        format!("{start:23}  id:{:33}  {}  {}", node.id, node.host, node::describe(node))
    };
    nodes.iter().map(line).chain(after_found(found)).collect()
}

pub fn after_found(found: &SearchResults) -> Vec<String> {
    more(found.cursor.as_deref(), found.limit)
        .into_iter()
        .chain(found.gaps.iter().map(gap))
        .collect()
}

pub fn hold(Hold { id, host, since, until, reason }: &Hold) -> String {
    let since = since.map(|time| format!(" from {time}")).unwrap_or_default();
    let until = until.map(|time| format!(" up to {time}")).unwrap_or_default();
    format!(
        "hold {id} on {host}{since}{until}{}{reason}",
        if reason.is_empty() { "" } else { ": " }
    )
}

pub fn status(name: &str, status: &Status) -> Vec<String> {
    let Status { nodes, edges, bytes, slices, .. } = *status;
    let about = if status.nodes_estimated { "about " } else { "" };
    let mut lines = vec![format!(
        "{name}: {about}{nodes} nodes, {edges} edges, {} in {slices} slice(s)",
        HumanBytes(bytes)
    )];
    lines.extend(status.hosts.iter().map(|host| {
        let (edges, bytes) = (host.edges, HumanBytes(host.bytes));
        format!(
            "{}: {} recording(s) from {} to {}; {edges} edges, {bytes}",
            host.host, host.recordings, host.start, host.end
        )
    }));
    lines.extend(
        status
            .hosts
            .iter()
            .filter(|host| host.seal.is_noteworthy())
            .map(|host| format!("{}.", host.seal)),
    );
    lines.extend(status.gaps.iter().map(gap));
    lines.extend(status.holds.iter().map(hold));
    lines
}
