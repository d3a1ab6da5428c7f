//! Renders one page of search results, with one line for each node.

use backtrail_graph::query::{Node, SearchResults};

use super::caveats::{gap, next_page};
use super::node::{date_and_time, describe};

pub fn lines(results: &SearchResults) -> Vec<String> {
    let mut nodes: Vec<_> = results.nodes.iter().collect();
    nodes.sort_by_key(|node| &node.attributes.start);
    nodes.into_iter().map(node_line).chain(footer(results)).collect()
}

fn node_line(node: &Node) -> String {
    let start = node.attributes.start.as_deref().map_or("-".to_owned(), date_and_time);
    format!("{start:23}  id:{:33}  {}  {}", node.id, node.host, describe(node))
}

/// Returns the lines after the nodes: how to get the next page, and the gaps.
pub fn footer(results: &SearchResults) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(cursor) = &results.cursor {
        lines.push(next_page(cursor, results.limit));
    }
    lines.extend(results.gaps.iter().map(gap));
    lines
}
