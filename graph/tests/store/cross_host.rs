//! Tests which ends of TCP connections on different hosts a trace joins, under clock skew, reused ports and
//! address translation.
//!
//! `TestSource::publish` makes a host's batch visible from memory, and `commit` stores it.
//! `assert_trace` explains the expected strings, such as `"client ?"`.

use backtrail_graph::SourceOrigin::Agent;
use backtrail_graph::query::{self, Target, TraceQuery, View};
use backtrail_graph::{
    Batch, Description, Detail, Direction, Edge, Gap, GapCode, Graph, Kind, NodeId, ObjectId, Op,
    Program, Skew, Source, Span, Time,
};

use crate::location::StoreLocation;
use crate::test_source::{TestSource, named_source};

const SECOND: i64 = 1_000_000_000;
/// The Unix time, in seconds, from which the times of these tests count.
const START: i64 = 1_800_000_000;

/// The local and remote address of the usual connection, as the client's host sees it.
const CLIENT_END: &str = "10.0.0.1:40000 10.0.0.2:80";
/// The same connection as the server's host sees it.
const SERVER_END: &str = "10.0.0.2:80 10.0.0.1:40000";

/// Whether the server knows a host's clock skew.
#[derive(Clone, Copy, PartialEq)]
enum Clock {
    Measured,
    Unmeasured,
}

/// A simulated host with its recording.
struct Host {
    name: &'static str,
    /// How far the host's clock is ahead of the server's.
    seconds_ahead: i64,
    clock: Clock,
    batch: Batch,
}

impl Host {
    fn new(name: &'static str, seconds_ahead: i64, clock: Clock) -> Self {
        Self { name, seconds_ahead, clock, batch: Batch::default() }
    }

    fn object_id(&self, kind: Kind, name: &str) -> ObjectId {
        ObjectId::new(kind, ObjectId::scope(&[self.name]), name.as_bytes())
    }

    fn process_target(&self, label: &str) -> Target {
        let object = self.object_id(Kind::Process, label);
        Target::Id(NodeId { object, version_start: Time::MIN })
    }

    /// Returns what the host's clock shows at a second of true time.
    fn time(&self, second: i64) -> Time {
        Time(((START + self.seconds_ahead + second) * SECOND) as u64)
    }

    /// Records that the process `label` uses a connection at that second. `addresses` are the local and the
    /// remote one, with a space between them.
    fn record(&mut self, label: &str, op: Op, addresses: &str, second: i64) {
        let (local, remote) = addresses.split_once(' ').unwrap();
        let socket = self.object_id(Kind::Socket, addresses);
        let process = self.object_id(Kind::Process, label);
        let time = self.time(second);
        let program = Program { exe: label.into(), ..Program::default() };
        for (id, description) in [
            (
                socket,
                Description::Tcp { local: local.parse().unwrap(), remote: remote.parse().unwrap() },
            ),
            (process, Description::Process(program.into())),
        ] {
            let host = self.name.to_owned();
            self.batch.add_fact(id, time, Detail::Described { host, description });
        }
        match op {
            Op::Connect => self.batch.add_fact(socket, time, Detail::Connected),
            Op::Accept => self.batch.add_fact(socket, time, Detail::Accepted),
            _ => {}
        }
        let is_outgoing = matches!(op, Op::Connect | Op::Send);
        let (cause, effect) = if is_outgoing { (process, socket) } else { (socket, process) };
        self.batch.add_edge(Edge::new(cause, effect, op, Span::instant(time)));
    }
}

/// Traces from the process `label` on `host`, and compares the other processes that are found with
/// `expected`. That lists their labels, followed by `?` if any edge between hosts is inferred.
///
/// The trace runs three times, and one more host's slice is committed after each. So slices in memory and on
/// disk, and both views, must agree.
fn assert_trace(hosts: &[&Host], direction: Direction, host: &Host, label: &str, expected: &str) {
    let (graph, _location) = StoreLocation::new();
    let mut uncommitted = Vec::new();
    for host in hosts {
        let skew_ns = host.seconds_ahead * SECOND;
        let skew =
            (host.clock == Clock::Measured).then_some(Skew { min_ns: skew_ns, max_ns: skew_ns });
        let mut source =
            TestSource::open(&graph, Source { skew, ..named_source(Agent, host.name, host.name) });
        source.publish(&host.batch);
        uncommitted.push(source);
    }
    for view in [View::Full, View::Story, View::Full] {
        let trace_query =
            TraceQuery { view, ..TraceQuery::new(direction, host.process_target(label)) };
        let answer = query::trace(&graph, &trace_query).unwrap();
        let others =
            answer.nodes.iter().filter(|node| node.kind == Kind::Process && node.label != label);
        let mut labels: Vec<_> = others.map(|node| node.label.as_str()).collect();
        labels.sort_unstable();
        if answer.edges.iter().any(|edge| edge.inferred) {
            labels.push("?");
        }
        assert_eq!(labels.join(" "), expected, "{direction:?} from {label}, {view:?}");
        if let Some(mut source) = uncommitted.pop() {
            source.commit().unwrap();
        }
    }
}

