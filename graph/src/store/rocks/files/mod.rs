//! Names RocksDB's files, and reads them without RocksDB.
//!
//! The library takes a shortened MANIFEST or write-ahead log for the result of a crash, and deletes whatever those no
//! longer mention. Its repair discards a whole table for one bad block, and Debian's build aborts on some damage. These
//! readers only read, and understand the formats that `options` pins.

pub(super) mod descriptor;
mod encoding;
mod records;
pub(super) mod table;
pub(super) mod wal;

use std::path::Path;
use std::{fs, io};

pub(super) use self::encoding::Entry;
pub(super) use self::records::Ending;

/// The file that names the MANIFEST in use.
pub(super) const CURRENT_FILE: &str = "CURRENT";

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

/// Returns the number of the MANIFEST that `CURRENT` names, or `None` if it names none.
pub(super) fn current_descriptor(dir: &Path) -> io::Result<Option<u64>> {
    let bytes = fs::read(dir.join(CURRENT_FILE))?;
    Ok(String::from_utf8_lossy(&bytes).strip_suffix('\n').and_then(descriptor_number))
}
