//! The simulated agents, each with its own TLS connection, and the searches that time them.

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

use super::Options;
use super::tape::Tape;
use crate::interrupt;
use crate::site::Link;

/// The agents start within this.
const SPREAD: Duration = Duration::from_secs(10);
const PROBES_PER_SECOND: u64 = 10;
/// No record can be asked about sooner, since the server waits so long for earlier ones.
const FIRST_LOOK: Duration = Duration::from_millis(1100);
const LOOK_EVERY: Duration = Duration::from_millis(50);
const GIVE_UP: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Outcome {
    pub records: u64,
    pub uploads: u64,
    pub deferred: u64,
    /// When each process that was looked for was forked, and how long it took to be found.
    pub delays: Vec<(Instant, f64)>,
}

struct Agent {
    http: Client,
    link: Arc<Link>,
    secret: String,
    tape: Arc<Tape>,
}

impl Link {
    fn client(&self) -> Result<Client> {
        let trust = backtrail_protocol::tls::pinned_config(&self.certificate)
            .map_err(|error| anyhow!(error))?;
        Ok(Client::builder().no_proxy().no_gzip().tls_backend_preconfigured(trust).build()?)
    }
}

impl Agent {
    async fn enrol(link: Arc<Link>, number: usize, tape: Arc<Tape>) -> Result<Self> {
        let agent = Self { http: link.client()?, secret: format!("bt_{number:064x}"), link, tape };
        let (word, boot) = ("1".to_owned(), agent.tape.header.boot.clone());
        let hello = Hello {
            version: word.clone(),
            boot,
            instance: word.clone(),
            run: word,
            ..Hello::default()
        };
        let enrolment = serde_json::to_vec(&Enrolment {
            host: format!("host{number}"),
            secret: agent.secret.clone(),
        })?;
        for (route, token, body) in [
            (messages::ENROL_ROUTE, &agent.link.token, enrolment),
            (messages::HELLO_ROUTE, &agent.secret, serde_json::to_vec(&hello)?),
        ] {
            let request = agent.http.post(format!("{}{route}", agent.link.url)).bearer_auth(token);
            request.body(body).send().await?.error_for_status()?.bytes().await?;
        }
        Ok(agent)
    }

    async fn send(self, start: Instant) -> Result<Outcome> {
        let (Tape { header, bytes, uploads, .. }, mut outcome, mut offset) =
            (&*self.tape, Outcome::default(), 0);
        while let Some(&(time, ..)) =
            uploads.get(uploads.partition_point(|upload| upload.1 <= offset))
        {
            sleep_until(start + time).await;
            let (_, due, records) =
                uploads[uploads.partition_point(|upload| start + upload.0 <= Instant::now()) - 1];
            let (end, boot_ns) = (
                due.min(offset + MAX_UPLOAD_BYTES),
                header.boot_ns + start.elapsed().as_nanos() as u64,
            );
            let (run, log, unsent) = ("1".to_owned(), Some("log".to_owned()), (due - end) as u64);
            let piece = UploadParams {
                run,
                log,
                offset: offset as u64,
                boot_ns,
                unsent,
                ..UploadParams::default()
            };
            let url = format!(
                "{}{}?{}",
                self.link.url,
                messages::UPLOAD_ROUTE,
                serde_html_form::to_string(piece)?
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
            let stored: UploadAck =
                serde_json::from_slice(&response.error_for_status()?.bytes().await?)?;
            offset = stored.received.context("the server has closed a log")? as usize;
            (outcome.uploads, outcome.records) = (outcome.uploads + 1, records);
        }
        Ok(outcome)
    }
}

async fn probe(
    http: Client,
    link: Arc<Link>,
    (number, pid): (usize, u32),
    forked: Instant,
) -> Result<Outcome> {
    let url = format!("{}/api/v1/search?query=proc:{pid}&host=host{number}", link.url);
    sleep_until(forked + FIRST_LOOK).await;
    loop {
        let response = http.get(&url).bearer_auth(&link.token).send().await?;
        let found: Value = serde_json::from_slice(&response.bytes().await?)?;
        if found["nodes"][0]["pid"] == pid {
            return Ok(Outcome {
                delays: vec![(forked, forked.elapsed().as_secs_f64())],
                ..Outcome::default()
            });
        }
        ensure!(forked.elapsed() < GIVE_UP, "pid {pid} of host{number} was never found: {found}");
        sleep(LOOK_EVERY.max(forked.elapsed() / 40)).await;
    }
}

pub async fn run(link: Link, tapes: &[Arc<Tape>], options: &Options) -> Result<Outcome> {
    let (link, count, mut random) =
        (Arc::new(link), usize::from(options.agents), fastrand::Rng::with_seed(0));
    let mut agents = Vec::new();
    for number in 0..count {
        agents.push(Agent::enrol(link.clone(), number, tapes[number % tapes.len()].clone()).await?);
    }
    let (now, http, mut tasks, mut forks) =
        (Instant::now(), link.client()?, JoinSet::new(), Vec::new());
    // The last ones would wait for a checkpoint that is never sent.
    let last = Duration::from_secs(options.seconds - 5);
    for (number, agent) in agents.into_iter().enumerate() {
        let start = now + SPREAD.mul_f64(number as f64 / count as f64);
        let own = agent.tape.forks.iter().filter(|(time, _)| *time < last);
        forks.extend(own.map(|&(time, pid)| ((number, pid), start + time)));
        tasks.spawn(agent.send(start));
    }
    for (which, time) in
        random.choose_multiple(forks, (options.seconds * PROBES_PER_SECOND) as usize)
    {
        tasks.spawn(probe(http.clone(), link.clone(), which, time));
    }
    let mut all = Outcome::default();
    while !tasks.is_empty() {
        interrupt::check()?;
        if let Ok(Some(done)) =
            tokio::time::timeout(Duration::from_millis(200), tasks.join_next()).await
        {
            let Outcome { records, uploads, deferred, delays } = done??;
            (all.records, all.uploads, all.deferred) =
                (all.records + records, all.uploads + uploads, all.deferred + deferred);
            all.delays.extend(delays);
        }
    }
    Ok(all)
}
