//! Reads RocksDB's files without RocksDB.
//!
//! The library takes a shortened MANIFEST or write-ahead log for the result of a crash, and deletes whatever those no
//! longer mention. Its repair discards a whole table for one bad block, and Debian's build aborts on some damage. These
//! readers only read, and understand the formats that `options` pins.

pub(super) mod descriptor;
mod records;
pub(super) mod table;
pub(super) mod wal;

pub(super) use records::Ending;

use crate::store::varint;

/// One version of one row.
pub(super) struct Entry<'a> {
    pub sequence: u64,
    pub key: &'a [u8],
    /// It is `None` if the row was deleted.
    pub value: Option<&'a [u8]>,
}

pub(super) fn descriptor_name(number: u64) -> String {
    format!("MANIFEST-{number:06}")
}

pub(super) fn table_name(number: u64) -> String {
    format!("{number:06}.sst")
}

pub(super) fn wal_name(number: u64) -> String {
    format!("{number:06}.log")
}

pub(super) fn descriptor_number(name: &str) -> Option<u64> {
    name.strip_prefix("MANIFEST-")?.parse().ok()
}

pub(super) fn table_number(name: &str) -> Option<u64> {
    name.strip_suffix(".sst")?.parse().ok()
}

pub(super) fn wal_number(name: &str) -> Option<u64> {
    name.strip_suffix(".log")?.parse().ok()
}

fn take_bytes<'a>(bytes: &mut &'a [u8], len: u64) -> Option<&'a [u8]> {
    bytes.split_off(..usize::try_from(len).ok()?)
}

fn take_length_prefixed<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = varint::take(bytes)?;
    take_bytes(bytes, len)
}
