//! A real agent and server under mixed load, while questions, alerts and retention run.

mod gauges;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use reqwest::blocking::{Client, RequestBuilder};
use serde::Serialize;
use serde_json::{Value, json};

use crate::child::Group;
use crate::guards::named;
use crate::host::{Host, cpu_seconds};
use crate::interrupt;
use crate::sample::quartiles;
use crate::site::{self, Agent, Link};
use crate::store::import::settings_of;

pub const PARTS: usize = 6;
pub const IDLE: Duration = Duration::from_secs(20);
/// After the work, until the kernel holds no file and the last checkpoint is written.
const SETTLE: Duration = Duration::from_secs(8);
const FOUND_WITHIN: Duration = Duration::from_secs(60);
const SETTINGS: &str = "max_age = '2m'\nkeep_originals = '2m'\n";
/// A new connection for each request, some 200 times a second.
const SLOW_CLIENTS: &str = "wrk.headers.Connection = 'close'\nfunction delay() return 10 end\n";

const GAUGES: [&str; 8] = [
    "agent: memory, MiB",
    "  descriptors",
    "  BPF maps, MiB",
    "  entries in hash maps",
    "server: memory, MiB",
    "  descriptors",
    "  edges stored, thousands",
    "  graph on disk, MiB",
];

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    minutes: u64,

    /// The binary to measure; the agent's is beside it
    #[arg(long, value_name = "PATH", default_value = "backtrail")]
    backtrail: PathBuf,
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub minutes: u64,
    /// Each with its median in each part of the run.
    pub gauges: Vec<(&'static str, Vec<f64>)>,
    /// Each was traced to its source, searched for, and had an alert matched.
    pub tokens: usize,
    pub lost: u64,
    /// Of one core.
    pub agent_cpu_percent: f64,
    pub server_cpu_percent: f64,
    /// While nothing is in scope: of the thread that records, and of those that call the server.
    pub idle_wake_ups: [u64; 2],
}

struct Analyst(Client, Link);

impl Analyst {
    /// `Null` if nothing matches.
    fn send(&self, request: RequestBuilder) -> Result<Value> {
        let response = request.bearer_auth(&self.1.token).send()?;
        let (status, body) = (response.status(), response.text()?);
        ensure!(status.is_success() || status == 404, "{status}: {body}");
        Ok(if status == 404 { Value::Null } else { body.parse()? })
    }

    fn get(&self, route: &str) -> Result<Value> {
        self.send(self.0.get(format!("{}/api/v1/{route}", self.1.url)))
    }

    /// `folder` is that of one round.
    fn follow_token(&self, folder: &Path) -> Result<()> {
        let [source, result] = ["source", "result"].map(|it| folder.join(it).display().to_string());
        let has = |route: String, path: &str| {
            thread::sleep(Duration::from_millis(200));
            let answer = self.get(&route)?;
            Ok(answer["nodes"].as_array().into_iter().flatten().any(|it| it["path"] == path))
        };
        interrupt::wait_for(&format!("{result} to be traced"), FOUND_WITHIN, || {
            has(format!("trace/back?target={result}"), &source)
        })?;
        ensure!(has(format!("trace/forward?target={source}"), &result)?, "{result} is missed");
        ensure!(has(format!("search?query=file:{}/*", folder.display()), &result)?, "not found");
        let alert = json!({"title": "A result", "host": "real", "path": result}).to_string();
        let reply = self.send(self.0.post(format!("{}/api/v1/alerts", self.1.url)).body(alert))?;
        ensure!(reply["story"].is_object(), "an alert has no story: {reply}");
        Ok(())
    }

    fn read_gauges(&self, agent: Pid, server: Pid) -> Result<[f64; GAUGES.len()]> {
        let ([map_mib, entries], status) = (gauges::maps(agent)?, self.get("status")?);
        let count = |name: &str| status[name].as_f64().context("the status lacks a field");
        Ok([
            gauges::memory_mib(agent)?,
            gauges::descriptors(agent)?,
            map_mib,
            entries,
            gauges::memory_mib(server)?,
            gauges::descriptors(server)?,
            count("edges")? / 1000.0,
            count("bytes")? / f64::from(1 << 20),
        ])
    }
}

fn prepare(work: &Path) -> Result<()> {
    for (folder, workload) in [("web", "nginx"), ("project", "build")] {
        fs::create_dir_all(work.join(folder))?;
        (named(workload).prepare)(&work.join(folder))?;
    }
    let config = work.join("web/nginx.conf");
    fs::write(&config, format!("user root;\n{}", fs::read_to_string(&config)?))?;
    fs::write(work.join("slow.lua"), SLOW_CLIENTS)?;
    Ok(fs::write(work.join("done"), "")?)
}

pub fn run(options: &Options) -> Result<Report> {
    let folder = tempfile::tempdir()?;
    let work = folder.path().join("work");
    prepare(&work)?;
    fs::write(settings_of(&folder.path().join("store")), SETTINGS)?;
    let (server, link) = site::start_server(&options.backtrail, folder.path())?;
    let agent = Agent::start(&options.backtrail, &link, folder.path())?;
    let client = backtrail_protocol::tls::client_builder(&link.url, Some(&link.certificate));
    let analyst = Analyst(client.map_err(anyhow::Error::msg)?.build()?, link);
    let pids = [agent.process.pid(), server.pid()];
    let mut load = Group::spawn(agent.shell(include_str!("load.sh")).current_dir(&work))?;
    eprintln!("soaking the agent and the server, with pids {} and {}", pids[0], pids[1]);

    let (start, length) = (Instant::now(), Duration::from_secs(60 * options.minutes));
    let (mut readings, mut last) = (Vec::new(), String::new());
    while start.elapsed() < length {
        interrupt::wait_for("a round of work", FOUND_WITHIN, || {
            ensure!(load.exit_status()?.is_none(), "the work has failed");
            let done = fs::read_to_string(work.join("done"))?;
            let round = done.lines().last().unwrap_or_default();
            Ok(std::mem::replace(&mut last, round.to_owned()) != round)
        })?;
        analyst.follow_token(&work.join(&last))?;
        let part = (start.elapsed().div_duration_f64(length) * PARTS as f64) as usize;
        readings.push((part.min(PARTS - 1), analyst.read_gauges(pids[0], pids[1])?));
    }
    let percent = |pid| anyhow::Ok(100.0 * cpu_seconds(pid)? / start.elapsed().as_secs_f64());
    let (agent_cpu_percent, server_cpu_percent) = (percent(pids[0])?, percent(pids[1])?);

    fs::write(work.join("stop"), "")?;
    interrupt::wait_for("the work to end", FOUND_WITHIN, || Ok(load.exit_status()?.is_some()))?;
    thread::sleep(SETTLE);
    let before = gauges::sleeps(pids[0])?;
    thread::sleep(IDLE);
    let after = gauges::sleeps(pids[0])?;

    let medians = |gauge: usize| {
        let parts = readings.chunk_by(|a, b| a.0 == b.0);
        parts.map(|part| quartiles(part.iter().map(|it| it.1[gauge]))[1]).collect()
    };
    Ok(Report {
        host: Host::detect()?,
        minutes: options.minutes,
        gauges: (0..GAUGES.len()).map(|gauge| (GAUGES[gauge], medians(gauge))).collect(),
        tokens: readings.len(),
        lost: analyst.get("agents")?["agents"][0]["lost"].as_u64().context("no agent is listed")?,
        agent_cpu_percent,
        server_cpu_percent,
        idle_wake_ups: [0, 1].map(|kind| after[kind].saturating_sub(before[kind])),
    })
}
