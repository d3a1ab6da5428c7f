//! Runs `backtrail serve` on a store, and times requests to it over one connection that is kept
//! alive.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;
use ureq::http::Response;
use ureq::{Agent, Body};

use crate::child::{self, ProcessGroup};
use crate::{backtrail, host, interrupt};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Server {
    // Dropped first, since the server waits for its connections when it stops.
    agent: Agent,
    url: String,
    authorization: String,
    group: ProcessGroup,
}

/// What the server prints once it listens.
#[derive(Deserialize)]
struct Announcement {
    url: String,
}

impl Server {
    pub fn start(binary: &Path, data_dir: &Path) -> Result<Self> {
        let mut create = backtrail::command(binary, data_dir, "token");
        let issued: Value =
            child::output(create.args(["create", "bench", "--role", "analyst"]))?.parse()?;
        let authorization = format!("Bearer {}", issued["token"].as_str().context("no token")?);
        let stdout = NamedTempFile::new()?;
        let mut command = backtrail::command(binary, data_dir, "serve");
        command.args(["--listen", "127.0.0.1:0"]).stdout(stdout.reopen()?);
        let mut group = ProcessGroup::spawn(&mut command)?;
        let mut url = String::new();
        interrupt::wait_for("the server to start", START_TIMEOUT, || {
            if let Some(status) = group.exit_status()? {
                bail!("`backtrail serve` ended ({status})");
            }
            if let Ok(announced) = serde_json::from_slice::<Announcement>(&fs::read(&stdout)?) {
                url = announced.url;
            }
            Ok(!url.is_empty())
        })?;
        let config = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_recv_response(Some(REQUEST_TIMEOUT))
            .timeout_recv_body(Some(REQUEST_TIMEOUT));
        Ok(Self { agent: config.build().into(), url, authorization, group })
    }

    /// Sends a request with one query parameter. Returns the body, and the time until its last
    /// byte.
    pub fn get(&self, route: &str, name: &str, value: &str) -> Result<(Vec<u8>, Duration)> {
        let request = self.agent.get(format!("{}/api/v1/{route}", self.url)).query(name, value);
        timed(|| request.header("authorization", &self.authorization).call())
    }

    /// Posts `body`. Returns the response's body, and the time until its last byte.
    pub fn post(&self, route: &str, body: &str) -> Result<(Vec<u8>, Duration)> {
        let request = self.agent.post(format!("{}/api/v1/{route}", self.url));
        timed(|| request.header("authorization", &self.authorization).send(body))
    }

    /// Returns the server's peak memory in bytes, or `None` if the server has died.
    pub fn peak_rss(&self) -> Option<u64> {
        host::peak_rss(self.group.pid())
    }
}

fn timed(
    send: impl FnOnce() -> Result<Response<Body>, ureq::Error>,
) -> Result<(Vec<u8>, Duration)> {
    let start = Instant::now();
    let mut response = send().context("no answer")?;
    let body = response.body_mut().with_config().read_to_vec().context("no whole answer")?;
    let elapsed = start.elapsed();
    ensure!(response.status() == 200, "HTTP {}", response.status());
    Ok((body, elapsed))
}