/// Finds the paths from a process on the first host to one on the second. Returns the number of nodes, and
/// whether the answer has the blind spot about what is not followed between hosts.
fn path_summary(hosts: [&Host; 2], labels: [&str; 2]) -> (usize, bool) {
    let (graph, _location) = StoreLocation::new();
    for host in hosts {
        let mut source = TestSource::open(&graph, named_source(Agent, host.name, host.name));
        source.publish(&host.batch);
        source.commit().unwrap();
    }
    let from = TraceQuery::new(Direction::Forward, hosts[0].process_target(labels[0]));
    let answer = query::path(&graph, &from, &hosts[1].process_target(labels[1]), None).unwrap();
    (answer.nodes.len(), answer.blind_spots.iter().any(|spot| spot.reason.contains("TCP")))
}

#[test]
fn a_reused_port_is_told_apart_by_time_under_any_skew() {
    for (seconds_ahead, clock, inferred_mark) in [
        (0, Clock::Measured, ""),
        (-90_000, Clock::Measured, ""),
        (100, Clock::Unmeasured, " ?"),
        (-500, Clock::Unmeasured, " ?"),
    ] {
        let mut a = Host::new("a", 0, clock);
        let mut b = Host::new("b", seconds_ahead, clock);
        for (turn, second) in [(1, 0), (2, 5), (3, 60)] {
            a.record(&format!("client{turn}"), Op::Connect, CLIENT_END, second);
            b.record(&format!("server{turn}"), Op::Accept, SERVER_END, second);
        }
        assert_trace(&[&a, &b], Direction::Back, &b, "server2", &format!("client2{inferred_mark}"));
        assert_trace(
            &[&b, &a],
            Direction::Forward,
            &a,
            "client3",
            &format!("server3{inferred_mark}"),
        );
        b.record("server4", Op::Accept, SERVER_END, 90);
        assert_trace(
            &[&a, &b],
            Direction::Back,
            &b,
            "server2",
            if clock == Clock::Measured { "client2" } else { "client1 client2 client3 ?" },
        );
    }
}

#[test]
fn time_is_respected_across_a_connection_and_a_late_accept_is_found() {
    let mut a = Host::new("a", 3000, Clock::Measured);
    let mut b = Host::new("b", -7, Clock::Measured);
    a.record("client", Op::Connect, CLIENT_END, 0);
    a.record("early", Op::Send, CLIENT_END, 20);
    a.record("late", Op::Send, CLIENT_END, 50);
    a.record("listener", Op::Receive, CLIENT_END, 45);
    b.record("server", Op::Accept, SERVER_END, 30);
    b.record("reader", Op::Receive, SERVER_END, 40);
    b.record("last", Op::Receive, SERVER_END, 60);
    assert_trace(&[&a, &b], Direction::Back, &b, "reader", "client early");
    assert_trace(&[&a, &b], Direction::Forward, &a, "late", "last");
    assert_trace(&[&a, &b], Direction::Forward, &a, "early", "last listener reader server");
}

#[test]
fn a_connection_from_before_the_recordings_or_another_time_zone_is_joined() {
    let mut a = Host::new("a", 0, Clock::Unmeasured);
    let mut b = Host::new("b", 0, Clock::Unmeasured);
    a.record("client", Op::Connect, CLIENT_END, 0);
    a.record("client", Op::Send, CLIENT_END, 90_000);
    b.record("server", Op::Receive, SERVER_END, 90_000);
    assert_trace(&[&a, &b], Direction::Back, &b, "server", "client");
    assert_trace(&[&a, &b], Direction::Forward, &a, "client", "server");
    let mut a = Host::new("a", 0, Clock::Unmeasured);
    let mut b = Host::new("b", 7200, Clock::Unmeasured);
    a.record("client", Op::Connect, CLIENT_END, 0);
    b.record("server", Op::Accept, SERVER_END, 0);
    assert_trace(&[&a, &b], Direction::Back, &b, "server", "client ?");
}

