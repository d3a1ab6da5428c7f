//! Exports a document as Open Provenance Model (OPM) XML.
//!
//! The schema fixes the order of all elements. Fields for which OPM has no element become annotations.

use std::io::{self, Write};

use quick_xml::events::{BytesDecl, BytesText, Event};
use serde_json::Value;

use super::document::{Document, NAMESPACE};
use super::fields::{self, Fields, take_text};
use crate::query::{Edge, NodeType, Relation};

type Xml<'a> = quick_xml::Writer<&'a mut dyn Write>;

const NAMESPACES: [(&str, &str); 3] = [
    ("xmlns", "http://openprovenance.org/model/v1.1.a"),
    ("xmlns:xsd", "http://www.w3.org/2001/XMLSchema"),
    ("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance"),
];

/// Each node type, with the name of the element that lists such nodes and the name of one node's element.
const NODE_ELEMENTS: [(NodeType, &str, &str); 3] = [
    (NodeType::Process, "processes", "process"),
    (NodeType::Artifact, "artifacts", "artifact"),
    (NodeType::Agent, "agents", "agent"),
];

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    let mut xml = Xml::new_with_indent(out, ' ', 1);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("opmGraph").with_attributes(NAMESPACES).write_inner_content(|xml| {
        for (node_type, group, element) in NODE_ELEMENTS {
            xml.create_element(group).write_inner_content(|xml| {
                document
                    .nodes_of_type(node_type)
                    .try_for_each(|node| write_node(xml, element, document.node_fields(node)?))
            })?;
        }
        xml.create_element("causalDependencies").write_inner_content(|xml| {
            document.edges.iter().try_for_each(|edge| write_edge(xml, edge))
        })?;
        write_annotation(xml, document.properties())
    })?;
    writeln!(xml.into_inner())
}

fn write_node(xml: &mut Xml, element: &str, mut fields: Fields) -> io::Result<()> {
    let id = take_id(&mut fields, "id");
    let label = take_text(&mut fields, "label");
    xml.create_element(element).with_attribute(("id", &*id)).write_inner_content(|xml| {
        // A label is an annotation too, and so must have a property.
        xml.create_element("label")
            .with_attribute(("value", &*label))
            .write_inner_content(|xml| write_property(xml, "label", label.as_str().into()))?;
        write_annotation(xml, fields)
    })?;
    Ok(())
}

fn write_edge(xml: &mut Xml, edge: &Edge) -> io::Result<()> {
    // A user's edge says when a process began to run as that user, and not when it stopped.
    let (element, has_role, time_element) = match edge.relation {
        Relation::Used => ("used", true, "time"),
        Relation::WasGeneratedBy => ("wasGeneratedBy", true, "time"),
        Relation::WasControlledBy => ("wasControlledBy", true, "startTime"),
        Relation::WasTriggeredBy => ("wasTriggeredBy", false, "time"),
        Relation::WasDerivedFrom => ("wasDerivedFrom", false, "time"),
    };
    let mut fields = fields::to_fields(edge)?;
    fields.remove("relation");
    xml.create_element(element).write_inner_content(|xml| {
        write_empty(xml, "effect", &[("ref", &take_id(&mut fields, "effect"))])?;
        if has_role {
            write_empty(xml, "role", &[("value", &take_text(&mut fields, "op"))])?;
        }
        write_empty(xml, "cause", &[("ref", &take_id(&mut fields, "cause"))])?;
        let start = take_text(&mut fields, "start");
        let end = take_text(&mut fields, "end");
        if start == end {
            write_empty(xml, time_element, &[("exactlyAt", &start)])?;
        } else {
            write_empty(xml, time_element, &[("noEarlierThan", &start), ("noLaterThan", &end)])?;
        }
        write_annotation(xml, fields)
    })?;
    Ok(())
}

/// Removes a field that holds a node id, and returns it as an XML id, which may not start with a digit.
fn take_id(fields: &mut Fields, name: &str) -> String {
    format!("n{}", take_text(fields, name))
}

fn write_empty(xml: &mut Xml, element: &str, attributes: &[(&str, &str)]) -> io::Result<()> {
    xml.create_element(element).with_attributes(attributes.iter().copied()).write_empty()?;
    Ok(())
}

/// Writes an annotation with these properties, or nothing if there are none, as the schema demands.
fn write_annotation(
    xml: &mut Xml,
    properties: impl IntoIterator<Item = (impl AsRef<str>, Value)>,
) -> io::Result<()> {
    let mut properties = properties.into_iter().peekable();
    if properties.peek().is_some() {
        xml.create_element("annotation").write_inner_content(|xml| {
            properties.try_for_each(|(name, value)| write_property(xml, name.as_ref(), value))
        })?;
    }
    Ok(())
}

fn write_property(xml: &mut Xml, name: &str, value: Value) -> io::Result<()> {
    let uri = format!("{NAMESPACE}{name}");
    let value_type = match &value {
        Value::Bool(_) => "xsd:boolean",
        Value::Number(number) if number.is_f64() => "xsd:double",
        Value::Number(_) => "xsd:integer",
        _ => "xsd:string",
    };
    xml.create_element("property").with_attribute(("uri", &*uri)).write_inner_content(|xml| {
        xml.create_element("value")
            .with_attribute(("xsi:type", value_type))
            .write_text_content(BytesText::new(&fields::to_text(value)))?;
        Ok(())
    })?;
    Ok(())
}
