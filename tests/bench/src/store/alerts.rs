//! Times alerts about the planted jobs, from their posting to the last byte of their stories.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::race::{Lap, Traces, spread, summarize};
use super::server::Server;
use crate::generate::Job;
use crate::interrupt;

const TIMED: usize = 200;
const WARM_UP: usize = 20;

#[derive(Serialize)]
pub struct Alerts {
    /// Its nodes are those that were traced, folded or not.
    #[serde(flatten)]
    pub times: Traces,
    pub truncated: usize,
}

/// One of four kinds in turn, and the id of its subject.
fn alert(server: &Server, job: &Job, turn: usize) -> Result<(Value, Value)> {
    let trace = server.get("trace/back", ("target", &format!("file:{}", job.product)))?.0;
    let trace: Value = serde_json::from_slice(&trace)?;
    let nodes = || trace["nodes"].as_array().into_iter().flatten();
    let latest = |wanted: &dyn Fn(&Value) -> bool| {
        nodes()
            .filter(|node| wanted(node))
            .max_by_key(|node| node["start"].as_str())
            .context("the job lacks a step")
    };
    let subject = match turn % 4 {
        0 => latest(&|node| node["label"] == "curl")?,
        // A fork has its parent's command line until its exec, and no sensor reports it by that.
        1 => latest(&|node| {
            node["argv"].to_string().contains(&job.revision) && node["exit_code"].is_number()
        })?,
        2 => latest(&|node| node["path"] == *job.product)?,
        _ => latest(&|node| node["protocol"] == "tcp")?,
    };
    let (time, host) = (&subject["start"], &subject["host"]);
    let words = subject["argv"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let command = Vec::from_iter(words).join(" ");
    let falco =
        |fields| json!({"rule": "Run", "time": time, "hostname": host, "output_fields": fields});
    let alert = match turn % 4 {
        0 => falco(json!({"proc.pid": subject["pid"], "proc.cmdline": command})),
        1 => falco(json!({"proc.cmdline": command})),
        2 => {
            json!({"timestamp": time, "agent": {"name": host}, "rule": {"id": 554}, "syscheck": {"path": job.product}})
        }
        _ => json!({"timestamp": time, "event_type": "alert", "alert": {"signature": "Download"},
            "src_ip": subject["local"], "dest_ip": subject["remote"]}),
    };
    Ok((alert, subject["id"].clone()))
}

/// `scout` looks the subjects up. They are then sent to a new server, whose caches know none of them.
pub fn run(scout: Server, binary: &Path, data: &Path, jobs: &[Job]) -> Result<Alerts> {
    let picked = spread(jobs.len(), jobs.len().min(TIMED + WARM_UP)).into_iter().enumerate();
    let alerts =
        picked.map(|(turn, job)| alert(&scout, &jobs[job], turn)).collect::<Result<Vec<_>>>()?;
    drop(scout);
    let (server, mut laps, mut truncated) = (Server::start(binary, data)?, Vec::new(), 0);
    for (alert, subject) in &alerts {
        interrupt::check()?;
        let (body, time) = server.post("alerts", &alert.to_string())?;
        let reply: Value = serde_json::from_slice(&body)?;
        ensure!(
            reply["matches"][0]["id"] == *subject,
            "{alert} is not matched to {subject}: {}",
            reply["matches"]
        );
        let story = &reply["story"];
        let count = |list: &str| story[list].as_array().map_or(0, Vec::len);
        laps.push(Lap {
            time,
            nodes: count("nodes") + story["folded"].as_u64().unwrap_or(0) as usize,
            edges: count("edges"),
        });
        truncated += usize::from(!story["truncated"].is_null());
    }
    Ok(Alerts { times: summarize(&laps[laps.len() * WARM_UP / (TIMED + WARM_UP)..]), truncated })
}
