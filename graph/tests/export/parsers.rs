//! Reads exports back with other programs than ours: XML, JSON and CSV with Python, and DOT with Graphviz.

use std::io::{Seek, Write};
use std::process::Command;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Runs a program with `input` as its standard input, and returns its standard output.
pub fn run(program: &str, args: &[&str], input: &[u8]) -> Vec<u8> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).unwrap();
    file.rewind().unwrap();
    let output = Command::new(program).args(args).stdin(file).output();
    let output = output
        .unwrap_or_else(|error| panic!("{program}: {error}; run packaging/scripts/deps test"));
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Evaluates a Python expression that reads `input` from `sys.stdin`, and returns its value.
pub fn python<T: DeserializeOwned>(expression: &str, input: &[u8]) -> T {
    let script = format!(
        "import csv, json, sys, xml.etree.ElementTree as xml
sys.stdin.reconfigure(encoding='utf-8', newline='')
def tree(e):
    return dict(name=e.tag.split('}}')[-1], attributes=e.attrib, text=e.text or '',
                children=[tree(child) for child in e])
json.dump({expression}, sys.stdout)"
    );
    serde_json::from_slice(&run("/usr/bin/python3", &["-IS", "-c", &script], input)).unwrap()
}

/// An XML element as Python has parsed it, without its namespace.
#[derive(Deserialize)]
pub struct Element {
    pub name: String,
    attributes: Map<String, Value>,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub fn parse(xml: &[u8]) -> Self {
        python("tree(xml.parse(sys.stdin.buffer).getroot())", xml)
    }

    pub fn children_named(&self, name: &str) -> Vec<&Self> {
        self.children.iter().filter(|child| child.name == name).collect()
    }

    pub fn child(&self, name: &str) -> &Self {
        self.children_named(name).first().unwrap_or_else(|| panic!("{} has no {name}", self.name))
    }

    pub fn attribute(&self, name: &str) -> &str {
        self.attributes.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn child_names(&self) -> Vec<&str> {
        self.children.iter().map(|child| child.name.as_str()).collect()
    }

    /// Returns the values of the properties with this name in an OPM element's annotation.
    pub fn properties(&self, name: &str) -> Vec<&str> {
        let uri = format!("urn:backtrail:{name}");
        let properties = self.child("annotation").children.iter();
        properties
            .filter(|property| property.attribute("uri") == uri)
            .map(|property| property.child("value").text.as_str())
            .collect()
    }

    /// Returns the nodes or the edges of an SVG graph.
    pub fn groups(&self, class: &str) -> Vec<&Self> {
        self.children_named("g")
            .into_iter()
            .filter(|group| group.attribute("class") == class)
            .collect()
    }

    /// Returns the node or edge of an SVG graph that has this title.
    pub fn group(&self, title: &str) -> &Self {
        self.children_named("g")
            .into_iter()
            .find(|group| group.child("title").text == title)
            .unwrap()
    }

    /// Returns the text that an SVG group shows, without the spaces that wrapping moves.
    pub fn drawn_text(&self) -> String {
        without_whitespace(
            &self.children_named("text").iter().map(|line| line.text.as_str()).collect::<String>(),
        )
    }
}

pub fn without_whitespace(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Renders DOT with Graphviz, and returns the SVG group of the whole graph.
pub fn render_svg(dot: &[u8]) -> Element {
    Element::parse(&run("dot", &["-Tsvg"], dot)).children.remove(0)
}

pub fn parse_csv(csv: &[u8]) -> Vec<Map<String, Value>> {
    python("list(csv.DictReader(sys.stdin, strict=True))", csv)
}

/// Whether a spreadsheet that ignores leading spaces and `skipped` characters would evaluate the cell.
pub fn is_formula(cell: &str, skipped: &str) -> bool {
    let trimmed = cell.trim_start_matches(|c: char| c.is_whitespace() || skipped.contains(c));
    trimmed.starts_with(|c| "=+-@＝＋－＠".contains(c)) || cell.starts_with(['\t', '\r'])
}

/// Removes the apostrophes that escape formulas, by the rule in `docs/exports.md`.
pub fn unescape_formulas(cell: &Value) -> String {
    let parts = cell.as_str().unwrap().split_inclusive(';');
    parts
        .map(|part| part.strip_prefix('\'').filter(|bare| is_formula(bare, "\"'")).unwrap_or(part))
        .collect()
}
