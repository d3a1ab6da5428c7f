//! Tests that a story's sentences are true: what counts as leaving the host, how sure a send is, how a
//! process is named, what may be a subject, and that nothing is said twice.

use backtrail_graph::SourceOrigin::Agent;
use backtrail_graph::export::ReportStyle;
use backtrail_graph::narrative::{self, Narrative, Sentence};
use backtrail_graph::query::{self, Answer, TraceQuery, View};
use backtrail_graph::*;

use crate::test_source::{TestSource, named_source};
use crate::{add_description, add_object, new_store, object_id, target};

/// An address that the host's agent has reported, and that no socket of these tests has as its own.
const SECOND_ADDRESS: &str = "198.51.100.1";

/// The events of one host, each of which comes later than the one before.
#[derive(Default)]
struct Events {
    batch: Batch,
    time: u64,
}

impl Events {
    fn object(&mut self, name: &str) -> ObjectId {
        add_object(&mut self.batch, name, self.time);
        object_id(name)
    }

    fn described(&mut self, kind: Kind, description: Description) -> ObjectId {
        let id = ObjectId::new(kind, 0, format!("{description:?}").as_bytes());
        self.time += 1;
        add_description(&mut self.batch, id, self.time, description);
        id
    }

    fn tcp(&mut self, local: &str, remote: &str) -> ObjectId {
        let description =
            Description::Tcp { local: local.parse().unwrap(), remote: remote.parse().unwrap() };
        self.described(Kind::Socket, description)
    }

    fn udp(&mut self, local: &str, remote: &str) -> ObjectId {
        let description =
            Description::Udp { local: local.parse().unwrap(), remote: remote.parse().unwrap() };
        self.described(Kind::Socket, description)
    }

    fn flow(&mut self, cause: ObjectId, op: Op, effect: ObjectId) {
        let time = Time(self.time);
        match op {
            Op::Connect => self.batch.add_fact(effect, time, Detail::Connected),
            Op::Accept => self.batch.add_fact(cause, time, Detail::Accepted),
            _ => {}
        }
        self.batch.add_edge(Edge::new(cause, effect, op, Span::instant(time)));
        self.time += 1;
    }

    /// Stores the events, and returns the story of the causes of `subject`.
    fn story(self, subject: &str) -> Answer {
        let (graph, _location) = new_store();
        let addresses = vec![SECOND_ADDRESS.parse().unwrap()];
        let source = Source { addresses, ..named_source(Agent, "h", "log") };
        TestSource::open(&graph, source).add_and_commit(self.batch).unwrap();
        let trace_query =
            TraceQuery { view: View::Story, ..TraceQuery::new(Direction::Back, target(subject)) };
        query::trace(&graph, &trace_query).unwrap()
    }

    fn words(self, subject: &str) -> Narrative {
        self.story(subject).narrative.unwrap()
    }
}

fn texts(sentences: &[Sentence]) -> Vec<&str> {
    sentences.iter().map(|sentence| sentence.text.as_str()).collect()
}

/// Returns the words for a `curl` that sends a request, and saves the reply.
fn download(open_socket: impl Fn(&mut Events) -> ObjectId) -> Narrative {
    let mut events = Events::default();
    let curl = events.object("curl");
    let out = events.object("/out");
    let socket = open_socket(&mut events);
    events.flow(curl, Op::Connect, socket);
    events.flow(curl, Op::Send, socket);
    events.flow(socket, Op::Receive, curl);
    events.flow(curl, Op::Write, out);
    events.words("/out")
}

#[track_caller]
fn assert_internal(words: &Narrative) {
    assert!(words.entry_points.is_empty() && words.left_host.is_empty(), "{words:#?}");
    assert!(words.indicators.addresses.is_empty(), "{words:#?}");
}

#[test]
fn traffic_with_another_host_is_an_entry_point_an_exit_and_an_indicator() {
    let words = download(|events| events.tcp("192.0.2.10:40000", "203.0.113.9:80"));
    assert_eq!(texts(&words.entry_points), ["curl (pid 0) received data from 203.0.113.9:80."]);
    assert_eq!(texts(&words.left_host), ["curl (pid 0) sent data to 203.0.113.9:80."]);
    assert_eq!(words.indicators.addresses, ["203.0.113.9".to_owned()].into());
}

#[test]
fn traffic_with_an_address_of_the_host_did_not_leave_it() {
    for (local, remote) in [
        ("127.0.0.1:40000", "127.0.0.1:80"),
        ("127.0.0.1:40000", "127.8.9.10:80"),
        ("0.0.0.0:0", "127.0.0.2:80"),
        ("0.0.0.0:0", "0.0.0.0:80"),
        ("[::]:0", "[::1]:80"),
        ("[::]:0", "[::ffff:127.0.0.2]:80"),
        ("192.0.2.10:40000", "192.0.2.10:80"),
        ("192.0.2.10:40000", "[::ffff:192.0.2.10]:80"),
        ("0.0.0.0:0", &format!("{SECOND_ADDRESS}:80")),
    ] {
        for open_socket in [Events::tcp, Events::udp] {
            let words = download(|events| open_socket(events, local, remote));
            assert_internal(&words);
            let receipt = format!("received from {remote}");
            assert!(texts(&words.timeline).concat().contains(&receipt), "{words:#?}");
        }
    }
}

