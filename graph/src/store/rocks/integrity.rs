//! Tells damage from the traces of a crash, before RocksDB may touch the files.
//!
//! A crash can lose only what was not yet synced. The watermark says how much was. The other checks rest on the order in
//! which RocksDB writes and deletes its files, so they also hold for a store that has no watermark. No table is read.
//!
//! A *descriptor* is RocksDB's MANIFEST file, which lists its tables. The *watermark* is the
//! store's own file of that name, and a *WAL* is a write-ahead log.

use std::collections::BTreeMap;

use strum::EnumCount;

use super::directory::GraphDir;
use super::files::descriptor::Descriptor;
use super::files::wal::Wal;
use super::files::{self, Ending, descriptor_name, table_name, wal_name};
use super::options::Family;
use super::watermark::Watermark;
use crate::Result;

/// Fails with `Error::Damaged` if a file is missing, cut short or changed. Beside a writer, that counts only if no
/// MANIFEST has changed meanwhile.
pub(super) fn check(dir: &GraphDir) -> Result<()> {
    // The watermark is read first, so that a writer cannot move it past what is read next.
    let watermark = Watermark::read(&dir.path);
    let descriptor = read_descriptor(dir, dir.current_descriptor()?, watermark)?;
    if descriptor.has_unknown_fields {
        return Ok(());
    }
    let sizes: BTreeMap<_, _> =
        dir.files()?.into_iter().map(|file| (file.name, file.bytes)).collect();
    for (&number, table) in &descriptor.tables {
        let name = table_name(number);
        match sizes.get(&name) {
            None => return Err(dir.damaged(format!("{name} is missing"))),
            Some(&bytes) if bytes != table.bytes => {
                return Err(dir.damaged(format!("{name} has {bytes} of {} bytes", table.bytes)));
            }
            Some(_) => {}
        }
    }
    check_wals(dir, &descriptor, watermark)
}

/// Reads the MANIFEST with this number, and fails if it is corrupt, out of date or cut short.
pub(super) fn read_descriptor(
    dir: &GraphDir,
    number: u64,
    watermark: Option<Watermark>,
) -> Result<Descriptor> {
    let name = descriptor_name(number);
    let descriptor = Descriptor::parse(&dir.read(&name)?);
    if descriptor.is_corrupt {
        return Err(dir.damaged(format!("{name} has a corrupt record")));
    }
    let is_cut = match watermark {
        Some(watermark) if watermark.descriptor > number => {
            return Err(dir.damaged(format!("{name} is out of date")));
        }
        Some(watermark) if watermark.descriptor == number => {
            descriptor.intact_bytes < watermark.descriptor_bytes
        }
        _ if descriptor.has_unknown_fields => false,
        _ => descriptor.wal_numbers.len() < Family::COUNT || lacks_recovery(dir, &descriptor)?,
    };
    if is_cut {
        return Err(dir.damaged(format!("{name} is cut short")));
    }
    Ok(descriptor)
}

/// Tells whether an opening has moved rows from the write-ahead logs into tables that the descriptor does not list.
fn lacks_recovery(dir: &GraphDir, descriptor: &Descriptor) -> Result<bool> {
    let Some(first_new_file) = descriptor.first_new_file else { return Ok(true) };
    let is_unlisted = |number| number < first_new_file && !descriptor.tables.contains_key(&number);
    Ok(descriptor.ends_within_opening()
        && dir.file_numbers(files::table_number)?.into_iter().any(is_unlisted))
}

/// Fails unless the write-ahead logs have every write that was durable and is in no table.
pub(super) fn check_wals(
    dir: &GraphDir,
    descriptor: &Descriptor,
    watermark: Option<Watermark>,
) -> Result<()> {
    let oldest = descriptor.oldest_wal();
    let first_new_file = descriptor.first_new_file.unwrap_or(0);
    let mut wals = dir.file_numbers(files::wal_number)?;
    wals.retain(|&number| number >= oldest);

    // A log is deleted only after the descriptor says that it is obsolete. So a missing log also shows a cut descriptor.
    // An opening records only a lower bound for the number of its log, and a flush records the number itself.
    let mut needed = descriptor.wal_numbers.values().copied().chain([oldest]);
    let is_missing = |number: u64| {
        if number < first_new_file {
            wals.first().is_none_or(|&first| first >= first_new_file)
        } else {
            !wals.contains(&number)
        }
    };
    if needed.any(|number| number >= oldest && is_missing(number)) {
        return Err(dir.damaged("a write-ahead log is missing, or the MANIFEST is cut short"));
    }

    let flushed_before = descriptor.wal_numbers.values().copied().max().unwrap_or(0);
    let mut next_sequence = None;
    'logs: for &number in &wals {
        let name = wal_name(number);
        let file = dir.read(&name)?;
        let wal = Wal::parse(&file);
        if wal.ending == Ending::Corruption
            || (wal.ending == Ending::ZeroedRange && watermark.is_none())
        {
            return Err(dir.damaged(format!("{name} has a corrupt record")));
        }
        // A flush leaves a log for the next one only if it has rows, and syncs it first.
        if wal.intact.is_empty() && number < flushed_before {
            return Err(dir.damaged(format!("{name} is cut short")));
        }
        for batch in &wal.intact {
            if next_sequence.is_some_and(|next| next != batch.sequences.start) {
                break 'logs;
            }
            next_sequence = Some(batch.sequences.end);
        }
    }
    let reached = next_sequence.map_or(descriptor.last_sequence, |next| next.saturating_sub(1));
    let durable = watermark.map_or(0, |watermark| watermark.sequence).max(descriptor.last_sequence);
    if reached < durable {
        return Err(dir.damaged("the write-ahead log lacks writes that were on disk"));
    }
    Ok(())
}
