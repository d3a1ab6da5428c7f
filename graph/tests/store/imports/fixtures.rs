//! The sources, batches and lookups that the tests of imports share.
//!
//! A *source* is one log in the store. A name with a leading slash is a file, any other is a
//! process, and times are in nanoseconds.

use backtrail_graph::query::Node;

use crate::*;

/// The time that the recordings of these tests cover.
pub const RECORDED: Span = Span { start: Time(1000), end: Time(2000) };
pub const SECOND: u64 = 1_000_000_000;

/// Stores a source that consists of one batch.
pub fn store_source(graph: &Graph, source: Source, batch: Batch) {
    let mut log = TestSource::open(graph, source);
    log.add(batch).unwrap();
    log.finish().unwrap();
}

pub fn sealed_recording(host: &str) -> Source {
    let seal = Seal {
        fingerprint: "f".into(),
        state: SealState::Verified,
        verified_until: None,
        pinned_at: None,
    };
    Source {
        span: RECORDED,
        seal: Some(seal),
        ..Source::new(SourceId::recording(Agent, host, "log"))
    }
}

/// Returns an import that covers the recordings' time and much more.
pub fn imported_source(host: &str, sensor: &str, name: &str) -> Source {
    let span = Span::new(Time(1), Time(HOUR));
    Source { span, ..Source::new(SourceId::new(Import, host, sensor, name)) }
}

pub fn build_batch(fill: impl FnOnce(&mut Batch)) -> Batch {
    let mut batch = Batch::default();
    fill(&mut batch);
    batch
}

/// Returns a store whose one recording shows `cp` copying `/a` to `/b`.
pub fn store_with_recorded_copy() -> (Graph, StoreLocation) {
    let (graph, location) = new_store();
    let copy = build_batch(|batch| {
        for name in ["/a", "cp", "/b"] {
            add_object(batch, name, 1100);
        }
        add_flow(batch, "/a", "cp", 1200);
        add_flow(batch, "cp", "/b", 1300);
    });
    store_source(&graph, sealed_recording("h"), copy);
    (graph, location)
}

/// Adds the file with the id of `name`, which has the stored name `path` on `host`.
pub fn add_named_file(batch: &mut Batch, host: &str, name: &str, path: &[u8], time: u64) {
    let description = Description::File { inode: Some(2) };
    batch.add_fact(
        object_id(name),
        Time(time),
        Detail::Described { host: host.into(), description },
    );
    batch.add_fact(object_id(name), Time(time), Detail::Named(path.into()));
}

pub fn find_node<'a>(answer: &'a Answer, name: &str) -> &'a Node {
    let is_wanted = |node: &&Node| NodeId::parse(&node.id).unwrap().object == object_id(name);
    answer.nodes.iter().find(is_wanted).unwrap_or_else(|| panic!("{name} is missing: {answer:#?}"))
}

pub fn process_description(name: &str, pid: u32) -> Description {
    Description::Process(Box::new(Program { exe: name.into(), pid, ..Program::default() }))
}

/// Stores a finished recording or import of Backtrail's recorder that covers the 1000 ns from `start`.
pub fn store_finished_source(
    graph: &Graph,
    origin: SourceOrigin,
    start: u64,
    fill: impl FnOnce(&mut Batch),
) {
    let source = Source {
        span: Span::new(Time(start), Time(start + 999)),
        state: SourceState::Complete,
        ..Source::new(SourceId::recording(origin, "h", &start.to_string()))
    };
    store_source(graph, source, build_batch(fill));
}
