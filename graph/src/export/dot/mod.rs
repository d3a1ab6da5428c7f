//! A drawing for Graphviz, with arrows from cause to effect.

mod label;

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{Document, fields};
use crate::query::{Edge, Node};
use crate::{Kind, Op};

const STYLE: &str = r#"  graph [rankdir=LR, fontname="sans-serif", fontsize=11, labelloc=b, labeljust=l];
  node [fontname="sans-serif", fontsize=11, style=filled, fillcolor=white];
  edge [fontname="sans-serif", fontsize=9, color=gray40];"#;

/// All the edges from one node to another.
#[derive(Default)]
struct Arrow {
    counts: BTreeMap<Op, usize>,
    is_verified: bool,
}

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "digraph backtrail {{\n{STYLE}")?;
    if !document.caveats.is_empty() {
        let sentences = document.caveats.iter().map(|caveat| caveat.sentence.as_str());
        writeln!(out, "  label={};", label::caption(sentences))?;
    }
    let names_hosts = document.nodes.windows(2).any(|pair| pair[0].host != pair[1].host);
    for node in document.nodes {
        let label = label::centred(&paragraphs(node, names_hosts));
        write!(out, "  {} [shape={}, label={label}", label::quoted(&node.id), shape(node.kind))?;
        if document.is_root(node) {
            write!(out, ", fillcolor=gold, penwidth=2")?;
        }
        if document.is_frontier(node) {
            write!(out, ", style=\"filled,dashed\"")?;
        }
        writeln!(out, "];")?;
    }
    for ((cause, effect), arrow) in arrows(document.edges) {
        let (cause, effect) = (label::quoted(&cause), label::quoted(&effect));
        let style = if arrow.is_verified { "" } else { ", style=dashed" };
        writeln!(out, "  {cause} -> {effect} [label={}{style}];", arrow_label(&arrow)?)?;
    }
    writeln!(out, "}}")
}

/// Never `record`, whose labels have a syntax of their own.
fn shape(kind: Kind) -> &'static str {
    match kind {
        Kind::Process => "box",
        Kind::Unit => "component",
        Kind::File => "note",
        Kind::Directory => "folder",
        Kind::Socket => "hexagon",
        Kind::Port => "diamond",
        Kind::Pipe => "cds",
        Kind::Terminal => "tab",
        Kind::Device => "box3d",
        Kind::Memory => "cylinder",
        Kind::Ipc => "ellipse",
        Kind::Login => "invhouse",
        Kind::Kernel => "doubleoctagon",
        Kind::User => "octagon",
    }
}

fn paragraphs(node: &Node, names_host: bool) -> Vec<String> {
    let attributes = &node.attributes;
    let mut paragraphs = vec![match (attributes.pid, &attributes.path) {
        (Some(pid), _) => format!("[{pid}] {}", node.label),
        (_, Some(path)) => path.clone(),
        _ => node.label.clone(),
    }];
    // A process chooses its own first argument, so the name above comes from the kernel.
    let arguments = attributes.argv.as_ref().and_then(|argv| argv.get(1..));
    paragraphs.extend(arguments.filter(|words| !words.is_empty()).map(|words| words.join(" ")));
    paragraphs.extend(attributes.deleted.then(|| "(deleted)".to_owned()));
    paragraphs.extend(attributes.container.as_ref().map(|id| format!("in container {id:.12}")));
    if !attributes.sources.is_empty() {
        paragraphs.push(attributes.sources.join(", "));
    }
    paragraphs.extend(names_host.then(|| format!("on {}", node.host)));
    paragraphs
}

fn arrows(edges: &[Edge]) -> BTreeMap<(String, String), Arrow> {
    let mut arrows = BTreeMap::<_, Arrow>::new();
    for edge in edges {
        let arrow = arrows.entry((edge.cause.to_string(), edge.effect.to_string())).or_default();
        *arrow.counts.entry(edge.op).or_default() += 1;
        arrow.is_verified |= !edge.unverified && !edge.inferred;
    }
    arrows
}

fn arrow_label(arrow: &Arrow) -> io::Result<String> {
    let mut lines = Vec::new();
    for (op, &count) in &arrow.counts {
        let name = fields::text(fields::value(op)?);
        lines.push(if count == 1 { name } else { format!("{name} ×{count}") });
    }
    Ok(label::centred(&lines))
}
