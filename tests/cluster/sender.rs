//! A made-up agent, which has nothing left of what has been acknowledged.

use std::fs;

use backtrail_tests::{Scene, Server, wait_until};
use serde_json::{Value, json};

pub struct Sender<'a> {
    scene: &'a Scene,
    secret: String,
    pub log: Vec<u8>,
    pub acknowledged: usize,
}

impl<'a> Sender<'a> {
    pub fn enrol(scene: &'a Scene, server: &Server, host: &str, log: &str) -> Self {
        let secret = format!("bt_{:064x}", fastrand::u128(..));
        server.send("POST", "agents", &json!({"host": host, "secret": secret}));
        let sender =
            Self { scene, secret, log: fs::read(scene.path(log)).unwrap(), acknowledged: 0 };
        assert_eq!(sender.hello(server, "1", &[]), 200);
        sender
    }

    pub fn hello(&self, server: &Server, run: &str, earlier: &[&str]) -> u16 {
        let hello = json!({"version": "1", "boot": "b", "instance": run, "run": run, "earlier_runs": earlier, "addresses": []});
        server.call(&self.secret, "POST", "/api/v1/agent/hello", Some(&hello)).0
    }

    /// One piece. Returns the status.
    pub fn try_send(&mut self, server: &Server) -> u16 {
        self.try_send_bytes(server, fastrand::usize(1000..60_000))
    }

    pub fn try_send_bytes(&mut self, server: &Server, bytes: usize) -> u16 {
        let (offset, len) = (self.acknowledged, self.log.len());
        let end = len.min(offset + bytes);
        fs::write(self.scene.path("piece"), &self.log[offset..end]).unwrap();
        let route =
            format!("/api/v1/agent/upload?run=1&log=log&offset={offset}&last={}", end == len);
        let piece = format!("@{}", self.scene.path("piece"));
        let (head, body) = server.fetch_as(&self.secret, &route, &["--data-binary", &piece]);
        if head.starts_with("200") {
            let received = serde_json::from_slice::<Value>(&body).unwrap()["received"]
                .as_u64()
                .unwrap() as usize;
            assert!(
                received > offset,
                "{offset} bytes were acknowledged, and the server has {received}"
            );
            self.acknowledged = received;
        }
        head[..3].parse().unwrap()
    }

    /// Until so many tenths of the log are acknowledged.
    pub fn send(&mut self, server: &Server, tenths: usize) {
        while self.acknowledged < self.log.len() * tenths / 10 {
            wait_until("a piece is taken", || self.try_send(server) == 200);
        }
    }
}
