//! The tables stay within their bounds, and what they forget is not lost to traces.

use backtrail_event::{Key, Path, ProcessIds, Range};
use backtrail_graph::query::{self, Target, TraceQuery};
use backtrail_graph::{Direction, Graph, Source, SourceId, SourceOrigin, SourceWriter};

use super::*;

const PARENT: Key = Key(0x17);

fn file_key(number: u64) -> Key {
    Key(number << 4 | 1)
}

fn file_event(number: u64) -> EventKind {
    let path = Path { bytes: format!("/{number}").into_bytes(), ..Path::default() };
    EventKind::File { key: file_key(number), inode: number, path }
}

fn map_event(number: u64, at: u64) -> EventKind {
    EventKind::Map {
        key: file_key(number),
        returned: BootNs(at),
        range: Range { start: 4096, len: 1 },
        can_write: false,
    }
}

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

    fn apply(&mut self, producer: Key, events: impl IntoIterator<Item = EventKind>) {
        for what in events {
            self.time += 1;
            self.resolver
                .apply(Event { time: BootNs(self.time), producer, unit: None, kind: what })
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

    fn reaches(&self, from: u64, to: u64, since: Option<u64>) -> bool {
        let question =
            TraceQuery::new(Direction::Forward, Target::File(format!("/{from}").into_bytes()));
        let answer =
            query::trace(self.graph, &TraceQuery { time: since.map(Time), ..question }).unwrap();
        answer.nodes.iter().any(|node| node.label == to.to_string())
    }
}

#[test]
fn a_mapping_shows_while_it_lasts_and_ends_when_it_is_unmapped() {
    let folder = tempfile::tempdir().unwrap();
    let graph = Graph::open(folder.path()).unwrap();
    let (mut stage, writer) = (Fixture::new(&graph), Key(0x27));
    stage.apply(PARENT, [file_event(1), map_event(1, 2)]);
    stage.write_file(PARENT, 2);
    stage.flush();
    assert!(stage.reaches(1, 2, None));

    stage.apply(
        PARENT,
        [EventKind::Unmap { returned: BootNs(5), range: Range { start: 4096, len: 1 } }],
    );
    stage.apply(
        writer,
        [file_event(3), EventKind::Read { key: file_key(3), until: BootNs(7), is_busy: false }],
    );
    stage.write_file(writer, 1);
    stage.write_file(PARENT, 4);
    stage.flush();
    assert_eq!(
        [stage.reaches(1, 4, None), stage.reaches(1, 4, Some(6)), stage.reaches(3, 4, None)],
        [true, false, false]
    );
}

#[test]
fn a_log_tells_twenty_blind_spots_and_that_there_are_more() {
    let folder = tempfile::tempdir().unwrap();
    let graph = Graph::open(folder.path()).unwrap();
    let mut stage = Fixture::new(&graph);
    (0..30).for_each(|number| stage.resolver.add_blind_spot(format!("{number:<401}").as_bytes()));
    let spots = Vec::from_iter(stage.resolver.blind_spots().map(|spot| spot.reason));
    assert_eq!((spots.len(), spots.iter().filter(|spot| spot.len() == 400).count()), (21, 20));
    assert!(spots.iter().any(|spot| spot.contains("further blind spots")));
}

#[test]
fn renames_of_folders_move_two_million_names() {
    let folder = tempfile::tempdir().unwrap();
    let graph = Graph::open(folder.path()).unwrap();
    let mut stage = Fixture::new(&graph);
    let names = &mut stage.resolver.names;
    for number in 1..=2000 {
        let id = names.origin.object(file_key(number));
        names.add_name(id, format!("/folder/{number}").as_bytes(), Time(1));
    }
    let moved = (0..1001).map(|_| names.files_under(b"/folder", Time(2)).unwrap().len());
    assert_eq!(moved.sum::<usize>(), 2_000_000);
    assert!(stage.resolver.blind_spots().any(|spot| spot.code == BlindSpotCode::StaleNames));
}

#[test]
fn missed_exits_and_endless_names_are_forgotten() {
    let folder = tempfile::tempdir().unwrap();
    let graph = Graph::open(folder.path()).unwrap();
    let (mut stage, sleeper) = (Fixture::new(&graph), Key(0x27));
    stage.apply(sleeper, [file_event(1), map_event(1, 2)]);
    for number in 3..110_000 {
        let fork = EventKind::Fork {
            child: Key(number << 4 | 7),
            entered: BootNs(stage.time),
            ids: ProcessIds::default(),
        };
        let copy =
            EventKind::Copy { from: file_key(number), to: Key(0), until: None, is_busy: false };
        stage.apply(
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
    stage.store_batch();
    let Resolver { names, processes, .. } = &stage.resolver;
    assert!(names.paths.is_empty() && processes.get(names.origin.object(sleeper)).is_none());

    stage.write_file(sleeper, 2);
    stage.write_file(PARENT, 0);
    stage.flush();
    assert_eq!(
        [stage.reaches(1, 2, None), stage.reaches(100_000, 0, None), stage.reaches(1, 0, None)],
        [true, true, false]
    );
}
