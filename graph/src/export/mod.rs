//! Answers in the formats of other tools, written a node or an edge at a time.

mod caveat;
mod csv;
mod document;
mod dot;
mod fields;
mod opm;
mod prov;
mod report;

use std::io::{self, BufWriter, Write};

use crate::query::{Answer, Node};
use document::Document;
pub use report::ReportStyle;

/// Starts the URIs of Backtrail's own terms in OPM and PROV.
const NAMESPACE: &str = "urn:backtrail:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// The Open Provenance Model's XML, by the schema `opm-20091201.xsd`.
    Opm,
    /// W3C PROV-JSON.
    Prov,
    Dot,
    Csv,
    /// These two are a trace in words. They take no search.
    Markdown,
    Text,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Opm => "application/xml",
            Self::Prov => "application/json",
            Self::Dot => "text/vnd.graphviz; charset=utf-8",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Markdown => "text/markdown; charset=utf-8",
            Self::Text => "text/plain; charset=utf-8",
        }
    }

    pub fn report_style(self) -> Option<ReportStyle> {
        match self {
            Self::Markdown => Some(ReportStyle::Markdown),
            Self::Text => Some(ReportStyle::Text),
            _ => None,
        }
    }
}

/// Writes a trace, with what it does not know. The output is safe to print to a terminal.
pub fn write(format: Format, answer: &Answer, out: &mut dyn Write) -> io::Result<()> {
    match format.report_style() {
        Some(style) => writeln!(out, "{}", style.report(answer)?.join("\n")),
        None => write_document(format, &Document::of_trace(answer)?, out),
    }
}

/// Writes the result of a search.
pub fn write_nodes(format: Format, nodes: &[Node], out: &mut dyn Write) -> io::Result<()> {
    write_document(format, &Document::of_nodes(nodes), out)
}

fn write_document(format: Format, document: &Document, out: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    match format {
        Format::Opm => opm::write(document, &mut out),
        Format::Prov => prov::write(document, &mut out),
        Format::Dot => dot::write(document, &mut out),
        Format::Csv => csv::write(document, &mut out),
        Format::Markdown | Format::Text => {
            Err(io::Error::other("only a trace can be put in words"))
        }
    }?;
    out.flush()
}