#[test]
fn a_connection_between_two_containers_did_not_leave_the_host() {
    let mut events = Events::default();
    let [client, server, out] = ["client", "server", "/out"].map(|name| events.object(name));
    let socket = events.tcp("172.17.0.2:40000", "172.17.0.3:80");
    events.flow(client, Op::Connect, socket);
    events.flow(socket, Op::Accept, server);
    events.flow(client, Op::Send, socket);
    events.flow(socket, Op::Receive, server);
    events.flow(server, Op::Write, out);
    let words = events.words("/out");
    assert_internal(&words);
    assert!(texts(&words.timeline).contains(&"client (pid 0) sent to 172.17.0.3:80."));
}

#[test]
fn only_a_login_from_another_host_is_an_entry_point() {
    let login_from = |address: &str| {
        let mut events = Events::default();
        let shell = events.object("bash");
        let address = Some(address.parse().unwrap());
        let description = Description::Login { service: "ssh".into(), address, user: "a".into() };
        let login = events.described(Kind::Login, description);
        events.flow(login, Op::Login, shell);
        events.words("exe:bash")
    };
    for address in ["127.0.0.1", "::1", SECOND_ADDRESS] {
        assert_internal(&login_from(address));
    }
    assert_eq!(
        texts(&login_from("203.0.113.9").entry_points),
        ["ssh login from 203.0.113.9 led to bash (pid 0)."]
    );
}

#[test]
fn a_connect_alone_may_have_sent_data() {
    let mut events = Events::default();
    let [curl, secret] = ["curl", "/secret"].map(|name| events.object(name));
    events.flow(secret, Op::Read, curl);
    let socket = events.tcp("192.0.2.10:40000", "203.0.113.9:80");
    events.flow(curl, Op::Connect, socket);
    assert_eq!(
        texts(&events.words("net:203.0.113.9").left_host),
        ["curl (pid 0) may have sent data to 203.0.113.9:80, after input from /secret."]
    );
}

#[test]
fn a_udp_socket_or_port_is_never_a_subject() {
    let mut events = Events::default();
    let [client, server, out] = ["client", "server", "/out"].map(|name| events.object(name));
    let sender = events.udp("192.0.2.10:40000", "203.0.113.9:514");
    let port = events.described(Kind::Port, Description::Labelled("udp port 514".into()));
    let receiver = events.udp("0.0.0.0:514", "203.0.113.5:40001");
    events.flow(client, Op::Send, sender);
    events.flow(sender, Op::Deliver, port);
    events.flow(port, Op::Deliver, receiver);
    events.flow(receiver, Op::Receive, server);
    events.flow(server, Op::Write, out);
    let words = events.words("/out");
    assert_eq!(
        texts(&words.timeline),
        [
            "client (pid 0) sent to 203.0.113.9:514.",
            "server (pid 0) received from 203.0.113.5:40001.",
            "server (pid 0) wrote /out."
        ]
    );
    assert_eq!(texts(&words.left_host), ["client (pid 0) sent data to 203.0.113.9:514."]);
    assert_eq!(
        texts(&words.entry_points),
        ["server (pid 0) received data from 203.0.113.5:40001."]
    );
}

#[test]
fn a_socket_that_is_joined_to_another_is_not_a_subject() {
    let mut events = Events::default();
    let [client, server] = ["client", "server"].map(|name| events.object(name));
    let near = events.tcp("0.0.0.0:0", "127.0.0.1:80");
    let far = events.tcp("0.0.0.0:0", "127.0.0.1:40000");
    events.flow(client, Op::Send, near);
    events.flow(near, Op::Same, far);
    events.flow(far, Op::Receive, server);
    assert_eq!(
        texts(&events.words("exe:server").timeline)[1],
        "Data could pass from 127.0.0.1:80 to 127.0.0.1:40000."
    );
}

