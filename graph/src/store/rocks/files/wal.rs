//! Reads one of RocksDB's write-ahead logs. Each record is a batch: its first sequence number (8 bytes), a count (4),
//! and that many entries.

use std::borrow::Cow;
use std::ops::Range;

use super::encoding::{Entry, take_length_prefixed};
use super::records::{self, Ending};
use crate::store::format::varint;

const HEADER_BYTES: usize = 12;
// The tags of entries. The first two are for the default column family.
const DELETE: u8 = 0;
const PUT: u8 = 1;
const DELETE_IN_FAMILY: u8 = 4;
const PUT_IN_FAMILY: u8 = 5;

pub struct Wal<'a> {
    /// The batches before the first break.
    pub intact: Vec<Batch<'a>>,
    pub ending: Ending,
    /// The batches that can still be read after the break.
    pub after_break: Vec<Batch<'a>>,
}

pub struct Batch<'a> {
    /// The sequence numbers of the batch's entries.
    pub sequences: Range<u64>,
    record: Cow<'a, [u8]>,
}

impl<'a> Wal<'a> {
    pub fn parse(file: &'a [u8]) -> Self {
        let records = records::read(file);
        let batches = |records: Vec<_>| records.into_iter().filter_map(Batch::parse).collect();
        Self {
            intact: batches(records.intact),
            ending: records.ending,
            after_break: batches(records.after_break),
        }
    }
}

impl<'a> Batch<'a> {
    fn parse(record: Cow<'a, [u8]>) -> Option<Self> {
        let (first, unread) = record.split_first_chunk()?;
        let first = u64::from_le_bytes(*first);
        let count = u32::from_le_bytes(*unread.first_chunk()?);
        Some(Self { sequences: first..first.checked_add(count.into())?, record })
    }

    /// Gives each entry with the id of its column family.
    pub fn entries(&self) -> impl Iterator<Item = (u64, Entry<'_>)> {
        let mut unread = &self.record[HEADER_BYTES..];
        self.sequences.clone().map_while(move |sequence| {
            let tag = *unread.split_off_first()?;
            let family = match tag {
                DELETE | PUT => 0,
                DELETE_IN_FAMILY | PUT_IN_FAMILY => varint::take(&mut unread)?,
                _ => return None,
            };
            let key = take_length_prefixed(&mut unread)?;
            let value = match tag {
                PUT | PUT_IN_FAMILY => Some(take_length_prefixed(&mut unread)?),
                _ => None,
            };
            Some((family, Entry { sequence, key, value }))
        })
    }
}
