//! Exports a document as W3C PROV-JSON, with one record to a line.
//!
//! Fields for which PROV has no term become attributes with the prefix `bt:`.

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::{Value, json};
use strum::VariantArray;

use super::document::{Document, NAMESPACE};
use super::fields::{self, Fields, take_text};
use crate::query::{Edge, Node, NodeType, Relation};

/// One entity, activity, agent or relation.
struct Record {
    id: String,
    attributes: Fields,
}

/// The PROV names of a relation and of its two ends.
struct Terms {
    relation: &'static str,
    effect: &'static str,
    cause: &'static str,
}

fn terms(relation: Relation) -> Terms {
    let (relation, effect, cause) = match relation {
        Relation::Used => ("used", "prov:activity", "prov:entity"),
        Relation::WasGeneratedBy => ("wasGeneratedBy", "prov:entity", "prov:activity"),
        Relation::WasTriggeredBy => ("wasInformedBy", "prov:informed", "prov:informant"),
        Relation::WasDerivedFrom => ("wasDerivedFrom", "prov:generatedEntity", "prov:usedEntity"),
        Relation::WasControlledBy => ("wasAssociatedWith", "prov:activity", "prov:agent"),
    };
    Terms { relation, effect, cause }
}

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    let prefixes = json!({"bt": NAMESPACE, "node": format!("{NAMESPACE}node:")});
    write!(out, "{{\"prefix\":{prefixes}")?;
    let nodes =
        |node_type| document.nodes_of_type(node_type).map(|node| node_record(document, node));
    let trace = trace_record(document).into_iter().map(Ok);
    write_section(out, "entity", trace.chain(nodes(NodeType::Artifact)))?;
    write_section(out, "activity", nodes(NodeType::Process))?;
    write_section(out, "agent", nodes(NodeType::Agent))?;
    for &relation in Relation::VARIANTS {
        let edges = document.edges.iter().enumerate().filter(|(_, edge)| edge.relation == relation);
        let records = edges.map(|(position, edge)| edge_record(position, edge));
        write_section(out, terms(relation).relation, records)?;
    }
    writeln!(out, "}}")
}

fn write_section(
    out: &mut dyn Write,
    name: &str,
    records: impl Iterator<Item = io::Result<Record>>,
) -> io::Result<()> {
    write!(out, ",\n\"{name}\":{{")?;
    for (position, record) in records.enumerate() {
        let Record { id, attributes } = record?;
        let comma = if position == 0 { "" } else { "," };
        write!(out, "{comma}\n {}:", Value::from(id))?;
        serde_json::to_writer(&mut *out, &attributes)?;
    }
    write!(out, "}}")
}

/// Returns an entity that stands for the trace and holds its caveats, since a PROV document has no
/// attributes of its own. A search needs none.
fn trace_record(document: &Document) -> Option<Record> {
    let mut attributes = Fields::new();
    for (name, value) in document.properties() {
        if let Value::Array(values) = attributes.entry(format!("bt:{name}")).or_insert(json!([])) {
            values.push(to_literal(value));
        }
    }
    if attributes.is_empty() {
        return None;
    }
    attributes.insert("prov:type".to_owned(), qualified_name("Trace"));
    Some(Record { id: "bt:trace".to_owned(), attributes })
}

fn node_record(document: &Document, node: &Node) -> io::Result<Record> {
    let mut fields = document.node_fields(node)?;
    let id = take_id(&mut fields, "id");
    let mut standard = vec![
        ("prov:label", fields.remove("label")),
        ("prov:type", Some(qualified_name(&take_text(&mut fields, "kind")))),
    ];
    if node.node_type == NodeType::Process {
        standard.push(("prov:startTime", prov_time(&fields, "start")));
        standard.push(("prov:endTime", prov_time(&fields, "end")));
    }
    Ok(Record { id, attributes: merge_attributes(standard, fields) })
}

fn edge_record(position: usize, edge: &Edge) -> io::Result<Record> {
    let mut fields = fields::to_fields(edge)?;
    fields.remove("relation");
    let has_time = matches!(edge.relation, Relation::Used | Relation::WasGeneratedBy);
    let has_role = has_time || edge.relation == Relation::WasControlledBy;
    let Terms { effect, cause, .. } = terms(edge.relation);
    let standard = vec![
        (effect, Some(take_id(&mut fields, "effect").into())),
        (cause, Some(take_id(&mut fields, "cause").into())),
        ("prov:role", fields.get("op").filter(|_| has_role).cloned()),
        ("prov:time", prov_time(&fields, "start").filter(|_| has_time)),
    ];
    Ok(Record { id: format!("_:e{position}"), attributes: merge_attributes(standard, fields) })
}

/// Removes a field that holds a node id, and returns it as a qualified name.
fn take_id(fields: &mut Fields, name: &str) -> String {
    format!("node:{}", take_text(fields, name))
}

/// Returns a time field to the microsecond. Python's `prov` package refuses a document that has a finer
/// time in a standard attribute.
fn prov_time(fields: &Fields, name: &str) -> Option<Value> {
    let time: Timestamp = fields.get(name)?.as_str()?.parse().ok()?;
    Some(format!("{time:.6}").into())
}

fn qualified_name(name: &str) -> Value {
    json!({"$": format!("bt:{name}"), "type": "xsd:QName"})
}

/// Combines the standard attributes that have a value with Backtrail's own fields.
fn merge_attributes(standard: Vec<(&str, Option<Value>)>, own: Fields) -> Fields {
    let standard = standard.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let own = own.into_iter().map(|(name, value)| (format!("bt:{name}"), to_literal(value)));
    standard.chain(own).collect()
}

/// Converts arrays and objects to JSON text. An array is a set in PROV, which would lose the order and the
/// repeats of arguments.
fn to_literal(value: Value) -> Value {
    if value.is_array() || value.is_object() { fields::to_text(value).into() } else { value }
}
