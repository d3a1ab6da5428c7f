//! What the readers of RocksDB's tables, write-ahead logs and MANIFEST share: the entry that they yield,
//! and the decoding of byte strings.

use crate::store::format::varint;

/// One version of one row.
pub struct Entry<'a> {
    /// Of two versions of a row, the one with the higher sequence number is the newer.
    pub sequence: u64,
    pub key: &'a [u8],
    /// The value, or `None` if this version deletes the row.
    pub value: Option<&'a [u8]>,
}

/// Takes `len` bytes off the front of `bytes`.
pub fn take_bytes<'a>(bytes: &mut &'a [u8], len: u64) -> Option<&'a [u8]> {
    bytes.split_off(..usize::try_from(len).ok()?)
}

/// Takes a varint off the front of `bytes`, and then that many bytes.
pub fn take_length_prefixed<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = varint::take(bytes)?;
    take_bytes(bytes, len)
}
