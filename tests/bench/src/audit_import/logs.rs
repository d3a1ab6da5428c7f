//! Writes audit logs of any size, for the import benchmark. Each function returns the path of a
//! file that can be traced in its log.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;

use crate::generate::graph::Discard;
use crate::generate::{self, Recipe};
use crate::{child, interrupt};

macro_rules! recordings {
    ($($name:literal),*) => { [$(include_bytes!(concat!("../../../recordings/", $name, ".log.gz"))),*] };
}

const RECORDINGS: [&[u8]; 5] = recordings!(
    "download_and_upload",
    "random_flows_1",
    "renames_and_links",
    "shell_pipeline",
    "unix_socket"
);
const RECORDED_TARGET: &str = "/srv/case/download_and_upload/received";
const DUMP_TIMEOUT: Duration = Duration::from_secs(3600);
/// The time of a recorded log's first event, in Unix milliseconds.
const START_MS: u64 = 1_767_225_600_000;
const EVENTS_PER_MS: u64 = 4;
/// About how many edges of the simulated host make a megabyte of audit records.
const EDGES_PER_MEGABYTE: u64 = 1140;

/// Writes what auditd logged of some real programs, again and again with new times and serials.
pub fn write_recorded(megabytes: u64, log: &Path) -> Result<String> {
    let texts = RECORDINGS.iter().map(|bytes| io::read_to_string(GzDecoder::new(*bytes)));
    let text: String = texts.collect::<io::Result<_>>()?;
    let mut output = BufWriter::new(File::create(log)?);
    let mut events = 0;
    for _ in 0..(megabytes * 1_000_000).div_ceil(text.len() as u64) {
        interrupt::check()?;
        let mut serials = HashMap::new();
        for line in text.lines() {
            let (head, after_head) = line.split_once('(').context("a record has no stamp")?;
            let (stamp, body) = after_head.split_once(')').context("a record has no stamp")?;
            let next_serial = events + serials.len() as u64;
            let serial = *serials.entry(stamp).or_insert(next_serial);
            let ms = START_MS + serial / EVENTS_PER_MS;
            writeln!(output, "{head}({}.{:03}:{serial}){body}", ms / 1000, ms % 1000)?;
        }
        events += serials.len() as u64;
    }
    output.flush()?;
    Ok(RECORDED_TARGET.to_owned())
}

/// Writes the generator's busy host as audit records. That host's log has no redundant events, so
/// nearly each event makes an edge.
pub fn write_simulated(megabytes: u64, log: &Path, backtrail: &Path) -> Result<String> {
    let recipe = Recipe::new(megabytes * EDGES_PER_MEGABYTE);
    let recording = log.with_extension("btl");
    let jobs = generate::to_file(&recipe, &recording, &mut Discard)?.jobs;
    let mut dump = Command::new(backtrail);
    dump.args(["dump", "--format", "audit"]).arg(&recording).stdout(File::create(log)?);
    ensure!(child::ends_within(&mut dump, DUMP_TIMEOUT)?, "the dump did not end");
    Ok(jobs.get(jobs.len() / 2).context("the log has no job")?.product.clone())
}
