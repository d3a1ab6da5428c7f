//! Frees the parts of a store's logs whose slices retention has dropped.

use std::fs::{self, File, OpenOptions};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use backtrail_event::LogReader;
use backtrail_graph::keep::Spent;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::{Whence, lseek};

use crate::logs;

/// Holds the header and a whole block of any filesystem.
const KEPT_BYTES: u64 = 128 << 10;

/// A source's id starts with the name of its log.
pub fn free(data: &Path, spent: &[Spent]) -> Result<()> {
    for log in logs::list(data).filter(|_| !spent.is_empty()) {
        let name = log.file_stem().and_then(|name| name.to_str());
        let freed = match spent.iter().find(|spent| spent.source.split(' ').next() == name) {
            Some(Spent { first_ns: Some(ns), .. }) => punch(&log, *ns),
            Some(_) => Ok(fs::remove_file(&log)?),
            None => Ok(()),
        };
        freed.with_context(|| format!("cannot free the space of {log:?}"))?;
    }
    Ok(())
}

/// Makes a hole of the frames from before `first_ns`. The log may still be growing, and a reader
/// takes the hole for damage and goes on after it.
fn punch(log: &Path, first_ns: u64) -> Result<()> {
    let mut file = OpenOptions::new().read(true).write(true).open(log)?;
    let header_len = LogReader::new(&file)?.summary().bytes;
    let start = header_len.next_multiple_of(KEPT_BYTES) as i64;
    let resumed = match lseek(&file, start, Whence::SeekData) {
        Err(Errno::ENXIO) => return Ok(()),
        found => found?,
    };
    let mut reader = LogReader::new(File::open(log)?.take(header_len).chain(&mut file))?;
    let (first, mut events, mut len) =
        (reader.header().boot_ns.saturating_add(first_ns), Vec::new(), 0);
    while reader.next_frame(&mut events)? && reader.summary().end.0 < first {
        len = (reader.summary().bytes - header_len) as i64;
    }
    let mode = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    if len > 0 {
        fallocate(&file, mode, resumed, len)?;
    }
    Ok(())
}
