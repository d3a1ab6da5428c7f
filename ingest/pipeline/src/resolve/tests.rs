//! Tests that the resolver's tables stay within their limits, and that traces still find the flows
//! that the tables have forgotten.
//!
//! The *resolver* turns events into edges and facts. Files go by number: file 1 is at `/1`.

use backtrail_event::{Key, Path, ProcessIds, Range};
use backtrail_graph::query::{self, Target, TraceQuery};
use backtrail_graph::{Direction, Graph, Source, SourceId, SourceOrigin, SourceWriter};

use super::*;

/// A process. The low four bits of a key give its kind: 7 for a process, and 1 for a file.
const PARENT: Key = Key(0x17);

fn file_key(number: u64) -> Key {
    Key(number << 4 | 1)
}

/// Returns the event that shows the file `number` at the path `/NUMBER`.
fn file_event(number: u64) -> EventKind {
    let path = Path { bytes: format!("/{number}").into_bytes(), ..Path::default() };
    EventKind::File { key: file_key(number), inode: number, path }
}

/// Returns the event that maps the file `number` for reading.
fn map_event(number: u64, returned_ns: u64) -> EventKind {
    EventKind::Map {
        key: file_key(number),
        returned: BootNs(returned_ns),
        range: Range { start: 4096, len: 1 },
        can_write: false,
    }
}

/// A resolver that writes its batches to a graph.
struct Fixture<'a> {
    graph: &'a Graph,
    resolver: Resolver,
    time: u64,
}

impl<'a> Fixture<'a> {
    fn new(graph: &'a Graph) -> Self {
        let source = Source::new(SourceId::recording(SourceOrigin::Import, "host", "log"));
        Self {
            graph,
            resolver: Resolver::new(
                Boot::new("host", "boot", 0),
                Box::new(SourceWriter::open(graph, &source).unwrap().names()),
                Time::MIN,
                Redactor::none(),
            ),
            time: 0,
        }
    }

    /// Applies events of the process `producer`, one nanosecond apart.
    fn apply(&mut self, producer: Key, events: impl IntoIterator<Item = EventKind>) {
        for kind in events {
            self.time += 1;
            self.resolver
                .apply(Event { time: BootNs(self.time), producer, unit: None, kind })
                .unwrap();
        }
    }

    fn write_file(&mut self, producer: Key, number: u64) {
        self.apply(
            producer,
            [file_event(number), EventKind::Write { key: file_key(number), busy_until: None }],
        );
    }

    fn store_batch(&mut self) {
        self.resolver.trim().unwrap();
        self.graph.write_batch(std::mem::take(self.resolver.batch())).unwrap();
    }

    fn flush(&mut self) {
        self.resolver.flush().unwrap();
        self.store_batch();
    }

    /// Whether a forward trace from the file `from`, starting at `since`, reaches the file `to`.
    fn reaches(&self, from: u64, to: u64, since: Option<u64>) -> bool {
        let query =
            TraceQuery::new(Direction::Forward, Target::File(format!("/{from}").into_bytes()));
        let answer =
            query::trace(self.graph, &TraceQuery { time: since.map(Time), ..query }).unwrap();
        answer.nodes.iter().any(|node| node.label == to.to_string())
    }
}

#[test]
fn a_mapping_shows_while_it_lasts_and_ends_when_it_is_unmapped() {
    let dir = tempfile::tempdir().unwrap();
    let graph = Graph::open(dir.path()).unwrap();
    let mut fixture = Fixture::new(&graph);
    let writer = Key(0x27);
    fixture.apply(PARENT, [file_event(1), map_event(1, 2)]);
    fixture.write_file(PARENT, 2);
    fixture.flush();
    assert!(fixture.reaches(1, 2, None));

    fixture.apply(
        PARENT,
        [EventKind::Unmap { returned: BootNs(5), range: Range { start: 4096, len: 1 } }],
    );
    fixture.apply(
        writer,
        [file_event(3), EventKind::Read { key: file_key(3), until: BootNs(7), is_busy: false }],
    );
    fixture.write_file(writer, 1);
    fixture.write_file(PARENT, 4);
    fixture.flush();
    assert_eq!(
        [fixture.reaches(1, 4, None), fixture.reaches(1, 4, Some(6)), fixture.reaches(3, 4, None)],
        [true, false, false]
    );
}

#[test]
fn a_log_tells_twenty_blind_spots_and_that_there_are_more() {
    let dir = tempfile::tempdir().unwrap();
    let graph = Graph::open(dir.path()).unwrap();
    let mut fixture = Fixture::new(&graph);
    for number in 0..30 {
        fixture.resolver.add_blind_spot(format!("{number:<401}").as_bytes());
    }
    let spots: Vec<_> = fixture.resolver.blind_spots().map(|spot| spot.reason).collect();
    assert_eq!((spots.len(), spots.iter().filter(|spot| spot.len() == 400).count()), (21, 20));
    assert!(spots.iter().any(|spot| spot.contains("further blind spots")));
}

#[test]
fn renames_of_directories_move_two_million_names() {
    let dir = tempfile::tempdir().unwrap();
    let graph = Graph::open(dir.path()).unwrap();
    let mut fixture = Fixture::new(&graph);
    let names = &mut fixture.resolver.names;
    for number in 1..=2000 {
        let id = names.boot.object(file_key(number));
        names.add_name(id, format!("/dir/{number}").as_bytes(), Time(1));
    }
    let moved = (0..1001).map(|_| names.files_under(b"/dir", Time(2)).unwrap().len());
    assert_eq!(moved.sum::<usize>(), 2_000_000);
    assert!(fixture.resolver.blind_spots().any(|spot| spot.code == BlindSpotCode::StaleNames));
}

#[test]
fn missed_exits_and_endless_names_are_forgotten() {
    let dir = tempfile::tempdir().unwrap();
    let graph = Graph::open(dir.path()).unwrap();
    let mut fixture = Fixture::new(&graph);
    let sleeper = Key(0x27);
    fixture.apply(sleeper, [file_event(1), map_event(1, 2)]);
    for number in 3..110_000 {
        let fork = EventKind::Fork {
            child: Key(number << 4 | 7),
            entered: BootNs(fixture.time),
            ids: ProcessIds::default(),
        };
        let copy =
            EventKind::Copy { from: file_key(number), to: Key(0), until: None, is_busy: false };
        fixture.apply(
            PARENT,
            [
                fork,
                copy,
                file_event(number),
                file_event(number + (1 << 20)),
                file_event(number + (2 << 20)),
            ],
        );
    }
    fixture.store_batch();
    let Resolver { names, processes, .. } = &fixture.resolver;
    assert!(names.paths.is_empty() && processes.get(names.boot.object(sleeper)).is_none());

    fixture.write_file(sleeper, 2);
    fixture.write_file(PARENT, 0);
    fixture.flush();
    assert_eq!(
        [
            fixture.reaches(1, 2, None),
            fixture.reaches(100_000, 0, None),
            fixture.reaches(1, 0, None)
        ],
        [true, true, false]
    );
}
