//! Which ends of connections are joined.

use crate::test_source::{TestSource, named_source};
use backtrail_graph::SourceOrigin::Agent;
use backtrail_graph::query::{self, Target, TraceQuery, View};
use backtrail_graph::{
    Batch, Description, Detail, Direction, Edge, Graph, Kind, NodeId, ObjectId, Op, Skew, Source,
    Span, Time,
};

const SECOND: i64 = 1_000_000_000;
const START: i64 = 1_800_000_000;

/// Its clock is so many seconds ahead.
struct Host {
    name: &'static str,
    ahead: i64,
    is_measured: bool,
    batch: Batch,
}

impl Host {
    fn new(name: &'static str, ahead: i64, is_measured: bool) -> Self {
        Self { name, ahead, is_measured, batch: Batch::default() }
    }

    fn id(&self, kind: Kind, name: &str) -> ObjectId {
        ObjectId::new(kind, ObjectId::scope(&[self.name]), name.as_bytes())
    }

    fn time(&self, second: i64) -> Time {
        Time(((START + self.ahead + second) * SECOND) as u64)
    }

    /// At that second, a process with this label uses the connection `ends`.
    fn act(&mut self, label: &str, op: Op, ends: &str, second: i64) -> &mut Self {
        let (local, remote) =
            ends.split_once(' ').map(|(a, b)| (a.parse().unwrap(), b.parse().unwrap())).unwrap();
        let (socket, process, time) =
            (self.id(Kind::Socket, ends), self.id(Kind::Process, label), self.time(second));
        let program = backtrail_graph::Program { exe: label.into(), ..Default::default() };
        for (id, description) in [
            (socket, Description::Tcp { local, remote }),
            (process, Description::Process(program.into())),
        ] {
            self.batch.add_fact(
                id,
                time,
                Detail::Described { host: self.name.to_owned(), description },
            );
        }
        match op {
            Op::Connect => self.batch.add_fact(socket, time, Detail::Connected),
            Op::Accept => self.batch.add_fact(socket, time, Detail::Accepted),
            _ => {}
        }
        let (cause, effect) = if matches!(op, Op::Connect | Op::Send) {
            (process, socket)
        } else {
            (socket, process)
        };
        self.batch.add_edge(Edge::new(cause, effect, op, Span::instant(time)));
        self
    }
}

/// The other processes in a trace, with `?` if any crossing is inferred. Slices in memory and on disk, and
/// both views, must agree.
fn check(hosts: &[&Host], direction: Direction, (host, label): (&Host, &str), expected: &str) {
    let (graph, _location) = crate::location::StoreLocation::new();
    let mut shown = Vec::from_iter(hosts.iter().map(|host| {
        let skew = host
            .is_measured
            .then_some(Skew { min_ns: host.ahead * SECOND, max_ns: host.ahead * SECOND });
        let source = Source { skew, ..named_source(Agent, host.name, host.name) };
        let mut store = TestSource::open(&graph, source);
        store.publish(&host.batch);
        store
    }));
    let target =
        Target::Id(NodeId { object: host.id(Kind::Process, label), version_start: Time::MIN });
    for view in [View::Full, View::Story, View::Full] {
        let answer = query::trace(
            &graph,
            &TraceQuery { view, ..TraceQuery::new(direction, target.clone()) },
        )
        .unwrap();
        let others =
            answer.nodes.iter().filter(|node| node.kind == Kind::Process && node.label != label);
        let mut labels = Vec::from_iter(others.map(|node| &*node.label));
        labels.sort_unstable();
        labels.extend(answer.edges.iter().any(|edge| edge.inferred).then_some("?"));
        assert_eq!(labels.join(" "), expected, "{direction:?} from {label}, {view:?}");
        shown.pop().into_iter().for_each(|mut store| store.commit().unwrap());
    }
}

