//! Puts a trace into a form without node ids, so that the answers of two stores, whose ids differ,
//! can be compared.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Debug;
use std::hash::Hash;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

const DIFFERENCES_SHOWN: usize = 3;

/// The attributes that identify a node. Times are Unix nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Description {
    pub kind: String,
    pub label: String,
    pub path: Option<String>,
    pub pid: Option<i32>,
    pub exe: Option<String>,
    pub argv: Option<Vec<String>>,
    #[serde(default, deserialize_with = "nanoseconds")]
    pub start: Option<i64>,
    #[serde(default, deserialize_with = "nanoseconds")]
    pub end: Option<i64>,
}

pub struct Answer {
    pub nodes: BTreeSet<Rc<Description>>,
    /// The distinct triples of cause, effect and op. The stores may differ in how many edges stand
    /// for each triple.
    flows: BTreeSet<(Rc<Description>, Rc<Description>, String)>,
    /// The number of edges, repeats included.
    pub edges: usize,
}

#[derive(Deserialize)]
struct JsonAnswer {
    nodes: Vec<JsonNode>,
    edges: Vec<JsonEdge>,
    truncated: Option<serde_json::Value>,
}

#[derive(Deserialize)]
struct JsonNode {
    id: String,
    #[serde(flatten)]
    description: Description,
}

#[derive(Deserialize)]
struct JsonEdge {
    cause: String,
    effect: String,
    op: String,
}

fn nanoseconds<'de, D: Deserializer<'de>>(input: D) -> Result<Option<i64>, D::Error> {
    let time: jiff::Timestamp = String::deserialize(input)?.parse().map_err(D::Error::custom)?;
    time.as_nanosecond().try_into().map(Some).map_err(D::Error::custom)
}

impl Answer {
    /// Builds an answer from nodes with their ids, and from edges as cause, effect and op.
    pub fn new<Id: Eq + Hash>(
        nodes: Vec<(Id, Description)>,
        edges: Vec<(Id, Id, String)>,
    ) -> Result<Self> {
        let count = nodes.len();
        let by_id: HashMap<_, _> =
            nodes.into_iter().map(|(id, description)| (id, Rc::new(description))).collect();
        let nodes: BTreeSet<_> = by_id.values().cloned().collect();
        ensure!(nodes.len() == count, "two nodes have the same id or description");
        let node = |id| by_id.get(id).cloned().context("an edge's end is not among the nodes");
        let flows = edges.iter().map(|(from, to, op)| Ok((node(from)?, node(to)?, op.clone())));
        Ok(Self { nodes, flows: flows.collect::<Result<_>>()?, edges: edges.len() })
    }

    /// Parses a response of Backtrail's trace route.
    pub fn from_json(body: &[u8]) -> Result<Self> {
        let JsonAnswer { nodes, edges, truncated } = serde_json::from_slice(body)?;
        ensure!(truncated.is_none(), "the answer is truncated");
        Self::new(
            nodes.into_iter().map(|node| (node.id, node.description)).collect(),
            edges.into_iter().map(|edge| (edge.cause, edge.effect, edge.op)).collect(),
        )
    }

    /// Fails, and shows some of the differences, unless both answers have the same nodes and flows.
    pub fn check_against(&self, baseline: &Self) -> Result<()> {
        check_same("nodes", &self.nodes, &baseline.nodes)?;
        check_same("flows", &self.flows, &baseline.flows)
    }
}

fn check_same<T: Debug + Ord>(
    noun: &str,
    backtrail: &BTreeSet<T>,
    baseline: &BTreeSet<T>,
) -> Result<()> {
    let describe_extra = |side: &str, items: &BTreeSet<T>, others| {
        let extra: Vec<_> = items.difference(others).collect();
        let shown = extra.iter().take(DIFFERENCES_SHOWN).map(|item| format!("\n  {item:?}"));
        format!("{} {noun} only in {side}{}", extra.len(), shown.collect::<String>())
    };
    ensure!(
        backtrail == baseline,
        "the answers differ:\n{}\n{}",
        describe_extra("Backtrail", backtrail, baseline),
        describe_extra("PostgreSQL", baseline, backtrail)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const JSON: &str = r#"{"truncated": null,
        "nodes": [{"id": "a", "kind": "file", "label": "x", "start": "1970-01-01T00:00:01.5Z"},
                  {"id": "b", "kind": "process", "label": "cat", "uid": 0}],
        "edges": [{"cause": "a", "effect": "b", "op": "read"},
                  {"cause": "a", "effect": "b", "op": "read"}]}"#;

    fn check(start: i64, edges: &[(i32, i32, &str)]) -> Result<()> {
        let node = |kind: &str, label: &str, start| Description {
            kind: kind.to_owned(),
            label: label.to_owned(),
            start,
            ..Description::default()
        };
        let nodes = vec![(1, node("file", "x", Some(start))), (2, node("process", "cat", None))];
        let edges = edges.iter().map(|&(cause, effect, op)| (cause, effect, op.to_owned()));
        Answer::from_json(JSON.as_bytes())?.check_against(&Answer::new(nodes, edges.collect())?)
    }

    #[test]
    fn ids_and_repeated_edges_make_no_difference() {
        check(1_500_000_000, &[(1, 2, "read")]).unwrap();
    }

    #[test]
    fn another_version_op_or_direction_does() {
        let error = |start, edges| check(start, edges).unwrap_err().to_string();
        assert!(error(1_500_000_001, &[(1, 2, "read")]).contains("1 nodes only in PostgreSQL"));
        for edges in [&[(1, 2, "map")][..], &[(2, 1, "read")], &[]] {
            assert!(error(1_500_000_000, edges).contains("1 flows only in Backtrail"));
        }
    }
}
