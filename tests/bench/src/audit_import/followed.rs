//! Measures what a server spends on a small addition to an audit log that an agent follows, after a
//! short history and after a long one.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;

use super::logs;
use crate::child::{self, ProcessGroup};
use crate::{backtrail, deployment, host, interrupt};

/// The two lengths of history, in events.
const HISTORY_EVENTS: [u64; 2] = [50_000, 500_000];
/// The size of the simulated log, which must hold the longer history and all additions.
const LOG_MEGABYTES: u64 = 700;
/// The number of timed additions. Together they are enough for the server to make a checkpoint,
/// whose cost is thus included.
const ADDITIONS: u64 = 40;
const EVENTS_IN_ADDITION: u64 = 250;
const INGEST_TIMEOUT: Duration = Duration::from_secs(3600);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The cost of adding `events` events to a log that has `history_events` already.
#[derive(Serialize)]
pub struct Addition {
    pub history_events: u64,
    pub events: u64,
    /// The server's CPU time, as the mean of all additions.
    pub cpu_seconds: f64,
}

/// A real agent, the log that it follows, and its server.
struct FollowedLog {
    _agent: ProcessGroup,
    server: ProcessGroup,
    binary: PathBuf,
    data_dir: PathBuf,
    /// The simulated log, from which events are copied.
    source: BufReader<File>,
    /// The file that the agent follows.
    output: BufWriter<File>,
    /// The first line of the next event.
    next_line: Vec<u8>,
}

/// Returns the time and serial of a record, which all records of one event share.
fn stamp(line: &[u8]) -> Option<&[u8]> {
    line.split(|byte| b"()".contains(byte)).nth(1)
}

impl FollowedLog {
    fn start(binary: &Path, dir: &Path, log: &Path) -> Result<Self> {
        fs::create_dir(dir)?;
        let (server, access) = deployment::start_server(binary, dir)?;
        let path = dir.join("audit.log");
        let output = BufWriter::new(File::create(&path)?);
        let mut agent = Command::new(binary.with_file_name("backtrail-agent"));
        agent
            .args(["--server", &access.url, "--host", "followed"])
            .env("BACKTRAIL_TOKEN", &access.token);
        agent.arg("--ca-file").arg(&access.certificate).arg("--state").arg(dir.join("agent"));
        agent.arg("--audit-log").arg(path).stderr(Stdio::null());
        let mut source = BufReader::new(File::open(log)?);
        let mut next_line = Vec::new();
        source.read_until(b'\n', &mut next_line)?;
        Ok(Self {
            _agent: ProcessGroup::spawn(&mut agent)?,
            server,
            binary: binary.to_owned(),
            data_dir: dir.join("store"),
            source,
            output,
            next_line,
        })
    }

    /// Appends whole events, and waits until the graph has them. Returns the CPU seconds that the
    /// server used meanwhile.
    fn append(&mut self, events: u64) -> Result<f64> {
        let before = host::cpu_seconds(self.server.pid())?;
        let mut last_stamp = Vec::new();
        for _ in 0..events {
            last_stamp = stamp(&self.next_line).context("the simulated log is too short")?.to_vec();
            while stamp(&self.next_line) == Some(&last_stamp) {
                self.output.write_all(&self.next_line)?;
                self.next_line.clear();
                self.source.read_until(b'\n', &mut self.next_line)?;
            }
        }
        self.output.flush()?;
        let seconds = str::from_utf8(&last_stamp)?.split('.').next().unwrap_or_default().parse()?;
        let last_event_time = jiff::Timestamp::from_second(seconds)?;
        interrupt::wait_for("the graph to have the addition", INGEST_TIMEOUT, || {
            std::thread::sleep(POLL_INTERVAL);
            let sessions: Value =
                child::output(&mut backtrail::command(&self.binary, &self.data_dir, "sessions"))?
                    .parse()?;
            let end = sessions["sessions"][0]["end"].as_str().map(str::parse::<jiff::Timestamp>);
            Ok(end.transpose()?.is_some_and(|end| end >= last_event_time))
        })?;
        // The server deletes the slices that it has replaced after it has published the new ones.
        std::thread::sleep(POLL_INTERVAL);
        Ok(host::cpu_seconds(self.server.pid())? - before)
    }
}

/// Measures both lengths of history. Their two servers take turns, so that noise falls on both
/// alike.
pub fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Addition>> {
    let log = scratch.join("history.log");
    logs::write_simulated(LOG_MEGABYTES, &log, binary)?;
    let mut followed_logs = Vec::new();
    for history_events in HISTORY_EVENTS {
        let mut followed_log =
            FollowedLog::start(binary, &scratch.join(history_events.to_string()), &log)?;
        followed_log.append(history_events)?;
        // The first addition waits until the server has settled after the history.
        followed_log.append(EVENTS_IN_ADDITION)?;
        followed_logs.push((
            followed_log,
            Addition { history_events, events: EVENTS_IN_ADDITION, cpu_seconds: 0.0 },
        ));
    }
    for _ in 0..ADDITIONS {
        for (followed_log, addition) in &mut followed_logs {
            addition.cpu_seconds += followed_log.append(EVENTS_IN_ADDITION)? / ADDITIONS as f64;
            ensure!(followed_log.server.exit_status()?.is_none(), "the server has ended");
        }
    }
    Ok(followed_logs.into_iter().map(|(_, addition)| addition).collect())
}
