//! A fake agent that uploads a prepared log, piece by piece, to whichever server a test chooses.
//! Like a real agent, it never sends again what has been acknowledged.
//!
//! A *run* is one start of an agent, which it must announce to a server before it uploads.

use std::fs;

use backtrail_tests::{Fixture, Server, hello_body, wait_until};
use serde_json::json;

pub struct FakeAgent<'a> {
    fixture: &'a Fixture,
    secret: String,
    log: Vec<u8>,
    /// The number of the log's bytes that a server has acknowledged.
    acknowledged: usize,
}

impl<'a> FakeAgent<'a> {
    /// Enrols an agent for `host`, and starts its run 1. `log` is a file in the fixture.
    pub fn enrol(fixture: &'a Fixture, server: &Server, host: &str, log: &str) -> Self {
        let secret = format!("bt_{:064x}", fastrand::u128(..));
        server.request_ok("POST", "agents", &json!({"host": host, "secret": secret}));
        let log = fs::read(fixture.path(log)).unwrap();
        let agent = Self { fixture, secret, log, acknowledged: 0 };
        assert_eq!(agent.hello(server, "1", &[]), 200);
        agent
    }

    /// Announces a run of the agent, from an instance of the same name. Returns the HTTP status.
    pub fn hello(&self, server: &Server, run: &str, earlier_runs: &[&str]) -> u16 {
        let mut hello = hello_body();
        hello["instance"] = json!(run);
        hello["run"] = json!(run);
        hello["earlier_runs"] = json!(earlier_runs);
        server.request(&self.secret, "POST", "/api/v1/agent/hello", Some(&hello)).status
    }

    /// Uploads the next piece, of a random length. Returns the HTTP status.
    pub fn try_send(&mut self, server: &Server) -> u16 {
        self.try_send_bytes(server, fastrand::usize(1000..60_000))
    }

    /// Uploads the next piece, of at most `max_len` bytes. Returns the HTTP status.
    pub fn try_send_bytes(&mut self, server: &Server, max_len: usize) -> u16 {
        let offset = self.acknowledged;
        let end = self.log.len().min(offset + max_len);
        let is_last = end == self.log.len();
        self.fixture.write("piece", &self.log[offset..end]);
        let route = format!("agent/upload?run=1&log=log&offset={offset}&last={is_last}");
        let response =
            server.post_as(&self.secret, &route, &format!("@{}", self.fixture.path("piece")));
        let status = response.status;
        if status == 200 {
            let received = response.parse_json().body["received"].as_u64().unwrap() as usize;
            assert!(
                received > offset,
                "{offset} bytes were acknowledged, and the server has {received}"
            );
            self.acknowledged = received;
        }
        status
    }

    /// Uploads, with retries, until this percentage of the log has been acknowledged.
    pub fn send_until_percent(&mut self, server: &Server, percent: usize) {
        while self.acknowledged < self.log.len() * percent / 100 {
            wait_until("a piece is accepted", || self.try_send(server) == 200);
        }
    }
}