/// How many nodes a path has, and whether it is said what is not followed between hosts.
fn path(hosts: [&Host; 2], labels: [&str; 2]) -> (usize, bool) {
    let (graph, _location) = crate::location::StoreLocation::new();
    for host in hosts {
        let source = named_source(Agent, host.name, host.name);
        let mut store = TestSource::open(&graph, source);
        store.publish(&host.batch);
        store.commit().unwrap();
    }
    let [from, to] = [0, 1].map(|at| {
        Target::Id(NodeId {
            object: hosts[at].id(Kind::Process, labels[at]),
            version_start: Time::MIN,
        })
    });
    let answer =
        query::path(&graph, &TraceQuery::new(Direction::Forward, from), &to, None).unwrap();
    (answer.nodes.len(), answer.blind_spots.iter().any(|spot| spot.reason.contains("TCP")))
}

const OUT: &str = "10.0.0.1:40000 10.0.0.2:80";
const IN: &str = "10.0.0.2:80 10.0.0.1:40000";

#[test]
fn a_reused_port_is_told_apart_by_time_under_any_skew() {
    for (ahead, is_measured, mark) in
        [(0, true, ""), (-90_000, true, ""), (100, false, " ?"), (-500, false, " ?")]
    {
        let (mut a, mut b) = (Host::new("a", 0, is_measured), Host::new("b", ahead, is_measured));
        for (turn, second) in [(1, 0), (2, 5), (3, 60)] {
            a.act(&format!("client{turn}"), Op::Connect, OUT, second);
            b.act(&format!("server{turn}"), Op::Accept, IN, second);
        }
        check(&[&a, &b], Direction::Back, (&b, "server2"), &format!("client2{mark}"));
        check(&[&b, &a], Direction::Forward, (&a, "client3"), &format!("server3{mark}"));
        b.act("server4", Op::Accept, IN, 90);
        check(
            &[&a, &b],
            Direction::Back,
            (&b, "server2"),
            if is_measured { "client2" } else { "client1 client2 client3 ?" },
        );
    }
}

#[test]
fn time_is_respected_across_a_connection_and_a_late_accept_is_found() {
    let (mut a, mut b) = (Host::new("a", 3000, true), Host::new("b", -7, true));
    a.act("client", Op::Connect, OUT, 0)
        .act("early", Op::Send, OUT, 20)
        .act("late", Op::Send, OUT, 50)
        .act("listener", Op::Receive, OUT, 45);
    b.act("server", Op::Accept, IN, 30).act("reader", Op::Receive, IN, 40).act(
        "last",
        Op::Receive,
        IN,
        60,
    );
    check(&[&a, &b], Direction::Back, (&b, "reader"), "client early");
    check(&[&a, &b], Direction::Forward, (&a, "late"), "last");
    check(&[&a, &b], Direction::Forward, (&a, "early"), "last listener reader server");
}

#[test]
fn a_connection_from_before_the_recordings_or_another_time_zone_is_joined() {
    let (mut a, mut b) = (Host::new("a", 0, false), Host::new("b", 0, false));
    a.act("client", Op::Connect, OUT, 0).act("client", Op::Send, OUT, 90_000);
    b.act("server", Op::Receive, IN, 90_000);
    check(&[&a, &b], Direction::Back, (&b, "server"), "client");
    check(&[&a, &b], Direction::Forward, (&a, "client"), "server");
    let (mut a, mut b) = (Host::new("a", 0, false), Host::new("b", 7200, false));
    a.act("client", Op::Connect, OUT, 0);
    b.act("server", Op::Accept, IN, 0);
    check(&[&a, &b], Direction::Back, (&b, "server"), "client ?");
}

#[test]
fn translated_addresses_are_inferred_and_yield_to_exact_ones() {
    for seen in [
        "10.0.0.2:80 192.0.2.9:40000",
        "172.17.0.2:8080 10.0.0.1:40000",
        "10.0.0.2:80 192.0.2.9:1234",
    ] {
        let (mut a, mut b, mut c) =
            (Host::new("a", 40, true), Host::new("b", 0, true), Host::new("c", 0, true));
        a.act("client", Op::Connect, OUT, 10);
        b.act("server", Op::Accept, seen, 10).act(
            "later",
            Op::Accept,
            "10.0.0.2:80 192.0.2.9:1235",
            20,
        );
        c.act("direct", Op::Connect, "10.0.0.3:40000 10.0.0.2:80", 10);
        b.act("other", Op::Accept, "10.0.0.2:80 10.0.0.3:40000", 10);
        check(&[&a, &b, &c], Direction::Back, (&b, "server"), "client ?");
        check(&[&a, &b, &c], Direction::Forward, (&a, "client"), "server ?");
        check(&[&a, &b, &c], Direction::Back, (&b, "other"), "direct");
        check(&[&a, &b, &c], Direction::Back, (&b, "later"), "");
    }
}

