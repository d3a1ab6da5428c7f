//! One node in full, and a page of what happened to it.

use std::collections::HashMap;

use backtrail_graph::Direction;
use backtrail_graph::query::{NodeDetails, NodeType};
use serde_json::Value;

use super::node::{date_and_time, describe};
use super::{caveats, imported_mark, more, remarks, tree};

/// These have lines of their own.
const APART: [&str; 6] =
    ["sources", "path", "paths", "paths_omitted", "timeline", "timeline_omitted"];

pub fn shown(shown: &NodeDetails) -> Vec<String> {
    let node = &shown.node;
    let field = |name: &str, value: &str| format!("  {name:14}{value}");
    let mut lines = vec![describe(node), field("id", &node.id), field("host", &node.host)];
    if let Ok(Value::Object(fields)) = serde_json::to_value(&node.attributes) {
        for (name, value) in fields.iter().filter(|(name, _)| !APART.contains(&name.as_str())) {
            lines.push(field(
                name,
                &value.as_str().map_or_else(|| value.to_string(), str::to_owned),
            ));
        }
    }
    lines.extend((!shown.names.is_empty()).then(|| "Names:".to_owned()));
    lines.extend(shown.names.iter().map(|name| {
        let until = name.end.as_ref().map(|end| format!(" (until {})", date_and_time(end)));
        let remarks = until.unwrap_or_default() + imported_mark(name.imported);
        format!("{}  {}{remarks}", date_and_time(&name.start), name.path)
    }));

    let others: HashMap<_, _> = shown.nodes.iter().map(|other| (&other.id, other)).collect();
    let edges = shown.edges.iter().filter_map(|edge| {
        let (cause, effect) = (edge.cause.to_string(), edge.effect.to_string());
        let (direction, arrow, far) = match effect == node.id {
            true => (Direction::Back, "<-", others.get(&cause)?),
            false => (Direction::Forward, "->", others.get(&effect)?),
        };
        let verb = tree::verb(edge.op, direction, far.node_type == NodeType::Process);
        let mark = imported_mark(edge.imported);
        Some((
            edge.start.to_string(),
            format!("{arrow} {verb} {}{mark}  id:{}", describe(far), far.id),
        ))
    });
    let deeds = shown.timeline.iter().map(|moment| {
        (moment.time.clone(), format!("   {} {}{}", moment.event, moment.detail, remarks(moment)))
    });
    let mut events = Vec::from_iter(edges.chain(deeds));
    events.sort_by(|a, b| a.0.cmp(&b.0));
    lines.extend((!events.is_empty()).then(|| "Events:".to_owned()));
    lines.extend(events.iter().map(|(time, what)| format!("{}  {what}", date_and_time(time))));
    lines.push(String::new());
    lines.extend(more(shown.cursor.as_deref(), shown.limit));
    lines.extend(caveats(&shown.gaps, &shown.notes, &shown.blind_spots));
    lines
}
