//! Frees the parts of a store's logs whose slices retention has dropped.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use backtrail_event::LogReader;
use backtrail_graph::retention::PrunableLog;
use nix::fcntl::{FallocateFlags, fallocate};

use crate::logs;

pub fn free(data: &Path, spent: &[PrunableLog]) -> Result<()> {
    for log in logs::list(data).filter(|_| !spent.is_empty()) {
        let name = log.file_stem().and_then(|name| name.to_str());
        let freed = match spent.iter().find(|spent| Some(&*spent.session) == name) {
            Some(PrunableLog { spans_ns: Some(spans), .. }) => punch(&log, spans),
            Some(_) => Ok(logs::remove_own(&log)?),
            None => Ok(()),
        };
        freed.with_context(|| format!("cannot free the space of {log:?}"))?;
    }
    Ok(())
}

/// Makes holes of the frames in these times. The log may still be growing, and a reader takes a hole
/// for damage and goes on after it.
fn punch(log: &Path, spans_ns: &[(u64, u64)]) -> Result<()> {
    let mut file = OpenOptions::new().read(true).write(true).open(log)?;
    let header_len = LogReader::new(&file)?.summary().bytes;
    let (last_ns, mut events) = (spans_ns.iter().map(|span| span.1).max(), Vec::new());
    let mut holes: Vec<Range<u64>> = Vec::new();
    'log: for extent in logs::extents(&file, header_len)? {
        file.seek(SeekFrom::Start(extent.start))?;
        let frames = (&file).take(extent.end - extent.start);
        let mut reader = LogReader::new(File::open(log)?.take(header_len).chain(frames))?;
        let mut start = extent.start;
        while reader.next_frame(&mut events)? {
            let ns = reader.summary().end.0.saturating_sub(reader.header().boot_ns);
            let end = extent.start + reader.summary().bytes - header_len;
            if Some(ns) >= last_ns {
                break 'log;
            }
            if spans_ns.iter().any(|span| (span.0..span.1).contains(&ns)) {
                let joined = holes.pop_if(|hole| hole.end == start);
                holes.push(joined.map_or(start, |hole| hole.start)..end);
            }
            start = end;
        }
    }
    let mode = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    for Range { start, end } in holes {
        fallocate(&file, mode, start as i64, (end - start) as i64)?;
    }
    Ok(())
}
