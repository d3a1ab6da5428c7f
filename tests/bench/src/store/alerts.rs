//! Times alerts about the generated build jobs, from their posting to the last byte of their
//! stories.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::server::Server;
use super::traces::{TimedTrace, TraceStats, spread, summarize};
use crate::generate::Job;
use crate::interrupt;

const TIMED_ALERTS: usize = 200;
const WARM_UP_ALERTS: usize = 20;

#[derive(Serialize)]
pub struct Alerts {
    /// The times of the alerts. The node counts are of all nodes that were traced, folded or not.
    #[serde(flatten)]
    pub times: TraceStats,
    /// The number of stories that a limit cut short.
    pub truncated: usize,
}

/// Returns an alert about the job, and the id of the node that it must be matched to. By `turn`,
/// the alert names a pid (Falco), only a command line (Falco), a file (Wazuh) or a connection
/// (Suricata).
fn make_alert(server: &Server, job: &Job, turn: usize) -> Result<(Value, Value)> {
    let (trace, _) = server.get("trace/back", "target", &format!("file:{}", job.product))?;
    let trace: Value = serde_json::from_slice(&trace)?;
    let nodes = || trace["nodes"].as_array().into_iter().flatten();
    let latest = |is_wanted: &dyn Fn(&Value) -> bool| {
        nodes()
            .filter(|node| is_wanted(node))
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
    let time = &subject["start"];
    let host = &subject["host"];
    let args = subject["argv"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let command = args.collect::<Vec<_>>().join(" ");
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

/// Looks up the alerts' subjects on `lookup_server`, and then posts the alerts to a new server,
/// whose caches hold none of those subjects.
pub fn run(lookup_server: Server, binary: &Path, data_dir: &Path, jobs: &[Job]) -> Result<Alerts> {
    let picked =
        spread(jobs.len(), jobs.len().min(TIMED_ALERTS + WARM_UP_ALERTS)).into_iter().enumerate();
    let alerts = picked
        .map(|(turn, job)| make_alert(&lookup_server, &jobs[job], turn))
        .collect::<Result<Vec<_>>>()?;
    drop(lookup_server);
    let server = Server::start(binary, data_dir)?;
    let mut timings = Vec::new();
    let mut truncated = 0;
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
        timings.push(TimedTrace {
            time,
            nodes: count("nodes") + story["folded"].as_u64().unwrap_or(0) as usize,
            edges: count("edges"),
        });
        truncated += usize::from(!story["truncated"].is_null());
    }
    Ok(Alerts {
        times: summarize(
            &timings[timings.len() * WARM_UP_ALERTS / (TIMED_ALERTS + WARM_UP_ALERTS)..],
        ),
        truncated,
    })
}
