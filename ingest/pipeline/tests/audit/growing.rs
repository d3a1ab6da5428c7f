//! Tests that a journal which grows is replayed from its checkpoint, and still gives the same graph
//! as one import of the whole log.
//!
//! A *journal* is the stored events of one host, and a *replay* turns them into the graph. The logs
//! are written in the script language of `log.rs`, where `5 open a < 3` means that pid 5 opens the
//! file `a` for reading as descriptor 3.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use backtrail_event::Event;
use backtrail_graph::retention::{self, RetentionPolicy};
use backtrail_graph::{Hold, SourceId, SourceOrigin, Time, query};
use backtrail_ingest::{Import, Policy, Tap, TapFactory, replay};

use crate::{AuditLog, Store};

/// The number of events that the replay looks ahead.
const REPLAY_WINDOW: usize = 16_384;
/// The events that a checkpoint holds back, plus the fewest new events for which one is made.
const MAX_REREAD_EVENTS: usize = 1024 + 8192;

/// Returns a log in which two long-lived processes share a file, a pipe and a socket from the start,
/// while jobs come and go. Only at the end does one of them connect the socket, and the other write to it.
fn busy_log(jobs: u32) -> AuditLog {
    let mut log = AuditLog::from_script(
        "5 open a < 3; 5 open b < 8; 5 pipe 5 6; 5 socket 7; 5 fork 6; 6 read 3; 7 socket 3; 7 bind 3 127.0.0.1:80",
    );
    add_jobs(&mut log, 0..jobs);
    log.add("6 write 6; 5 read 5; 5 read 8; 6 connect 7 127.0.0.1:80; 7 accept 3 127.0.0.1:4000 4; 5 write 7");
    log.add("7 read 4; 7 open out > 5; 7 write 5");
    log
}

/// Appends jobs of ten events each. Each job copies the file of the job before it.
fn add_jobs(log: &mut AuditLog, jobs: std::ops::Range<u32>) {
    for job in jobs {
        let pid = 100 + job;
        let from = job % 7;
        let to = (job + 1) % 7;
        log.add(&format!(
            "wait 3; 9 fork {pid}; {pid} exec cp; {pid} open f{from} < 3; {pid} open new > 4; {pid} read 3
            {pid} write 4; {pid} close 3; {pid} close 4; {pid} rename new f{to}; {pid} exit"
        ));
    }
}

/// Imports `text` for the host `web`, and returns how many events the replay had to read.
fn import_and_replay(store: &Store, origin: SourceOrigin, policy: &Policy, text: &str) -> usize {
    let import = Import { origin, host: Some("web"), ..Import::default() };
    import.run_any_format(&store.graph, text.as_bytes()).unwrap();
    replay(&store.graph, policy).unwrap().iter().map(|summary| summary.events_read).sum()
}

/// Imports `text` as a part of a log that an agent follows.
fn follow(store: &Store, text: &str) -> usize {
    import_and_replay(store, SourceOrigin::Agent, &Policy::default(), text)
}

fn import(store: &Store, text: &str) -> usize {
    import_and_replay(store, SourceOrigin::Import, &Policy::default(), text)
}

/// Splits `text` into at most `count` pieces. It cuts between lines, and so also inside events.
fn split_randomly<'a>(text: &'a str, random: &mut fastrand::Rng, count: usize) -> Vec<&'a str> {
    let mut cuts: Vec<_> = (1..count).map(|_| random.usize(..text.len())).collect();
    for cut in &mut cuts {
        *cut += text[*cut..].find('\n').unwrap() + 1;
    }
    cuts.extend([0, text.len()]);
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|pair| &text[pair[0]..pair[1]]).collect()
}

/// Returns what the tests compare between two stores: the number of edges, and two traces.
fn contents(store: &Store) -> impl PartialEq + use<> {
    let answers = ["out", "f3"].map(|name| store.back(name));
    let graphs = answers
        .map(|answer| (answer.roots, answer.nodes, answer.edges, answer.gaps, answer.blind_spots));
    (query::status(&store.graph).unwrap().edges, graphs)
}

#[test]
fn a_log_that_grows_gives_the_graph_of_the_whole_and_is_not_read_again() {
    let log = busy_log(4500);
    let whole = Store::empty();
    let events = import(&whole, &log.text);
    assert_eq!(whole.sources("out"), "ab");
    for (seed, origin) in [(1, SourceOrigin::Agent), (2, SourceOrigin::Import)] {
        let store = Store::empty();
        let mut read = 0;
        for piece in split_randomly(&log.text, &mut fastrand::Rng::with_seed(seed), 8) {
            read = import_and_replay(&store, origin, &Policy::default(), piece);
        }
        assert!(read < events / 2, "seed {seed}: the last piece cost {read} of {events} events");
        assert!(contents(&store) == contents(&whole), "seed {seed}");
    }
}

