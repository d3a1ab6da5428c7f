//! The `WATERMARK` file, which says how much RocksDB had made durable.
//!
//! It holds three little-endian numbers and their hash. It is overwritten after each sync, and is itself synced only
//! when the store is opened. So it may lag after a crash, but it is never ahead: a store with less has lost data.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::files::{current_descriptor, descriptor_name};

const WATERMARK_FILE: &str = "WATERMARK";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Watermark {
    /// The sequence number of the last write that was synced.
    pub sequence: u64,
    /// The file number of RocksDB's MANIFEST, which RocksDB also calls its descriptor.
    pub descriptor: u64,
    /// The length of that MANIFEST.
    pub descriptor_bytes: u64,
}

impl Watermark {
    /// Returns `None` for a store of release 0.1.0, which has no watermark, and if the file is unreadable.
    pub fn read(directory: &Path) -> Option<Self> {
        let bytes = fs::read(directory.join(WATERMARK_FILE)).ok()?;
        let &[sequence, descriptor, descriptor_bytes, _] = bytes.as_chunks().0.first_chunk()?;
        let watermark = Self {
            sequence: u64::from_le_bytes(sequence),
            descriptor: u64::from_le_bytes(descriptor),
            descriptor_bytes: u64::from_le_bytes(descriptor_bytes),
        };
        bytes.starts_with(&watermark.encode()).then_some(watermark)
    }

    fn encode(self) -> Vec<u8> {
        let numbers = [self.sequence, self.descriptor, self.descriptor_bytes].map(u64::to_le_bytes);
        [numbers.as_flattened(), &xxh3_64(numbers.as_flattened()).to_le_bytes()].concat()
    }
}

pub(super) struct WatermarkWriter {
    directory: PathBuf,
    file: File,
    last: Watermark,
}

impl WatermarkWriter {
    pub fn open(directory: &Path, sequence: u64) -> io::Result<Self> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(directory.join(WATERMARK_FILE))?;
        let mut writer = Self { directory: directory.to_owned(), file, last: Watermark::default() };
        writer.advance(sequence)?;
        writer.file.sync_data()?;
        Ok(writer)
    }

    /// Moves the watermark to `sequence` and the present MANIFEST. The caller has synced every write up to `sequence`.
    pub fn advance(&mut self, sequence: u64) -> io::Result<()> {
        let descriptor = current_descriptor(&self.directory)?.ok_or(io::ErrorKind::InvalidData)?;
        let descriptor_file = File::open(self.directory.join(descriptor_name(descriptor)))?;
        let descriptor_bytes = descriptor_file.metadata()?.len();
        if (descriptor, descriptor_bytes) != (self.last.descriptor, self.last.descriptor_bytes) {
            // RocksDB may have appended an edit that it has yet to sync.
            descriptor_file.sync_data()?;
        }
        let sequence = sequence.max(self.last.sequence);
        let watermark = Watermark { sequence, descriptor, descriptor_bytes };
        if watermark != self.last {
            self.file.write_all_at(&watermark.encode(), 0)?;
            self.last = watermark;
        }
        Ok(())
    }
}
