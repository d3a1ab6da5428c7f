//! Tests the limits on what agents send: enrolments, greetings, and the size and number of uploads.
//! The agents here are fakes.
//!
//! An agent *enrols* to get its host name, and then greets the server (`agent/hello`) at each
//! *run*, or start of its process. The *intake* is the part of a server that takes agents' uploads.
//! The HTTP status 100 means that the server has begun to read a body.

use std::fmt::Display;
use std::sync::{Arc, Mutex};

use backtrail_event::Header;
use backtrail_graph::Graph;
use backtrail_ingest::intake::{Intake, StreamKind, UploadOutcome};
use backtrail_ingest::{Observer, Progress};
use backtrail_tests::intake::{UploadStream, sealing_policy};
use backtrail_tests::{Fixture, Response, Server, hello_body};
use serde_json::{Value, json};

use super::support::{
    agent_secret, announce_body, assert_limit, assert_refused, enrol_agent, filler, post,
    start_post,
};

#[test]
fn what_an_agent_says_is_bounded() {
    let fixture = Fixture::default();
    let server = Server::start(&fixture);
    assert_limit(200, "`host` has 1 to 200", |size| {
        post(
            &server,
            &server.token,
            "agents",
            json!({"host": filler(size), "secret": agent_secret(size)}),
        )
    });
    let agent = enrol_agent(&server, "web", 0);
    let greet = |field: &str, value: Value| {
        let mut hello = hello_body();
        hello[field] = value;
        post(&server, &agent, "agent/hello", hello)
    };
    assert_limit(100, "`version` has 1 to 100", |size| greet("version", json!(filler(size))));
    assert_limit(64, "64 `addresses`", |size| greet("addresses", json!(vec!["127.0.0.1"; size])));
    assert_limit(32, "32 `earlier_runs`", |size| greet("earlier_runs", json!(vec!["0"; size])));

    let upload = |parameters: &str, bytes: &[u8]| {
        fixture.write("piece", bytes);
        server.post_as(&agent, &format!("agent/upload?run=1&{parameters}"), "@piece").parse_json()
    };
    assert_limit(100, "`log` has 1 to 100", |size| upload(&format!("log={}", filler(size)), b""));
    assert_limit(1 << 20, "at most 1 MiB", |size| {
        upload(
            "log=x&kind=audit&offset=1",
            &zstd::bulk::compress(filler(size).as_bytes(), 1).unwrap(),
        )
    });
    let header = Header { kernel: filler(16_384), ..Header::default() };
    let Response { status, body: problem, .. } = upload("log=x", &header.to_bytes().unwrap());
    assert!(status == 422 && problem.to_string().contains("at most 16384 bytes"), "{problem}");
}

#[test]
fn a_fifth_upload_at_once_is_refused_unread() {
    let fixture = Fixture::default();
    let server = Server::start(&fixture);
    let agent = enrol_agent(&server, "web", 0);
    let upload = || start_post(&server, &agent, "agent/upload?run=1&log=x", &announce_body(1));
    let open = [(); 4].map(|()| upload());
    assert!(open.iter().all(|request| request.status == 100));
    assert_refused(upload(), 429, "too many uploads at once");
}

/// 64 agents each hold four uploads of 1 MiB open, so a 65th cannot start even the smallest.
#[test]
fn all_uploads_together_have_256_mib() {
    let fixture = Fixture::default();
    let server = Server::start(&fixture);
    let agents: Vec<_> =
        (0..=64).map(|number| enrol_agent(&server, &format!("h{number}"), number)).collect();
    let upload = |agent: &String, len| {
        start_post(&server, agent, "agent/upload?run=1&log=x", &announce_body(len))
    };
    let open: Vec<_> = (0..256).map(|number| upload(&agents[number / 4], 1 << 20)).collect();
    assert!(open.iter().all(|request| request.status == 100));
    assert_refused(upload(&agents[64], 1), 429, "too many uploads at once");
}

/// An enrolment that is made with another agent's credential is that of a clone.
#[test]
fn a_host_has_at_most_1000_clones() {
    let fixture = Fixture::default();
    let command = fixture.backtrail(&["serve", "--requests-per-second", "1000"]);
    let server = Server::from_command(&fixture, command);
    let agent = enrol_agent(&server, "web", 0);
    let enrol = |number: usize| {
        let body = json!({"host": "web", "secret": agent_secret(number)}).to_string();
        start_post(
            &server,
            &agent,
            "agents",
            &format!("Content-Length: {}\r\n\r\n{body}", body.len()),
        )
    };
    for number in 1..=1000 {
        assert_eq!(enrol(number).status, 200);
    }
    assert_refused(enrol(1001), 403, "at most 1000 clones");
}

/// An observer that blocks the intake's reader while a test holds `lock`, so that no upload counts
/// as read.
struct BlockingObserver {
    lock: Mutex<()>,
}

impl Observer for BlockingObserver {
    fn report_progress(&self, _: &Progress) {
        drop(self.lock.lock());
    }

    fn report_error(&self, _: &dyn Display) {}
}

/// A host may have 16 MiB, or four logs, that have not been read yet.
#[test]
fn a_host_whose_uploads_are_unread_must_wait() {
    let fixture = Fixture::default();
    let observer = Arc::new(BlockingObserver { lock: Mutex::new(()) });
    let graph = Graph::open(&fixture.root.join("store")).unwrap();
    let intake = Intake::start(graph, sealing_policy(false), observer.clone()).unwrap();
    let stall = observer.lock.lock().unwrap();
    let is_busy = |host: &str, log: usize, offset: usize, bytes: Vec<u8>| {
        let stream = UploadStream { host, name: &log.to_string(), kind: StreamKind::Recording };
        matches!(stream.upload(&intake, offset, bytes, false), UploadOutcome::Busy)
    };
    let header = Header::default().to_bytes().unwrap();
    assert!(!is_busy("large", 0, 0, header.clone()));
    let is_full =
        |mebibytes: usize| is_busy("large", 0, header.len() + (mebibytes << 20), vec![0; 1 << 20]);
    assert_eq!((0..20).position(is_full), Some(16));
    assert_eq!((0..20).position(|log| is_busy("many", log, 0, header.clone())), Some(4));
    drop(stall);
    intake.stop();
}
