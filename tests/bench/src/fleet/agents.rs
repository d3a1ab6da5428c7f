//! Runs the simulated agents, each with its own TLS connection, and the searches that measure how
//! soon their processes can be found.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use backtrail_protocol::messages::{
    self, Enrolment, Hello, MAX_UPLOAD_BYTES, UploadAck, UploadParams,
};
use reqwest::{Client, StatusCode};
use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::options::Options;
use super::paced_log::PacedLog;
use crate::deployment::ServerAccess;
use crate::interrupt;

/// The agents start at even intervals within this time.
const START_SPREAD: Duration = Duration::from_secs(10);
const SEARCHES_PER_SECOND: u64 = 10;
/// The time from a fork to the first search for the child. No record can be queried sooner, since
/// the server waits this long for earlier ones.
const FIRST_SEARCH_DELAY: Duration = Duration::from_millis(1100);
const MIN_SEARCH_INTERVAL: Duration = Duration::from_millis(50);
const SEARCH_TIMEOUT: Duration = Duration::from_secs(120);

/// The counts of one task, or the totals of all tasks.
#[derive(Default)]
pub struct Outcome {
    pub records: u64,
    pub uploads: u64,
    /// The number of uploads that the server answered with 429.
    pub deferred: u64,
    pub delays: Vec<SearchDelay>,
}

/// The time from a fork until a search found the child.
pub struct SearchDelay {
    pub forked_at: Instant,
    pub seconds: f64,
}

/// A process to search for.
struct SearchTarget {
    host_number: usize,
    pid: u32,
    forked_at: Instant,
}

struct Agent {
    http: Client,
    access: Arc<ServerAccess>,
    secret: String,
    log: Arc<PacedLog>,
}

impl ServerAccess {
    fn client(&self) -> Result<Client> {
        let tls_config = backtrail_protocol::tls::pinned_config(&self.certificate)
            .map_err(|error| anyhow!(error))?;
        Ok(Client::builder().no_proxy().no_gzip().tls_backend_preconfigured(tls_config).build()?)
    }
}

impl Agent {
    async fn enrol(access: Arc<ServerAccess>, number: usize, log: Arc<PacedLog>) -> Result<Self> {
        let agent =
            Self { http: access.client()?, secret: format!("bt_{number:064x}"), access, log };
        let hello = Hello {
            version: "1".to_owned(),
            boot: agent.log.header.boot.clone(),
            instance: "1".to_owned(),
            run: "1".to_owned(),
            ..Hello::default()
        };
        let enrolment = serde_json::to_vec(&Enrolment {
            host: format!("host{number}"),
            secret: agent.secret.clone(),
        })?;
        for (route, token, body) in [
            (messages::ENROL_ROUTE, &agent.access.token, enrolment),
            (messages::HELLO_ROUTE, &agent.secret, serde_json::to_vec(&hello)?),
        ] {
            let request =
                agent.http.post(format!("{}{route}", agent.access.url)).bearer_auth(token);
            request.body(body).send().await?.error_for_status()?.bytes().await?;
        }
        Ok(agent)
    }

    /// Uploads the log at its own pace, as if it had begun at `start`.
    async fn upload_log(self, start: Instant) -> Result<Outcome> {
        let PacedLog { header, bytes, uploads, .. } = &*self.log;
        let mut outcome = Outcome::default();
        let mut offset = 0;
        while let Some(next) = uploads.get(uploads.partition_point(|upload| upload.end <= offset)) {
            sleep_until(start + next.time).await;
            // An agent that has fallen behind sends all that is due, up to the size limit.
            let due_count = uploads.partition_point(|upload| start + upload.time <= Instant::now());
            let due = &uploads[due_count - 1];
            let end = due.end.min(offset + MAX_UPLOAD_BYTES);
            let params = UploadParams {
                run: "1".to_owned(),
                log: Some("log".to_owned()),
                offset: offset as u64,
                boot_ns: header.boot_ns + start.elapsed().as_nanos() as u64,
                unsent: (due.end - end) as u64,
                ..UploadParams::default()
            };
            let url = format!(
                "{}{}?{}",
                self.access.url,
                messages::UPLOAD_ROUTE,
                serde_html_form::to_string(params)?
            );
            let response = self
                .http
                .post(url)
                .bearer_auth(&self.secret)
                .body(bytes[offset..end].to_vec())
                .send()
                .await?;
            if response.status() == StatusCode::TOO_MANY_REQUESTS {
                outcome.deferred += 1;
                sleep(Duration::from_secs(1)).await;
                continue;
            }
            let ack: UploadAck =
                serde_json::from_slice(&response.error_for_status()?.bytes().await?)?;
            offset = ack.received.context("the server has closed a log")? as usize;
            outcome.uploads += 1;
            outcome.records = due.records;
        }
        Ok(outcome)
    }
}

async fn search_until_found(
    http: Client,
    access: Arc<ServerAccess>,
    target: SearchTarget,
) -> Result<Outcome> {
    let SearchTarget { host_number, pid, forked_at } = target;
    let url = format!("{}/api/v1/search?query=proc:{pid}&host=host{host_number}", access.url);
    sleep_until(forked_at + FIRST_SEARCH_DELAY).await;
    loop {
        let response = http.get(&url).bearer_auth(&access.token).send().await?;
        let found: Value = serde_json::from_slice(&response.bytes().await?)?;
        if found["nodes"][0]["pid"] == pid {
            return Ok(Outcome {
                delays: vec![SearchDelay { forked_at, seconds: forked_at.elapsed().as_secs_f64() }],
                ..Outcome::default()
            });
        }
        ensure!(
            forked_at.elapsed() < SEARCH_TIMEOUT,
            "pid {pid} of host{host_number} was never found: {found}"
        );
        sleep(MIN_SEARCH_INTERVAL.max(forked_at.elapsed() / 40)).await;
    }
}

/// Enrols the agents, and runs them and the searches to their end.
pub async fn run(
    access: ServerAccess,
    logs: &[Arc<PacedLog>],
    options: &Options,
) -> Result<Outcome> {
    let access = Arc::new(access);
    let count = usize::from(options.agents);
    let mut agents = Vec::new();
    for number in 0..count {
        agents.push(Agent::enrol(access.clone(), number, logs[number % logs.len()].clone()).await?);
    }
    let now = Instant::now();
    let http = access.client()?;
    let mut tasks = JoinSet::new();
    let mut targets = Vec::new();
    // A search for a later fork would wait for a checkpoint that is never sent.
    let cutoff = Duration::from_secs(options.seconds - 5);
    for (number, agent) in agents.into_iter().enumerate() {
        let start = now + START_SPREAD.mul_f64(number as f64 / count as f64);
        for fork in agent.log.forks.iter().filter(|fork| fork.time < cutoff) {
            targets.push(SearchTarget {
                host_number: number,
                pid: fork.pid,
                forked_at: start + fork.time,
            });
        }
        tasks.spawn(agent.upload_log(start));
    }
    let search_count = (options.seconds * SEARCHES_PER_SECOND) as usize;
    for target in fastrand::Rng::with_seed(0).choose_multiple(targets, search_count) {
        tasks.spawn(search_until_found(http.clone(), access.clone(), target));
    }
    let mut total = Outcome::default();
    while !tasks.is_empty() {
        interrupt::check()?;
        if let Ok(Some(finished)) =
            tokio::time::timeout(Duration::from_millis(200), tasks.join_next()).await
        {
            let Outcome { records, uploads, deferred, delays } = finished??;
            total.records += records;
            total.uploads += uploads;
            total.deferred += deferred;
            total.delays.extend(delays);
        }
    }
    Ok(total)
}
