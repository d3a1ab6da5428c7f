//! The store through its public functions, on graphs that are made by hand.

mod across;
mod damage;
mod hubs;
mod imports;
mod keeping;
#[path = "../place/log.rs"]
mod log;
mod mail;
#[path = "../place/mod.rs"]
mod place;
mod search;
mod tails;

use std::collections::BTreeSet;

use backtrail_graph::SourceOrigin::{Agent, Collector, Import};
use backtrail_graph::query::{self, Answer, Target, Trace};
use backtrail_graph::*;

use self::log::Log;
use self::place::Place;

const HOUR: u64 = 3600 * 1_000_000_000;

fn open() -> (Graph, Place) {
    Place::new()
}

fn source(graph: &Graph, name: &str, origin: SourceOrigin) -> Log {
    let span = Span::new(Time(0), Time(100 * HOUR));
    let source = Source { span, ..log::named(origin, "h", name) };
    graph.put_source(&source).unwrap();
    Log::open(graph, source)
}

/// A name with a slash is a file's.
fn id(name: &str) -> ObjectId {
    ObjectId::new(
        if name.starts_with('/') { Kind::File } else { Kind::Process },
        0,
        name.as_bytes(),
    )
}

fn describe(batch: &mut Batch, object: ObjectId, time: u64, description: Description) {
    batch.fact(object, Time(time), Detail::Described { host: "h".to_owned(), description });
}

fn begin(batch: &mut Batch, name: &str, time: u64) {
    if name.starts_with('/') {
        describe(batch, id(name), time, Description::File { inode: Some(1) });
        batch.fact(id(name), Time(time), Detail::Named(name.into()));
    } else {
        let program = Program { exe: format!("/bin/{name}").into(), ..Program::default() };
        describe(batch, id(name), time, Description::Process(Box::new(program)));
        batch.fact(id(name), Time(time), Detail::Started);
    }
}

fn flow(batch: &mut Batch, cause: &str, effect: &str, time: u64) {
    batch.edge(Edge::new(id(cause), id(effect), Op::Copy, Span::instant(Time(time))));
}

fn target(text: &str) -> Target {
    Target::parse(text.as_bytes()).unwrap()
}

fn back(graph: &Graph, text: &str) -> Answer {
    query::trace(graph, &Trace::new(Direction::Back, target(text))).unwrap()
}

fn labels(answer: &Answer) -> String {
    let labels = BTreeSet::from_iter(answer.nodes.iter().map(|node| node.label.as_str()));
    Vec::from_iter(labels).join(" ")
}
