//! Generates the log of one simulated agent, and works out when a real agent would have uploaded
//! each part of it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use backtrail_event::{EventKind, Header, LogReader};

use super::options::Options;
use crate::generate::{self, Recipe};

/// As in the real agent, an upload goes with the first checkpoint this long after the last upload.
const MIN_UPLOAD_INTERVAL: Duration = Duration::from_millis(400);
/// Without such a checkpoint, an upload goes this long after the last one.
const MAX_UPLOAD_INTERVAL: Duration = Duration::from_millis(750);

/// A generated log, with its schedule. Times count from the start of the log.
pub struct PacedLog {
    pub header: Header,
    pub bytes: Vec<u8>,
    pub uploads: Vec<Upload>,
    pub forks: Vec<Fork>,
}

pub struct Upload {
    pub time: Duration,
    /// The offset in the log at which the upload ends.
    pub end: usize,
    /// The number of records in the log up to `end`.
    pub records: u64,
}

/// The start of a new process.
pub struct Fork {
    pub time: Duration,
    pub pid: u32,
}

impl PacedLog {
    pub fn generate(seed: u64, options: &Options, dir: &Path) -> Result<Self> {
        let path = dir.join("paced.btl");
        // A host makes about `load` edges a second, so this is more than the run needs.
        let edges = (options.seconds + 10) * options.load * 2 + 10_000;
        let phase = (!options.in_step).then_some(seed % 100);
        let recipe = Recipe { seed, load: options.load, phase, ..Recipe::new(edges) };
        generate::to_file(&recipe, &path, &mut generate::graph::Discard)?;
        let bytes = fs::read(path)?;

        let mut reader = LogReader::new(&bytes[..])?;
        let header = reader.header().clone();
        let since_start = |ns: u64| Duration::from_nanos(ns.saturating_sub(header.boot_ns));
        let mut events = Vec::new();
        let mut forks = Vec::new();
        let mut uploads = Vec::new();
        let mut last_upload = Duration::ZERO;
        // The upload that would send all frames that have been read and not yet sent.
        let mut pending: Option<Upload> = None;
        while reader.next_frame(&mut events)?
            && since_start(reader.summary().end.0).as_secs() < options.seconds
        {
            let summary = reader.summary();
            let now = since_start(summary.end.0);
            let deadline = last_upload + MAX_UPLOAD_INTERVAL;
            if now > deadline
                && let Some(upload) = pending.take()
            {
                last_upload = upload.time.max(deadline);
                uploads.push(Upload { time: last_upload, ..upload });
            }
            pending =
                Some(Upload { time: now, end: summary.bytes as usize, records: summary.records });
            for event in &events {
                match &event.kind {
                    EventKind::Fork { ids, .. } => {
                        forks.push(Fork { time: since_start(event.time.0), pid: ids.pid });
                    }
                    EventKind::Checkpoint { .. } if now >= last_upload + MIN_UPLOAD_INTERVAL => {
                        last_upload = now;
                        if let Some(upload) = pending.take() {
                            uploads.push(upload);
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(Self { header, bytes, uploads, forks })
    }
}
