//! A fast JSON writer for large answers. Its output is the same as serde's, byte for byte.
//!
//! Most of a large answer is edges, and their fields need no escaping, so they are written by hand.

use std::io::{self, Write};

use strum::VariantArray;

use super::edge::Edge;
use super::trace::Answer;
use crate::Op;

impl Answer {
    /// Writes the answer as compact JSON.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        // A story is small, and its edges can have `through`, which `write_edges` does not write.
        if self.narrative.is_some() {
            return Ok(serde_json::to_writer(out, self)?);
        }
        let without_graph = serde_json::to_string(&Self {
            roots: self.roots.clone(),
            nodes: Vec::new(),
            edges: Vec::new(),
            truncated: self.truncated.clone(),
            gaps: self.gaps.clone(),
            blind_spots: self.blind_spots.clone(),
            seals: self.seals.clone(),
            notes: self.notes.clone(),
            also_truncated: self.also_truncated.clone(),
            folds: self.folds.clone(),
            root_causes: self.root_causes.clone(),
            attribution: self.attribution.clone(),
            impact: self.impact.clone(),
            narrative: None,
            ..*self
        })?;
        // A quote inside a JSON string has a backslash before it, so this cannot match inside one.
        let (before_graph, after_graph) = without_graph
            .split_once(r#""nodes":[],"edges":[]"#)
            .expect("an answer has nodes and edges");
        write!(out, r#"{before_graph}"nodes":"#)?;
        serde_json::to_writer(&mut *out, &self.nodes)?;
        out.write_all(br#","edges":["#)?;
        write_edges(&self.edges, out)?;
        write!(out, "]{after_graph}")
    }
}

/// Writes the edges as JSON objects with commas between them.
fn write_edges(edges: &[Edge], out: &mut impl Write) -> io::Result<()> {
    let op_json = Op::VARIANTS.iter().map(serde_json::to_vec).collect::<Result<Vec<_>, _>>()?;
    let mut json = Vec::new();
    for (index, edge) in edges.iter().enumerate() {
        json.clear();
        if index > 0 {
            json.push(b',');
        }
        json.extend_from_slice(br#"{"cause":""#);
        edge.cause.with_ascii(|id| json.extend_from_slice(id));
        json.extend_from_slice(br#"","effect":""#);
        edge.effect.with_ascii(|id| json.extend_from_slice(id));
        json.extend_from_slice(br#"","relation":"#);
        serde_json::to_writer(&mut json, &edge.relation)?;
        json.extend_from_slice(br#","op":"#);
        json.extend_from_slice(&op_json[edge.op as usize]);

        let start = edge.start.to_ascii();
        let end = if edge.end == edge.start { start } else { edge.end.to_ascii() };
        json.extend_from_slice(br#","start":""#);
        json.extend_from_slice(&start);
        json.extend_from_slice(br#"","end":""#);
        json.extend_from_slice(&end);
        json.push(b'"');

        if edge.unverified {
            json.extend_from_slice(br#","unverified":true"#);
        }
        if edge.inferred {
            json.extend_from_slice(br#","inferred":true"#);
        }
        if edge.busy {
            json.extend_from_slice(br#","busy":true"#);
        }
        if edge.imported {
            json.extend_from_slice(br#","imported":true"#);
        }
        json.push(b'}');
        out.write_all(&json)?;
    }
    Ok(())
}
