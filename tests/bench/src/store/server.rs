//! Runs `backtrail serve` on a store, and times requests to it over one connection that is kept
//! alive.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use reqwest::blocking::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::child::{self, ProcessGroup};
use crate::{backtrail, host, interrupt};

const START_TIMEOUT: Duration = Duration::from_secs(120);
/// The longest wait for a response's headers, and again for its body.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Server {
    // Dropped first, since the server waits for its connections when it stops.
    client: Client,
    url: String,
    token: String,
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
        let token = issued["token"].as_str().context("no token")?.to_owned();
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
        // The builder ignores proxies. Responses are timed uncompressed.
        let builder =
            backtrail_protocol::tls::client_builder(&url, None).map_err(anyhow::Error::msg)?;
        let client = builder.no_gzip().timeout(REQUEST_TIMEOUT).build()?;
        Ok(Self { client, url, token, group })
    }

    /// Sends a request with one query parameter. Returns the body, and the time until its last
    /// byte.
    pub fn get(&self, route: &str, name: &str, value: &str) -> Result<(Vec<u8>, Duration)> {
        let url = Url::parse_with_params(&format!("{}/api/v1/{route}", self.url), [(name, value)])?;
        self.send_timed(self.client.get(url))
    }

    /// Posts `body`. Returns the response's body, and the time until its last byte.
    pub fn post(&self, route: &str, body: &str) -> Result<(Vec<u8>, Duration)> {
        let url = format!("{}/api/v1/{route}", self.url);
        self.send_timed(self.client.post(url).body(body.to_owned()))
    }

    /// Returns the server's peak memory in bytes, or `None` if the server has died.
    pub fn peak_rss(&self) -> Option<u64> {
        host::peak_rss(self.group.pid())
    }

    fn send_timed(&self, request: RequestBuilder) -> Result<(Vec<u8>, Duration)> {
        let request = request.bearer_auth(&self.token);
        let start = Instant::now();
        let response = request.send().context("no answer")?;
        let status = response.status();
        let body = response.bytes().context("no whole answer")?;
        let elapsed = start.elapsed();
        ensure!(status == 200, "HTTP {status}");
        Ok((body.into(), elapsed))
    }
}