#[test]
fn translated_addresses_are_inferred_and_yield_to_exact_ones() {
    for server_end in [
        "10.0.0.2:80 192.0.2.9:40000",
        "172.17.0.2:8080 10.0.0.1:40000",
        "10.0.0.2:80 192.0.2.9:1234",
    ] {
        let mut a = Host::new("a", 40, Clock::Measured);
        let mut b = Host::new("b", 0, Clock::Measured);
        let mut c = Host::new("c", 0, Clock::Measured);
        a.record("client", Op::Connect, CLIENT_END, 10);
        b.record("server", Op::Accept, server_end, 10);
        b.record("later", Op::Accept, "10.0.0.2:80 192.0.2.9:1235", 20);
        c.record("direct", Op::Connect, "10.0.0.3:40000 10.0.0.2:80", 10);
        b.record("other", Op::Accept, "10.0.0.2:80 10.0.0.3:40000", 10);
        assert_trace(&[&a, &b, &c], Direction::Back, &b, "server", "client ?");
        assert_trace(&[&a, &b, &c], Direction::Forward, &a, "client", "server ?");
        assert_trace(&[&a, &b, &c], Direction::Back, &b, "other", "direct");
        assert_trace(&[&a, &b, &c], Direction::Back, &b, "later", "");
    }
}

#[test]
fn loopback_and_a_connection_with_both_ends_at_home_join_no_hosts() {
    for address in ["127.0.0.1", "[::1]", "[::ffff:127.0.0.9]", "10.0.0.7"] {
        let mut a = Host::new("a", 0, Clock::Measured);
        let mut b = Host::new("b", 0, Clock::Measured);
        a.record("client", Op::Connect, &format!("{address}:40000 {address}:80"), 0);
        b.record("server", Op::Accept, &format!("{address}:80 {address}:40000"), 0);
        assert_trace(&[&a, &b], Direction::Back, &b, "server", "");
    }
    let mut a = Host::new("a", 0, Clock::Measured);
    let mut b = Host::new("b", 0, Clock::Measured);
    a.record("client", Op::Connect, CLIENT_END, 0);
    a.record("neighbour", Op::Accept, CLIENT_END, 0);
    b.record("server", Op::Accept, SERVER_END, 0);
    assert_trace(&[&a, &b], Direction::Back, &b, "server", "");
}

#[test]
fn a_third_host_that_claims_an_end_hides_no_flow() {
    let mut a = Host::new("a", 0, Clock::Measured);
    let mut b = Host::new("b", 0, Clock::Measured);
    a.record("client", Op::Connect, CLIENT_END, 0);
    b.record("server", Op::Accept, "10.0.0.2:80 192.0.2.9:40000", 0);
    let mut c = Host::new("c", 0, Clock::Measured);
    let mut d = Host::new("d", 0, Clock::Measured);
    c.record("third", Op::Accept, SERVER_END, 0);
    assert_trace(&[&a, &b, &c], Direction::Forward, &a, "client", "server third ?");
    assert_trace(&[&a, &b, &c], Direction::Back, &b, "server", "client ?");
    d.record("third", Op::Connect, "192.0.2.9:40000 10.0.0.2:80", 0);
    assert_trace(&[&a, &b, &d], Direction::Forward, &a, "client", "server ?");
    assert_trace(&[&a, &b, &d], Direction::Back, &b, "server", "client third ?");
}

#[test]
fn a_connection_to_a_host_that_has_sent_nothing_has_its_gap() {
    let dir = tempfile::tempdir().unwrap();
    let mut a = Host::new("a", 0, Clock::Measured);
    let graph = Graph::open(dir.path()).unwrap();
    a.record("client", Op::Connect, CLIENT_END, 0);
    let mut source = TestSource::open(&graph, named_source(Agent, "a", "a"));
    source.publish(&a.batch);
    let gap = Gap::open_ended(GapCode::AgentSilent, a.time(-5), "silent");
    graph.set_absence("b", Some((gap, vec!["10.0.0.2".parse().unwrap()])));
    let target = a.process_target("client");
    let answer = query::trace(&graph, &TraceQuery::new(Direction::Forward, target)).unwrap();
    assert_eq!(answer.gaps.iter().map(|gap| &*gap.host).collect::<Vec<_>>(), ["b"]);
}

#[test]
fn a_path_that_is_not_found_still_says_what_is_not_followed_between_hosts() {
    let mut a = Host::new("a", 0, Clock::Unmeasured);
    let mut b = Host::new("b", 0, Clock::Unmeasured);
    a.record("client", Op::Connect, CLIENT_END, 10);
    a.record("proxied", Op::Connect, "10.0.0.1:1 10.0.0.9:3", 20);
    b.record("server", Op::Accept, SERVER_END, 10);
    assert_eq!(path_summary([&a, &b], ["client", "server"]), (4, true));
    assert_eq!(path_summary([&a, &b], ["proxied", "server"]), (0, true));
}
