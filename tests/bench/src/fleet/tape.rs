//! A generated log, cut where an agent would have sent it.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use backtrail_event::{EventKind, Header, LogReader};

use super::Options;
use crate::generate::{self, Recipe};

/// As the agent's: with the first checkpoint after the first of these, and else after the second.
const PACE: [Duration; 2] = [Duration::from_millis(400), Duration::from_millis(750)];

pub struct Tape {
    pub header: Header,
    pub bytes: Vec<u8>,
    /// When each upload goes, where it ends, and how many records there are up to there.
    pub uploads: Vec<(Duration, usize, u64)>,
    /// When each new process began, and its pid.
    pub forks: Vec<(Duration, u32)>,
}

impl Tape {
    pub fn make(seed: u64, options: &Options, folder: &Path) -> Result<Self> {
        let (path, edges) =
            (folder.join("tape.btl"), (options.seconds + 10) * options.load * 2 + 10_000);
        generate::to_file(
            &Recipe {
                seed,
                load: options.load,
                phase: (!options.in_step).then_some(seed % 100),
                ..Recipe::new(edges)
            },
            &path,
            &mut generate::graph::Discard,
        )?;
        let bytes = fs::read(path)?;
        let mut reader = LogReader::new(&bytes[..])?;
        let (header, mut events, mut forks) = (reader.header().clone(), Vec::new(), Vec::new());
        let since = |ns: u64| Duration::from_nanos(ns.saturating_sub(header.boot_ns));
        let (mut uploads, mut last, mut waiting) = (Vec::new(), Duration::ZERO, None);
        while reader.next_frame(&mut events)?
            && since(reader.summary().end.0).as_secs() < options.seconds
        {
            let (summary, now) = (reader.summary(), since(reader.summary().end.0));
            if let Some((time, end, records)) = waiting.take_if(|_| now > last + PACE[1]) {
                last = Duration::max(time, last + PACE[1]);
                uploads.push((last, end, records));
            }
            waiting = Some((now, summary.bytes as usize, summary.records));
            for event in &events {
                match &event.kind {
                    EventKind::Fork { ids: owner, .. } => {
                        forks.push((since(event.time.0), owner.pid))
                    }
                    EventKind::Checkpoint { .. } if now >= last + PACE[0] => {
                        last = now;
                        uploads.extend(waiting.take());
                    }
                    _ => {}
                }
            }
        }
        Ok(Self { header, bytes, uploads, forks })
    }
}
