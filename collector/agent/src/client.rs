//! The agent's HTTP client, which fails over between the servers of a cluster.

use std::cell::Cell;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use backtrail_protocol::tls;
use reqwest::StatusCode;
use reqwest::blocking;
use reqwest::header::RETRY_AFTER;
use serde::de::DeserializeOwned;
use tracing::debug;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// This is long enough to upload the largest chunk over a link of 200 kbit/s.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(50);
const MAX_REPLY_BYTES: u64 = 64 << 10;

/// The servers' addresses and the TLS settings, from which an unprivileged thread builds a client.
pub struct ClientConfig {
    builder: blocking::ClientBuilder,
    urls: Vec<String>,
}

pub struct Client {
    http: blocking::Client,
    urls: Vec<String>,
    /// The index of the server in use. The client stays with a server for as long as it answers.
    current_url: Cell<usize>,
}

/// A failed attempt to talk to the server.
pub struct RequestError {
    /// The status of the reply, or `None` if no Backtrail server answered.
    pub status: Option<StatusCode>,
    pub message: String,
    /// The delay that the reply's `Retry-After` header asks for.
    pub retry_after: Option<Duration>,
}

impl RequestError {
    pub fn without_reply(message: String) -> Self {
        Self { status: None, message, retry_after: None }
    }

    fn from_transport(url: &str, error: anyhow::Error) -> Self {
        let mut message = format!("no answer from {url}: {}", error.root_cause());
        if let Some(remedy) = tls::certificate_remedy(error.as_ref()) {
            message = format!("{message}; {remedy}");
        }
        Self::without_reply(message)
    }

    /// Returns whether the server refused the request, so that repeating it is of no use.
    pub fn is_refusal(&self) -> bool {
        self.status.is_some_and(|status| status.is_client_error()) && self.retry_after.is_none()
    }

    /// Returns whether the server is down or broken, so that another server may do better.
    fn is_server_failure(&self) -> bool {
        self.status.is_none_or(|status| status.is_server_error())
    }
}

impl ClientConfig {
    /// Reads the `ca_file`, if there is one. `urls` must not be empty.
    pub fn new(urls: Vec<String>, ca_file: Option<&Path>) -> anyhow::Result<Self> {
        // One client serves all addresses, so it needs certificates if any of them has TLS.
        let url = urls.iter().find(|url| url.starts_with("https:")).unwrap_or(&urls[0]);
        let builder = tls::client_builder(url, ca_file).map_err(|error| anyhow!(error))?;
        Ok(Self { builder, urls })
    }

    /// Builds the client. This starts a thread, which inherits the caller's capabilities.
    pub fn build(self, timeout: Duration) -> reqwest::Result<Client> {
        let http =
            self.builder.connect_timeout(CONNECT_TIMEOUT).timeout(timeout).no_gzip().build()?;
        Ok(Client { http, urls: self.urls, current_url: Cell::new(0) })
    }
}

impl Client {
    /// Posts `body` and parses the JSON reply. If a server fails, each of the others is tried once.
    pub fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        token: &str,
        body: Vec<u8>,
    ) -> Result<T, RequestError> {
        let mut untried = self.urls.len();
        loop {
            let url = &self.urls[self.current_url.get()];
            let error = match self.post_to(url, route, token, body.clone()) {
                Err(error) if error.is_server_failure() => error,
                result => return result,
            };
            self.current_url.set((self.current_url.get() + 1) % self.urls.len());
            untried -= 1;
            if untried == 0 {
                return Err(error);
            }
            debug!("{}; trying the next server", error.message);
        }
    }

    fn post_to<T: DeserializeOwned>(
        &self,
        url: &str,
        route: &str,
        token: &str,
        body: Vec<u8>,
    ) -> Result<T, RequestError> {
        let request = self.http.post(format!("{url}{route}")).bearer_auth(token).body(body);
        let response =
            request.send().map_err(|error| RequestError::from_transport(url, error.into()))?;
        let status = response.status();
        let retry_after = response
            .headers()
            .get(RETRY_AFTER)
            .and_then(|seconds| seconds.to_str().ok()?.parse().ok())
            .map(Duration::from_secs);
        let mut reply = Vec::new();
        response
            .take(MAX_REPLY_BYTES)
            .read_to_end(&mut reply)
            .map_err(|error| RequestError::from_transport(url, error.into()))?;

        if status.is_success()
            && let Ok(parsed) = serde_json::from_slice(&reply)
        {
            return Ok(parsed);
        }
        // A Backtrail server describes each error in a problem document. A proxy does not.
        let problem = serde_json::from_slice::<serde_json::Value>(&reply).unwrap_or_default();
        Err(match problem["detail"].as_str() {
            Some(detail) => RequestError {
                status: Some(status),
                message: format!("the server says: {detail}"),
                retry_after,
            },
            None => RequestError {
                status: None,
                message: format!("{url} answers {status}, and not as a Backtrail server does"),
                retry_after,
            },
        })
    }
}
