//! Measures what a small addition to a followed audit log costs a server, on two lengths of history.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;

use super::{LIMIT, logs};
use crate::child::{self, Group};
use crate::store::import::backtrail;
use crate::{host, interrupt, site};

const HISTORY_EVENTS: [u64; 2] = [50_000, 500_000];
/// The simulated log must have the longer history, and all additions.
const LOG_MEGABYTES: u64 = 700;
/// Together the additions are enough for the server to make a checkpoint, whose cost is thus included.
const ADDITIONS: u64 = 40;
const EVENTS_IN_ADDITION: u64 = 250;
const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(Serialize)]
pub struct Addition {
    pub history_events: u64,
    pub events: u64,
    /// The server's CPU time, as the mean of all additions.
    pub cpu_seconds: f64,
}

/// A real agent, the log that it follows, and its server.
struct Site {
    _agent: Group,
    server: Group,
    binary: PathBuf,
    data: PathBuf,
    source: BufReader<File>,
    followed: BufWriter<File>,
    /// The first line of the next event.
    next_line: Vec<u8>,
}

/// The time and serial of a record.
fn stamp(line: &[u8]) -> Option<&[u8]> {
    line.split(|byte| b"()".contains(byte)).nth(1)
}

impl Site {
    fn start(binary: &Path, directory: &Path, log: &Path) -> Result<Self> {
        fs::create_dir(directory)?;
        let (server, link) = site::start_server(binary, directory)?;
        let path = directory.join("audit.log");
        let followed = BufWriter::new(File::create(&path)?);
        let mut agent = Command::new(binary.with_file_name("backtrail-agent"));
        agent
            .args(["--server", &link.url, "--host", "followed"])
            .env("BACKTRAIL_TOKEN", &link.token);
        agent.arg("--ca-file").arg(&link.certificate).arg("--state").arg(directory.join("agent"));
        agent.arg("--audit-log").arg(path).stderr(Stdio::null());
        let mut source = BufReader::new(File::open(log)?);
        let mut next_line = Vec::new();
        source.read_until(b'\n', &mut next_line)?;
        Ok(Self {
            _agent: Group::spawn(&mut agent)?,
            server,
            binary: binary.to_owned(),
            data: directory.join("store"),
            source,
            followed,
            next_line,
        })
    }

    /// Appends whole events, and waits until the graph has them. Returns the server's CPU time for that.
    fn add(&mut self, events: u64) -> Result<f64> {
        let before = host::cpu_seconds(self.server.pid())?;
        let mut last = Vec::new();
        for _ in 0..events {
            last = stamp(&self.next_line).context("the simulated log is too short")?.to_vec();
            while stamp(&self.next_line) == Some(&last) {
                self.followed.write_all(&self.next_line)?;
                self.next_line.clear();
                self.source.read_until(b'\n', &mut self.next_line)?;
            }
        }
        self.followed.flush()?;
        let seconds = str::from_utf8(&last)?.split('.').next().unwrap_or_default().parse()?;
        let wanted = jiff::Timestamp::from_second(seconds)?;
        interrupt::wait_for("the graph to have the addition", LIMIT, || {
            std::thread::sleep(LOOK_EVERY);
            let sessions: Value =
                child::output(&mut backtrail(&self.binary, &self.data, "sessions"))?.parse()?;
            let end = sessions["sessions"][0]["end"].as_str().map(str::parse::<jiff::Timestamp>);
            Ok(end.transpose()?.is_some_and(|end| end >= wanted))
        })?;
        // The server deletes the slices that it has replaced after it has published the new ones.
        std::thread::sleep(LOOK_EVERY);
        Ok(host::cpu_seconds(self.server.pid())? - before)
    }
}

/// The two servers take turns.
pub fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Addition>> {
    let log = scratch.join("history.log");
    logs::simulated(LOG_MEGABYTES, &log, binary)?;
    let mut sites = Vec::new();
    for history_events in HISTORY_EVENTS {
        let mut site = Site::start(binary, &scratch.join(history_events.to_string()), &log)?;
        site.add(history_events)?;
        // The first addition waits until the server has settled after the history.
        site.add(EVENTS_IN_ADDITION)?;
        sites.push((
            site,
            Addition { history_events, events: EVENTS_IN_ADDITION, cpu_seconds: 0.0 },
        ));
    }
    for _ in 0..ADDITIONS {
        for (site, addition) in &mut sites {
            addition.cpu_seconds += site.add(EVENTS_IN_ADDITION)? / ADDITIONS as f64;
            ensure!(site.server.exit_status()?.is_none(), "the server has ended");
        }
    }
    Ok(sites.into_iter().map(|(_, addition)| addition).collect())
}
