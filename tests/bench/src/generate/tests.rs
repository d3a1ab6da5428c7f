//! Checks that generated logs are valid and reproducible, and that their build jobs have traces of
//! the promised size.

use std::collections::HashMap;
use std::fs;
use std::io;

use backtrail_event::LogReader;

use super::graph::{Discard, Edge, Node, NodeId};
use super::*;

const EDGES: u64 = 200_000;

/// A sink that keeps enough of the graph to trace backwards.
#[derive(Default)]
struct Graph {
    /// The latest version of each path.
    files: HashMap<String, NodeId>,
    edges_into: HashMap<NodeId, Vec<Edge>>,
}

impl Sink for Graph {
    fn node(&mut self, id: NodeId, node: &Node<'_>) -> io::Result<()> {
        if let Some(path) = node.path {
            self.files.insert(path.to_owned(), id);
        }
        Ok(())
    }

    fn edge(&mut self, edge: Edge) -> io::Result<()> {
        self.edges_into.entry(edge.effect).or_default().push(edge);
        Ok(())
    }
}

impl Graph {
    /// Returns each node from which a path leads to the file, with the last instant at which one
    /// does.
    fn past(&self, path: &str, respects_time: bool) -> HashMap<NodeId, u64> {
        let mut reaches = HashMap::new();
        let mut pending = vec![(self.files[path], u64::MAX)];
        while let Some((node, reach)) = pending.pop() {
            if reaches.get(&node).is_none_or(|&known| known < reach) {
                reaches.insert(node, reach);
                let edges = self.edges_into.get(&node).into_iter().flatten();
                pending.extend(edges.filter(|edge| edge.start <= reach).map(|edge| {
                    (edge.cause, if respects_time { edge.end.min(reach) } else { reach })
                }));
            }
        }
        reaches
    }
}

fn generate_log(recipe: &Recipe) -> (Vec<u8>, Contents) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let contents = to_file(recipe, file.path(), &mut Discard).unwrap();
    (fs::read(file.path()).unwrap(), contents)
}

#[test]
fn a_log_is_whole_and_has_what_was_asked_for() {
    let (log, contents) = generate_log(&Recipe::new(EDGES));
    let mut reader = LogReader::new(&log[..]).unwrap();
    while reader.next_frame(&mut Vec::new()).unwrap() {}
    let summary = reader.finish().unwrap();
    assert!(summary.is_whole() && summary.gaps.is_empty());
    assert_eq!(summary.records, contents.records);
    assert!(contents.edges.abs_diff(EDGES) < EDGES / 20, "{}", contents.edges);
    assert!((70..130).contains(&(contents.edges / contents.seconds)));
    assert!(contents.hub_edges > EDGES / 50);
}

#[test]
fn the_arguments_alone_decide_the_log() {
    let log = |seed| generate_log(&Recipe { seed, ..Recipe::new(20_000) }).0;
    assert!(log(1) == log(1));
    assert!(log(1) != log(2));
    let header = Recipe::new(1).header();
    let other = Recipe::new(2).header();
    assert!(header.session != other.session && header.boot != other.boot);
}

#[test]
fn each_product_has_a_past_of_the_promised_size_which_time_order_cuts() {
    let mut graph = Graph::default();
    let contents = generate(&Recipe::new(5 * EDGES), io::sink(), &mut graph).unwrap();
    assert!(contents.jobs.len() >= 22, "ten times as many edges must give 220");
    for Job { product, .. } in &contents.jobs {
        let past = graph.past(product, true);
        assert!(JOB_NODES.contains(&past.len()), "{product}: {}", past.len());
        assert!(past.contains_key(&graph.files[&contents.hub]));
        assert!(graph.past(product, false).len() > past.len() + 10);
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let small_disk = io::Cursor::new([0; 4096]);
    assert!(generate(&Recipe::new(EDGES), small_disk, &mut Discard).is_err());
}