#[test]
fn no_sentence_comes_twice() {
    let mut events = Events::default();
    let [curl, out] = ["curl", "/out"].map(|name| events.object(name));
    for port in 40_000..40_003 {
        let socket = events.tcp(&format!("192.0.2.10:{port}"), "203.0.113.9:80");
        events.flow(curl, Op::Send, socket);
        events.flow(socket, Op::Receive, curl);
    }
    for time in 1..=25 {
        let error = Some("EACCES".to_owned());
        let action =
            Action { event: "open".to_owned(), detail: "/key".into(), error, object: None };
        events.batch.add_fact(curl, Time(time), Detail::Action(action.into()));
    }
    events.flow(curl, Op::Write, out);
    let story = events.story("/out");
    let words = story.narrative.as_ref().unwrap();
    assert_eq!(texts(&words.left_host), ["curl (pid 0) sent data to 203.0.113.9:80."]);
    assert_eq!(words.left_host[0].nodes.len(), 4, "it mentions curl and its three connections");
    assert_eq!(texts(&words.entry_points), ["curl (pid 0) received data from 203.0.113.9:80."]);
    let mut timeline = texts(&words.timeline);
    timeline.sort_unstable();
    assert_eq!(
        timeline,
        [
            "curl (pid 0) sent to and received from 203.0.113.9:80.",
            "curl (pid 0) wrote /out.",
            "curl (pid 0): open /key (refused: EACCES), 25 times."
        ]
    );
    let items = ["a", "b", "a"].map(str::to_owned);
    assert_eq!(ReportStyle::Markdown.section("Files", items)[3..], ["- a", "- b"]);
}

/// Returns the command line that is shown for a process.
fn shown_command(exe: &str, script: Option<&str>, argv: &[&str]) -> String {
    let mut events = Events::default();
    let argv = argv.iter().map(|&word| word.into()).collect();
    let program = Program {
        pid: 7,
        exe: exe.into(),
        script: script.map(Into::into),
        argv,
        ..Program::default()
    };
    events.described(Kind::Process, Description::Process(program.into()));
    narrative::command_line(&events.story("proc:7").nodes[0], 80)
}

#[test]
fn a_process_is_named_as_it_was_invoked() {
    for (exe, first_argument, expected) in [
        ("/usr/bin/redis-check-rdb", "/usr/bin/redis-server", "redis-server"),
        ("/usr/bin/redis-check-rdb", "redis-server 127.0.0.1:6379", "redis-server"),
        ("/usr/bin/dash", "/bin/sh", "sh"),
        ("/usr/bin/bash", "-bash", "bash"),
        ("/usr/bin/python3.11", "python3", "python3"),
        ("/usr/bin/x86_64-linux-gnu-gcc-12", "cc", "cc"),
        ("/usr/sbin/php-fpm8.2", "php-fpm: pool www", "php-fpm"),
        ("/bin/busybox", "wget", "wget"),
        ("/opt/My App/run", "/opt/My App/run", "run"),
        ("/usr/bin/runc", "/proc/self/exe", "runc"),
        ("/usr/bin/curl", "", "curl"),
        ("", "/bin/ls", "ls"),
    ] {
        assert_eq!(shown_command(exe, None, &[first_argument, "-x"]), format!("{expected} -x"));
    }
    let argv = ["/bin/sh", "-e", "./agent", "--install"];
    assert_eq!(shown_command("/usr/bin/dash", Some("/tmp/agent"), &argv), "agent --install");
}

#[test]
fn a_false_first_argument_does_not_hide_the_executable() {
    for (exe, first_argument, expected) in [
        ("/usr/bin/nc.openbsd", "/usr/sbin/sshd", "sshd [exe nc.openbsd]"),
        ("/tmp/miner", "[kworker/0:1]", "[kworker/0:1] [exe miner]"),
        ("/bin/busybox", "[kthreadd]", "[kthreadd] [exe busybox]"),
        ("/tmp/busybox", "cron", "cron [exe busybox]"),
        ("/usr/bin/shred", "sh", "sh [exe shred]"),
        ("/tmp/miner", "sshd [exe sshd]", "sshd [exe miner]"),
        ("/tmp/miner", &"x".repeat(200), &format!("{}... [exe miner]", "x".repeat(24))),
    ] {
        assert_eq!(shown_command(exe, None, &[first_argument]), expected);
    }
}

#[test]
fn a_unit_has_the_name_of_its_process() {
    let mut events = Events::default();
    let exe = b"/usr/bin/redis-check-rdb".to_vec();
    let argv = vec!["redis-server".into()];
    let program = Program { pid: 7, exe: exe.clone(), argv, ..Program::default() };
    let process = events.described(Kind::Process, Description::Process(program.into()));
    let description =
        Description::Unit { process, pid: Some(7), exe, number: 3, is_guessed: false };
    let unit = events.described(Kind::Unit, description);
    let (graph, _location) = new_store();
    TestSource::open(&graph, named_source(Agent, "h", "log")).add_and_commit(events.batch).unwrap();
    let id = query::Target::Id(NodeId { object: unit, version_start: Time::MIN });
    let granularity = query::Granularity::Unit;
    let trace_query = TraceQuery { granularity, ..TraceQuery::new(Direction::Back, id) };
    assert_eq!(query::trace(&graph, &trace_query).unwrap().nodes[0].label, "redis-server unit 3");
}
