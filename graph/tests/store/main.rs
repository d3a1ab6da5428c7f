//! The store through its public functions, on graphs that are made by hand.

mod across;
mod damage;
mod hubs;
mod imports;
mod inbox;
mod live_source;
#[path = "../place/log.rs"]
mod log;
#[path = "../place/mod.rs"]
mod place;
mod pruning;
mod search;

use std::collections::BTreeSet;

use backtrail_graph::SourceOrigin::{Agent, Collector, Import};
use backtrail_graph::query::{self, Answer, Target, TraceQuery};
use backtrail_graph::*;

use self::log::Log;
use self::place::Place;

const HOUR: u64 = 3600 * 1_000_000_000;

fn new_store() -> (Graph, Place) {
    Place::new()
}

fn open_source(graph: &Graph, name: &str, origin: SourceOrigin) -> Log {
    let span = Span::new(Time(0), Time(100 * HOUR));
    let source = Source { span, ..log::named(origin, "h", name) };
    graph.put_source(&source).unwrap();
    Log::open(graph, source)
}

/// A name with a slash is a file's.
fn object_id(name: &str) -> ObjectId {
    ObjectId::new(
        if name.starts_with('/') { Kind::File } else { Kind::Process },
        0,
        name.as_bytes(),
    )
}

fn add_description(batch: &mut Batch, object: ObjectId, time: u64, description: Description) {
    batch.add_fact(object, Time(time), Detail::Described { host: "h".to_owned(), description });
}

fn add_object(batch: &mut Batch, name: &str, time: u64) {
    if name.starts_with('/') {
        add_description(batch, object_id(name), time, Description::File { inode: Some(1) });
        batch.add_fact(object_id(name), Time(time), Detail::Named(name.into()));
    } else {
        let program = Program { exe: format!("/bin/{name}").into(), ..Program::default() };
        add_description(batch, object_id(name), time, Description::Process(Box::new(program)));
        batch.add_fact(object_id(name), Time(time), Detail::Started);
    }
}

fn add_flow(batch: &mut Batch, cause: &str, effect: &str, time: u64) {
    batch.add_edge(Edge::new(
        object_id(cause),
        object_id(effect),
        Op::Copy,
        Span::instant(Time(time)),
    ));
}

fn target(text: &str) -> Target {
    Target::parse(text.as_bytes()).unwrap()
}

fn trace_back(graph: &Graph, text: &str) -> Answer {
    query::trace(graph, &TraceQuery::new(Direction::Back, target(text))).unwrap()
}

fn node_labels(answer: &Answer) -> String {
    let labels = BTreeSet::from_iter(answer.nodes.iter().map(|node| node.label.as_str()));
    Vec::from_iter(labels).join(" ")
}