#[test]
fn loopback_and_a_connection_with_both_ends_at_home_join_no_hosts() {
    for address in ["127.0.0.1", "[::1]", "[::ffff:127.0.0.9]", "10.0.0.7"] {
        let (mut a, mut b) = (Host::new("a", 0, true), Host::new("b", 0, true));
        a.act("client", Op::Connect, &format!("{address}:40000 {address}:80"), 0);
        b.act("server", Op::Accept, &format!("{address}:80 {address}:40000"), 0);
        check(&[&a, &b], Direction::Back, (&b, "server"), "");
    }
    let (mut a, mut b) = (Host::new("a", 0, true), Host::new("b", 0, true));
    a.act("client", Op::Connect, OUT, 0).act("neighbour", Op::Accept, OUT, 0);
    b.act("server", Op::Accept, IN, 0);
    check(&[&a, &b], Direction::Back, (&b, "server"), "");
}

#[test]
fn a_third_host_that_claims_an_end_hides_no_flow() {
    let (mut a, mut b) = (Host::new("a", 0, true), Host::new("b", 0, true));
    a.act("client", Op::Connect, OUT, 0);
    b.act("server", Op::Accept, "10.0.0.2:80 192.0.2.9:40000", 0);
    let (mut c, mut d) = (Host::new("c", 0, true), Host::new("d", 0, true));
    c.act("third", Op::Accept, IN, 0);
    check(&[&a, &b, &c], Direction::Forward, (&a, "client"), "server third ?");
    check(&[&a, &b, &c], Direction::Back, (&b, "server"), "client ?");
    d.act("third", Op::Connect, "192.0.2.9:40000 10.0.0.2:80", 0);
    check(&[&a, &b, &d], Direction::Forward, (&a, "client"), "server ?");
    check(&[&a, &b, &d], Direction::Back, (&b, "server"), "client third ?");
}

#[test]
fn a_connection_to_a_host_that_has_sent_nothing_has_its_gap() {
    let (folder, mut a) = (tempfile::tempdir().unwrap(), Host::new("a", 0, true));
    let graph = Graph::open(folder.path()).unwrap();
    a.act("client", Op::Connect, OUT, 0);
    let mut store = TestSource::open(&graph, named_source(Agent, "a", "a"));
    store.publish(&a.batch);
    let gap = backtrail_graph::Gap::open_ended(
        backtrail_graph::GapCode::AgentSilent,
        a.time(-5),
        "silent",
    );
    graph.set_absence("b", Some((gap, vec!["10.0.0.2".parse().unwrap()])));
    let target =
        Target::Id(NodeId { object: a.id(Kind::Process, "client"), version_start: Time::MIN });
    let answer = query::trace(&graph, &TraceQuery::new(Direction::Forward, target)).unwrap();
    assert_eq!(Vec::from_iter(answer.gaps.iter().map(|gap| &*gap.host)), ["b"]);
}

#[test]
fn a_path_that_is_not_found_still_says_what_is_not_followed_between_hosts() {
    let (mut a, mut b) = (Host::new("a", 0, false), Host::new("b", 0, false));
    a.act("client", Op::Connect, OUT, 10).act("proxied", Op::Connect, "10.0.0.1:1 10.0.0.9:3", 20);
    b.act("server", Op::Accept, IN, 10);
    assert_eq!(path([&a, &b], ["client", "server"]), (4, true));
    assert_eq!(path([&a, &b], ["proxied", "server"]), (0, true));
}
