//! Writes an answer as serde would, in less time. Most of it is edges, which need no escaping.

use std::io::{self, Write};

use super::answer::Answer;
use crate::Op;

impl Answer {
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        if self.narrative.is_some() {
            return Ok(serde_json::to_writer(out, self)?);
        }
        let rest = serde_json::to_string(&Self {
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
            narrative: None,
            ..*self
        })?;
        // A quote inside a string has a backslash before it, so this is in no string.
        let (head, tail) = rest.split_once(r#""nodes":[],"edges":[]"#).expect("an answer has both");
        write!(out, r#"{head}"nodes":"#)?;
        serde_json::to_writer(&mut *out, &self.nodes)?;
        out.write_all(br#","edges":["#)?;
        let ops = Op::VARIANTS.map(|op| serde_json::to_vec(&op).expect("an op is a word"));
        let mut text = Vec::new();
        for (index, edge) in self.edges.iter().enumerate() {
            text.clear();
            text.extend_from_slice(&br#",{"cause":""#[usize::from(index == 0)..]);
            edge.cause.with_ascii(|id| text.extend_from_slice(id));
            text.extend_from_slice(br#"","effect":""#);
            edge.effect.with_ascii(|id| text.extend_from_slice(id));
            text.extend_from_slice(br#"","relation":"#);
            serde_json::to_writer(&mut text, &edge.relation)?;
            text.extend_from_slice(br#","op":"#);
            text.extend_from_slice(&ops[edge.op as usize]);
            text.extend_from_slice(br#","start":""#);
            let start = edge.start.to_ascii();
            text.extend_from_slice(&start);
            text.extend_from_slice(br#"","end":""#);
            text.extend_from_slice(&if edge.end == edge.start {
                start
            } else {
                edge.end.to_ascii()
            });
            text.push(b'"');
            text.extend_from_slice(if edge.unverified { br#","unverified":true"# } else { b"" });
            text.extend_from_slice(if edge.inferred { br#","inferred":true"# } else { b"" });
            text.extend_from_slice(if edge.busy { br#","busy":true"# } else { b"" });
            text.extend_from_slice(if edge.imported { br#","imported":true}"# } else { b"}" });
            out.write_all(&text)?;
        }
        write!(out, "]{tail}")
    }
}
