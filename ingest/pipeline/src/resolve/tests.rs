//! The tables stay within their bounds, and what they forget is not lost to traces.

use backtrail_event::{Key, Owner, Path, Range};
use backtrail_graph::query::{self, Target, Trace};
use backtrail_graph::{Direction, Graph, Source, SourceId, SourceOrigin, SourceWriter};

use super::*;

const PARENT: Key = Key(0x17);

fn file(number: u64) -> Key {
    Key(number << 4 | 1)
}

fn named(number: u64) -> What {
    let path = Path { bytes: format!("/{number}").into_bytes(), ..Path::default() };
    What::File { key: file(number), inode: number, path }
}

fn map(number: u64, at: u64) -> What {
    What::Map {
        key: file(number),
        returned: BootNs(at),
        range: Range { start: 4096, len: 1 },
        can_write: false,
    }
}

struct Stage<'a> {
    graph: &'a Graph,
    resolver: Resolver,
    time: u64,
}

impl<'a> Stage<'a> {
    fn new(graph: &'a Graph) -> Self {
        let source = Source::new(SourceId::recording(SourceOrigin::Import, "host", "log"));
        Self {
            graph,
            resolver: Resolver::new(
                Origin::new("host", "boot", 0),
                Box::new(SourceWriter::open(graph, &source).unwrap().names()),
                Time::MIN,
                Redaction::none(),
            ),
            time: 0,
        }
    }

    fn play(&mut self, producer: Key, events: impl IntoIterator<Item = What>) {
        for what in events {
            self.time += 1;
            self.resolver
                .apply(Event { time: BootNs(self.time), producer, unit: None, what })
                .unwrap();
        }
    }

    fn write(&mut self, producer: Key, number: u64) {
        self.play(producer, [named(number), What::Write { key: file(number), busy_until: None }]);
    }

    fn store(&mut self) {
        self.resolver.trim().unwrap();
        self.graph.write(std::mem::take(self.resolver.batch())).unwrap();
    }

    fn publish(&mut self) {
        self.resolver.publish().unwrap();
        self.store();
    }

    fn reaches(&self, from: u64, to: u64, since: Option<u64>) -> bool {
        let question =
            Trace::new(Direction::Forward, Target::File(format!("/{from}").into_bytes()));
        let answer =
            query::trace(self.graph, &Trace { time: since.map(Time), ..question }).unwrap();
        answer.nodes.iter().any(|node| node.label == to.to_string())
    }
}

#[test]
fn a_mapping_shows_while_it_lasts_and_ends_when_it_is_unmapped() {
    let folder = tempfile::tempdir().unwrap();
    let graph = Graph::open(folder.path()).unwrap();
    let (mut stage, writer) = (Stage::new(&graph), Key(0x27));
    stage.play(PARENT, [named(1), map(1, 2)]);
    stage.write(PARENT, 2);
    stage.publish();
    assert!(stage.reaches(1, 2, None));

    stage.play(PARENT, [What::Unmap { returned: BootNs(5), range: Range { start: 4096, len: 1 } }]);
    stage.play(writer, [named(3), What::Read { key: file(3), until: BootNs(7), is_busy: false }]);
    stage.write(writer, 1);
    stage.write(PARENT, 4);
    stage.publish();
    assert_eq!(
        [stage.reaches(1, 4, None), stage.reaches(1, 4, Some(6)), stage.reaches(3, 4, None)],
        [true, false, false]
    );
}

#[test]
fn a_log_tells_twenty_blind_spots_and_that_there_are_more() {
    let folder = tempfile::tempdir().unwrap();
    let graph = Graph::open(folder.path()).unwrap();
    let mut stage = Stage::new(&graph);
    (0..30).for_each(|number| stage.resolver.add_blind_spot(format!("{number:<401}").as_bytes()));
    let spots = Vec::from_iter(stage.resolver.blind_spots().map(|spot| spot.reason));
    assert_eq!((spots.len(), spots.iter().filter(|spot| spot.len() == 400).count()), (21, 20));
    assert!(spots.iter().any(|spot| spot.contains("further blind spots")));
}

#[test]
fn renames_of_folders_move_two_million_names() {
    let folder = tempfile::tempdir().unwrap();
    let graph = Graph::open(folder.path()).unwrap();
    let mut stage = Stage::new(&graph);
    let names = &mut stage.resolver.names;
    for number in 1..=2000 {
        let id = names.origin.object(file(number));
        names.give(id, format!("/folder/{number}").as_bytes(), Time(1));
    }
    let moved = (0..1001).map(|_| names.under(b"/folder", Time(2)).unwrap().len());
    assert_eq!(moved.sum::<usize>(), 2_000_000);
    assert!(stage.resolver.blind_spots().any(|spot| spot.code == BlindSpotCode::StaleNames));
}

#[test]
fn missed_exits_and_endless_names_are_forgotten() {
    let folder = tempfile::tempdir().unwrap();
    let graph = Graph::open(folder.path()).unwrap();
    let (mut stage, sleeper) = (Stage::new(&graph), Key(0x27));
    stage.play(sleeper, [named(1), map(1, 2)]);
    for number in 3..110_000 {
        let fork = What::Fork {
            child: Key(number << 4 | 7),
            entered: BootNs(stage.time),
            owner: Owner::default(),
        };
        let copy = What::Copy { from: file(number), to: Key(0), until: None, is_busy: false };
        stage.play(
            PARENT,
            [fork, copy, named(number), named(number + (1 << 20)), named(number + (2 << 20))],
        );
    }
    stage.store();
    let Resolver { names, processes, .. } = &stage.resolver;
    assert!(names.paths.is_empty() && processes.find(names.origin.object(sleeper)).is_none());

    stage.write(sleeper, 2);
    stage.write(PARENT, 0);
    stage.publish();
    assert_eq!(
        [stage.reaches(1, 2, None), stage.reaches(100_000, 0, None), stage.reaches(1, 0, None)],
        [true, true, false]
    );
}
