//! Renders the answer of a trace: its tree, its timeline, its story's summary, and then everything
//! that the answer may lack.

use backtrail_graph::Direction;
use backtrail_graph::export::ReportStyle;
use backtrail_graph::narrative::Action;
use backtrail_graph::query::{Answer, Truncated};

use super::caveats::{caveats, timeline_remarks};
use super::node::{brief, date_and_time};
use super::tree::Tree;

const MAX_TIMELINE_ENTRIES: usize = 20;
/// The most commands that are suggested for continuing a truncated trace.
const MAX_CONTINUATIONS: usize = 3;

pub fn lines(answer: &Answer) -> Vec<String> {
    let Tree { mut lines, has_back_references } = Tree::draw(answer);
    lines.extend(timeline(answer));
    if answer.narrative.is_some() {
        lines.extend(ReportStyle::Text.summary(answer, false));
        lines.extend(ReportStyle::Text.folds(answer));
    }
    lines.push(String::new());
    lines.push(totals(answer));
    if has_back_references {
        lines.push("^ marks a node that is opened elsewhere in the tree.".to_owned());
    }
    if let Some(truncated) = &answer.truncated {
        lines.extend(truncation(truncated));
    }
    for seal in answer.seals.iter().filter(|seal| seal.is_noteworthy()) {
        lines.push(format!("{seal}."));
    }
    lines.extend(caveats(&answer.gaps, &answer.notes, &answer.blind_spots));
    lines
}

fn totals(answer: &Answer) -> String {
    let counted =
        |count: usize, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let nodes = counted(answer.nodes.len(), "node");
    let edges = counted(answer.edges.len(), "edge");
    match answer.folded {
        0 => format!("{nodes}, {edges}."),
        folded => {
            format!("{nodes}, {edges}. {folded} more are folded (+N); --view full shows them.")
        }
    }
}

/// Names the limit that stopped the trace, and suggests commands that continue from its frontier.
fn truncation(truncated: &Truncated) -> Vec<String> {
    let Truncated { limit, frontier, direction, times } = truncated;
    let mut lines = vec![match frontier.len() {
        0 => format!("TRUNCATED by --{limit}."),
        unfinished => format!(
            "TRUNCATED by --{limit}: there is more beyond {unfinished} node(s). Go on with such as:"
        ),
    }];
    let (command, time_flag) = match direction {
        Direction::Back => ("back", "--at"),
        Direction::Forward => ("forward", "--exact --since"),
    };
    for (id, time) in frontier.iter().zip(times).take(MAX_CONTINUATIONS) {
        let bound = time.as_ref().map(|time| format!(" {time_flag} {time}")).unwrap_or_default();
        lines.push(format!("  backtrail {command} id:{id}{bound}"));
    }
    lines
}

/// Lists the latest things other than flows that the answer's processes did, or were refused. The
/// descriptors that a process had open when the recording began are left out.
fn timeline(answer: &Answer) -> Vec<String> {
    let mut entries = Vec::new();
    for node in &answer.nodes {
        for entry in node.attributes.timeline.iter().filter(|entry| entry.event != "had-open") {
            entries.push((node, entry));
        }
    }
    if entries.is_empty() {
        return Vec::new();
    }
    entries.sort_by_key(|(_, entry)| &entry.time);
    let actions = Action::group(entries);
    let (earlier, latest) = actions.split_at(actions.len().saturating_sub(MAX_TIMELINE_ENTRIES));
    let heading = match earlier.iter().map(|action| action.count).sum::<usize>() {
        0 => "Timeline:".to_owned(),
        omitted => format!("Timeline, after {omitted} earlier entries that --format json shows:"),
    };
    let mut lines = vec![String::new(), heading];
    for action @ Action { node, entry, .. } in latest {
        let time = date_and_time(&entry.time);
        let remarks = timeline_remarks(entry) + &action.count_suffix();
        lines.push(format!("{time}  {}: {} {}{remarks}", brief(node), entry.event, entry.detail));
    }
    lines
}
