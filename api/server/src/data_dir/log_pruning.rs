//! Frees the disk space of local logs after retention has dropped their slices from the graph.
//!
//! A *slice* is a batch of the edges and facts that were made from a log. A *frame* is a
//! checksummed block of the log's records.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use backtrail_event::LogReader;
use backtrail_graph::retention::PrunableLog;
use nix::fcntl::{FallocateFlags, fallocate};

use super::logs;

/// Deletes each log that has no slice left, and punches holes into those that have lost some.
pub fn free_space(data_dir: &Path, prunable_logs: &[PrunableLog]) -> Result<()> {
    if prunable_logs.is_empty() {
        return Ok(());
    }
    for path in logs::list(data_dir) {
        let session = path.file_stem().and_then(|stem| stem.to_str());
        let Some(prunable) = prunable_logs.iter().find(|log| Some(&*log.session) == session) else {
            continue;
        };
        let freed = match &prunable.spans_ns {
            Some(spans_ns) => punch_holes(&path, spans_ns),
            None => logs::remove(&path).map_err(Into::into),
        };
        freed.with_context(|| format!("cannot free the space of {path:?}"))?;
    }
    Ok(())
}

/// Deallocates the frames that end within `spans_ns`, whose times count from the start of the
/// recording.
///
/// The log may still be growing, so its frames keep their offsets. A reader takes a hole for
/// damage, and continues after it.
fn punch_holes(path: &Path, spans_ns: &[(u64, u64)]) -> Result<()> {
    let mut file = OpenOptions::new().read(true).write(true).open(path)?;
    let header_len = LogReader::new(&file)?.summary().bytes;
    let last_span_end = spans_ns.iter().map(|&(_, end)| end).max();
    let mut events = Vec::new();
    let mut holes: Vec<Range<u64>> = Vec::new();
    'extents: for extent in logs::data_extents(&file, header_len)? {
        // Each extent is read as a log of its own, behind a copy of the header.
        file.seek(SeekFrom::Start(extent.start))?;
        let frames = (&file).take(extent.end - extent.start);
        let mut reader = LogReader::new(File::open(path)?.take(header_len).chain(frames))?;
        let mut frame_start = extent.start;
        while reader.next_frame(&mut events)? {
            let frame_time_ns = reader.summary().end.0.saturating_sub(reader.header().boot_ns);
            let frame_end = extent.start + reader.summary().bytes - header_len;
            if Some(frame_time_ns) >= last_span_end {
                break 'extents;
            }
            if spans_ns.iter().any(|&(start, end)| (start..end).contains(&frame_time_ns)) {
                match holes.last_mut() {
                    Some(hole) if hole.end == frame_start => hole.end = frame_end,
                    _ => holes.push(frame_start..frame_end),
                }
            }
            frame_start = frame_end;
        }
    }
    let mode = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    for Range { start, end } in holes {
        fallocate(&file, mode, start as i64, (end - start) as i64)?;
    }
    Ok(())
}
