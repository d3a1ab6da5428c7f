//! Reads RocksDB's MANIFEST file, which RocksDB also calls the *descriptor*. That name is used here to keep it apart
//! from the store's own manifest.
//!
//! Each record is an edit to the set of tables and write-ahead logs. Every opening starts a new file with a snapshot,
//! followed by one edit for each column family, which records what was recovered from the write-ahead logs.

use std::collections::{BTreeMap, BTreeSet};

use super::encoding::take_length_prefixed;
use super::records::{self, Ending};
use crate::store::format::varint::take;

// The tags of an edit's fields.
const COMPARATOR: u64 = 1;
const WAL_NUMBER: u64 = 2;
const NEXT_FILE: u64 = 3;
const LAST_SEQUENCE: u64 = 4;
const COMPACTION_CURSOR: u64 = 5;
const DELETED_TABLE: u64 = 6;
const PREVIOUS_WAL_NUMBER: u64 = 9;
const OLDEST_WAL: u64 = 10;
const NEW_TABLE: u64 = 103;
const FAMILY: u64 = 200;
const NEW_FAMILY: u64 = 201;
const MAX_FAMILY: u64 = 203;
/// A field whose tag has this bit gives its length, and may be skipped.
const SKIPPABLE: u64 = 1 << 13;
/// This tag ends the optional fields of a `NEW_TABLE`.
const END_OF_TABLE: u64 = 1;

#[derive(Clone, Copy)]
pub struct LiveTable {
    pub family: u64,
    pub bytes: u64,
}

/// The state that all the readable edits of a MANIFEST add up to.
#[derive(Default)]
pub struct Descriptor {
    /// The live tables, by file number.
    pub tables: BTreeMap<u64, LiveTable>,
    /// For each column family, the first write-ahead log that may have rows which its tables lack.
    pub wal_numbers: BTreeMap<u64, u64>,
    /// The highest sequence number in any table.
    pub last_sequence: u64,
    /// Files with this number or a higher one were created after the opening that began the descriptor.
    pub first_new_file: Option<u64>,
    /// The length of the records that could be read.
    pub intact_bytes: u64,
    pub is_corrupt: bool,
    /// Some edit has a field that only a newer RocksDB knows, so the other fields here may be out of date.
    pub has_unknown_fields: bool,
    recorded_oldest_wal: u64,
    /// The column families for which the opening has written its edit.
    recovered_families: BTreeSet<u64>,
    /// Some edit is from after the opening.
    has_later_edits: bool,
}

impl Descriptor {
    pub fn parse(file: &[u8]) -> Self {
        let records = records::read(file);
        let mut descriptor = Self {
            intact_bytes: records.intact_bytes,
            is_corrupt: records.ending != Ending::EndOfFile,
            ..Self::default()
        };
        for edit in &records.intact {
            descriptor.has_unknown_fields |= descriptor.apply(edit).is_none();
        }
        descriptor
    }

    /// Returns the number of the oldest write-ahead log that is needed. Those with a lower number are obsolete.
    pub fn oldest_wal(&self) -> u64 {
        self.wal_numbers.values().copied().min().unwrap_or(0).max(self.recorded_oldest_wal)
    }

    /// Tells whether the file ends before the opening's edit for some column family.
    pub fn ends_within_opening(&self) -> bool {
        !self.has_later_edits && self.recovered_families.len() < self.wal_numbers.len()
    }

    /// Applies one edit. Returns `None` if it has a field that cannot be read.
    fn apply(&mut self, mut edit: &[u8]) -> Option<()> {
        let edit = &mut edit;
        let mut family = 0;
        let mut wal_number = 0;
        let mut next_file = None;
        let mut added = Vec::new();
        while !edit.is_empty() {
            match take(edit)? {
                FAMILY => family = take(edit)?,
                WAL_NUMBER => wal_number = take(edit)?,
                NEXT_FILE => next_file = Some(take(edit)?),
                OLDEST_WAL => self.recorded_oldest_wal = self.recorded_oldest_wal.max(take(edit)?),
                LAST_SEQUENCE => self.last_sequence = self.last_sequence.max(take(edit)?),
                NEW_TABLE => added.push(take_table(edit)?),
                DELETED_TABLE => {
                    let _level = take(edit)?;
                    self.tables.remove(&take(edit)?);
                }
                COMPACTION_CURSOR => {
                    let _level = take(edit)?;
                    take_length_prefixed(edit)?;
                }
                PREVIOUS_WAL_NUMBER | MAX_FAMILY => _ = take(edit)?,
                COMPARATOR | NEW_FAMILY => _ = take_length_prefixed(edit)?,
                tag if tag & SKIPPABLE != 0 => _ = take_length_prefixed(edit)?,
                _ => return None,
            }
        }
        for (number, bytes) in added {
            self.tables.insert(number, LiveTable { family, bytes });
        }
        let known = self.wal_numbers.entry(family).or_default();
        *known = wal_number.max(*known);
        if let Some(next_file) = next_file {
            if *self.first_new_file.get_or_insert(next_file) == next_file {
                self.recovered_families.insert(family);
            } else {
                self.has_later_edits = true;
            }
        }
        Some(())
    }
}

/// Reads the fields of a `NEW_TABLE`, and returns the table's file number and size.
fn take_table(edit: &mut &[u8]) -> Option<(u64, u64)> {
    let _level = take(edit)?;
    let number = take(edit)?;
    let bytes = take(edit)?;
    let _smallest_key = take_length_prefixed(edit)?;
    let _largest_key = take_length_prefixed(edit)?;
    let _smallest_sequence = take(edit)?;
    let _largest_sequence = take(edit)?;
    while take(edit)? != END_OF_TABLE {
        take_length_prefixed(edit)?;
    }
    Some((number, bytes))
}