#[test]
fn only_a_late_log_causes_a_replay() {
    let mut log = AuditLog::from_script(
        "5 open a < 3; 5 read 3; 5 open early > 4; 5 write 4; 8 open b < 3; 8 open out > 4",
    );
    let early = std::mem::take(&mut log.text);
    add_jobs(&mut log, 0..3000);
    let store = Store::empty();
    let events = follow(&store, &std::mem::take(&mut log.text));
    assert!(events > REPLAY_WINDOW + MAX_REREAD_EVENTS);

    // A read that began before the checkpoint is logged only now.
    log.add(
        "blocked 8000; 8 read 3; 8 write 4; 6 open early < 3; 6 read 3; 6 open copy > 4; 6 write 4",
    );
    assert!(follow(&store, &log.text) < MAX_REREAD_EVENTS);
    assert_eq!(store.sources("copy"), "");
    assert!(follow(&store, &early) > events);
    assert_eq!([store.sources("copy"), store.sources("out")], ["a", "b"]);
    assert_eq!(store.gaps(), []);
}

#[test]
fn an_older_import_joins_a_followed_log_and_outlasts_its_retention() {
    let mut log = AuditLog::from_script(
        "5 open a < 3; 5 read 3; 5 open old > 4; 5 write 4; 5 exit; wait 5000",
    );
    let older = std::mem::take(&mut log.text);
    log.add("6 open old < 3; 6 read 3; 6 open new > 4; 6 write 4");
    let store = Store::empty();
    follow(&store, &log.text);
    import(&store, &older);
    assert_eq!(store.sources("new"), "a");

    let retention =
        RetentionPolicy { max_age: Some(Duration::from_secs(1)), ..RetentionPolicy::default() };
    assert_eq!(retention::prune(&store.graph, &retention, Time::now()).unwrap().slices, 1);
    assert_eq!(store.sources("old"), "a");
}

#[test]
fn a_later_import_cannot_change_what_a_hold_keeps() {
    let flow = "5 open a < 3; 5 open out > 4; 5 read 3; lose 1; wait 20; 5 write 4";
    // This closes the descriptor before the write, in the place of the event that was lost.
    let forged = AuditLog::from_script("serial 50004; wait 10; 5 close 4").text;
    let sources = |is_held: bool| {
        let store = Store::empty();
        import(&store, &AuditLog::from_script(flow).text);
        if is_held {
            retention::add_hold(&store.graph, &Hold::new("web".into(), None, None, String::new()))
                .unwrap();
        }
        import(&store, &forged);
        store.sources("out")
    };
    assert_eq!([false, true].map(sources), ["", "a"]);
}

#[test]
fn a_hold_does_not_pile_up_the_provisional_ends_of_a_followed_log() {
    let mut log = AuditLog::from_script("5 open a < 3; 5 read 3; 5 open out > 4");
    let store = Store::empty();
    follow(&store, &log.text);
    retention::add_hold(&store.graph, &Hold::new("web".into(), None, None, String::new())).unwrap();
    for _ in 0..5 {
        log.text.clear();
        log.add("wait 10; 5 write 4");
        follow(&store, &log.text);
    }
    assert_eq!((query::status(&store.graph).unwrap().slices, &*store.sources("out")), (1, "a"));
}

/// A *tap* is an observer that sees every event of a source. This one counts them, and publishes
/// the count in `latest`. It is its own factory.
struct CountingTap {
    count: u64,
    latest: Arc<AtomicU64>,
}

impl TapFactory for CountingTap {
    fn name(&self) -> &'static str {
        "counter"
    }

    fn open(&self, _: &SourceId, saved: Option<&[u8]>) -> Box<dyn Tap> {
        let count = saved.map_or(0, |bytes| u64::from_le_bytes(bytes.try_into().unwrap()));
        Box::new(Self { count, latest: self.latest.clone() })
    }
}

impl Tap for CountingTap {
    fn on_event(&mut self, _: &Event, _: Time) {
        self.count += 1;
        self.latest.store(self.count, SeqCst);
    }

    fn save(&self) -> Vec<u8> {
        self.count.to_le_bytes().into()
    }
}

#[test]
fn a_taps_state_counts_each_event_once() {
    let log = busy_log(3000);
    let counts = [1, 4].map(|count| {
        let latest = Arc::<AtomicU64>::default();
        let counter = CountingTap { count: 0, latest: latest.clone() };
        let policy = Policy { taps: vec![Arc::new(counter)], ..Policy::default() };
        let store = Store::empty();
        for piece in split_randomly(&log.text, &mut fastrand::Rng::with_seed(3), count) {
            import_and_replay(&store, SourceOrigin::Agent, &policy, piece);
        }
        latest.load(SeqCst)
    });
    assert!(counts[0] > 20_000 && counts[0] == counts[1], "{counts:?}");
}
