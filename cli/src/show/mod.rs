//! Results as lines of text.

mod node;
mod record;
mod tree;

use std::path::Path;

use backtrail_graph::query::{Answer, Found, Gap, Status};
pub use record::Record;

const MAX_MOMENTS: usize = 20;

pub fn answer(answer: &Answer) -> Vec<String> {
    let mut lines = tree::lines(answer);
    let has_repeats = lines.iter().any(|line| line.contains(" ^"));
    lines.extend(timeline(answer));
    lines.push(String::new());
    let mut count = format!("{} nodes, {} edges.", answer.nodes.len(), answer.edges.len());
    if answer.folded > 0 {
        count +=
            &format!(" {} routine nodes are folded (+N); --view full shows them.", answer.folded);
    }
    lines.push(count);
    if has_repeats {
        lines.push("^ marks a node that is opened elsewhere in the tree.".to_owned());
    }
    if let Some(truncated) = &answer.truncated {
        let (limit, open) = (&truncated.limit, truncated.frontier.len());
        lines.push(format!(
            "TRUNCATED by --{limit}: there is more beyond the {open} node(s) marked [more]."
        ));
    }
    lines.extend(answer.gaps.iter().map(gap));
    lines.extend(answer.notes.iter().map(|note| format!("Note: {note}.")));
    for spots in answer.blind_spots.chunk_by(|a, b| a.host == b.host) {
        lines.push(format!("Blind spots on {}:", spots[0].host));
        lines.extend(spots.iter().map(|spot| format!("  {}", spot.reason)));
    }
    lines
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
        let refused =
            moment.error.as_ref().map(|error| format!(" (refused: {error})")).unwrap_or_default();
        let (time, by) = (node::date_and_time(&moment.time), node::brief(node));
        format!("{time}  {by}: {} {}{refused}", moment.event, moment.detail)
    });
    [String::new(), heading].into_iter().chain(lines).collect()
}

fn gap(gap: &Gap) -> String {
    let end = gap.end.as_ref().map_or("on".to_owned(), |end| format!("to {end}"));
    let lost = gap.lost.map(|lost| format!(" ({lost} events)")).unwrap_or_default();
    format!("GAP on {} from {} {end}: {}{lost}.", gap.host, gap.start, gap.reason)
}

pub fn found(found: &Found) -> Vec<String> {
    let mut nodes = Vec::from_iter(&found.nodes);
    nodes.sort_by_key(|node| &node.attributes.start);
    let line = |node: &&backtrail_graph::query::Node| {
        let start = node.attributes.start.as_deref().map_or("-".to_owned(), node::date_and_time);
        format!("{start:23}  id:{:33}  {}  {}", node.id, node.host, node::describe(node))
    };
    let more =
        found.cursor.iter().map(|cursor| format!("There are more; go on with --cursor {cursor}"));
    nodes.iter().map(line).chain(more).collect()
}

pub fn status(data: &Path, status: &Status) -> Vec<String> {
    let Status { nodes, edges, bytes, .. } = status;
    let mut lines =
        vec![format!("{}: {nodes} nodes, {edges} edges, {bytes} bytes", data.display())];
    for host in &status.hosts {
        lines.push(format!(
            "{}: {} recording(s) from {} to {}",
            host.host, host.recordings, host.start, host.end
        ));
    }
    lines.extend(status.gaps.iter().map(gap));
    lines
}
