//! One request to the server, and what can go wrong with it.

use std::cell::Cell;
use std::io::Read;
use std::time::Duration;

use anyhow::Error;
use reqwest::StatusCode;
use reqwest::blocking;
use reqwest::header::RETRY_AFTER;
use serde::de::DeserializeOwned;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A whole piece gets through in this on a link of 200 kbit/s.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(50);
const MAX_REPLY_BYTES: u64 = 64 << 10;

pub struct Client {
    http: blocking::Client,
    urls: Vec<String>,
    /// It stays with one for as long as that answers.
    current: Cell<usize>,
}

pub struct Setback {
    /// `None` if there was no answer.
    pub status: Option<StatusCode>,
    pub why: String,
    pub retry_after: Option<Duration>,
}

impl Setback {
    pub fn new(why: String) -> Self {
        Self { status: None, why, retry_after: None }
    }
}

impl Client {
    /// It starts a thread, which has the caller's privileges.
    pub fn new(
        builder: blocking::ClientBuilder,
        urls: Vec<String>,
        patience: Duration,
    ) -> reqwest::Result<Self> {
        let http = builder.connect_timeout(CONNECT_TIMEOUT).timeout(patience).no_gzip().build()?;
        Ok(Self { http, urls, current: Cell::new(0) })
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        token: &str,
        body: Vec<u8>,
    ) -> Result<T, Setback> {
        let mut tries = 1..self.urls.len();
        loop {
            let done = self.post_to(&self.urls[self.current.get()], route, token, body.clone());
            if !done
                .as_ref()
                .is_err_and(|it| it.status.is_none_or(|status| status.is_server_error()))
            {
                return done;
            }
            self.current.set((self.current.get() + 1) % self.urls.len());
            if tries.next().is_none() {
                return done;
            }
        }
    }

    fn post_to<T: DeserializeOwned>(
        &self,
        url: &str,
        route: &str,
        token: &str,
        body: Vec<u8>,
    ) -> Result<T, Setback> {
        let unheard = |error: Error| {
            let cause = error.root_cause().to_string();
            let remedy = backtrail_protocol::tls::certificate_remedy(&cause)
                .map(|it| format!("; {it}"))
                .unwrap_or_default();
            Setback::new(format!("no answer from {url}: {cause}{remedy}"))
        };
        let sent = self.http.post(format!("{url}{route}")).bearer_auth(token).body(body).send();
        let (response, mut reply) = (sent.map_err(|error| unheard(error.into()))?, Vec::new());
        let (status, wait) = (response.status(), response.headers().get(RETRY_AFTER));
        let retry_after =
            wait.and_then(|text| text.to_str().ok()?.parse().ok()).map(Duration::from_secs);
        response
            .take(MAX_REPLY_BYTES)
            .read_to_end(&mut reply)
            .map_err(|error| unheard(error.into()))?;
        serde_json::from_slice(&reply).ok().filter(|_| status.is_success()).ok_or_else(|| {
            let problem = serde_json::from_slice::<serde_json::Value>(&reply).unwrap_or_default();
            match problem["detail"].as_str() {
                Some(why) => Setback {
                    status: Some(status),
                    why: format!("the server says: {why}"),
                    retry_after,
                },
                None => Setback {
                    retry_after,
                    ..Setback::new(format!(
                        "{url} answers {status}, and not as a Backtrail server does"
                    ))
                },
            }
        })
    }
}
