//! One log of the spool: the bytes of it that the server has yet to acknowledge.
//!
//! The log's directory has `log.json`, and *segments* that are named by the position of their first
//! byte, in hexadecimal. Bytes that the disk refuses wait in memory behind the segments, so the
//! bytes are always contiguous. A segment that a crash has cut short is sent as far as it goes.
//!
//! A *position* counts the bytes that were appended after the header. An *offset* counts the bytes
//! of the server's copy, which has the header and may lack parts.
//!
//! A *chunk* is what one upload carries. A seal is *deferred* while the server's key is unknown,
//! and its *root* secret is kept until it can be encrypted into the header.

use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;

use backtrail_event::seal::{PublicKey, Root};
use backtrail_protocol::messages::{LogKind, MAX_UPLOAD_BYTES};

use super::metadata::LogMetadata;
use crate::state::{self, random_hex};

/// A chunk of an audit log ends with a whole line, unless the unfinished line is longer than this.
const MAX_LINE_BYTES: usize = 32 << 10;
/// The capacity that the memory buffer keeps once it has been written to the disk.
const IDLE_BUFFER_BYTES: usize = 32 << 10;

/// The way in which a log's seal depends on the server's key.
#[derive(Default)]
pub enum Sealing {
    /// The log has no seal, is sealed to a key of the user's, or has ended.
    #[default]
    Independent,
    /// The server's key is not known yet.
    Deferred(Root),
    ToServer(PublicKey),
}

pub struct SpooledLog {
    dir: PathBuf,
    metadata: LogMetadata,
    is_metadata_saved: bool,
    /// The positions that each segment holds, in order.
    segments: VecDeque<Range<u64>>,
    /// The last segment, while it grows.
    open_segment: Option<File>,
    /// The latest bytes, which have not been written to a segment.
    buffer: Vec<u8>,
    /// The positions that the server has not acknowledged.
    unsent: Range<u64>,
    /// Whether the next chunk must start with the header.
    needs_header: bool,
    sealing: Sealing,
    /// Whether the server has lost or closed the part of this log that it had acknowledged.
    is_interrupted: bool,
    is_from_earlier_run: bool,
    /// Whether nothing more will be appended.
    pub is_ended: bool,
}

/// The part of a log that one upload carries.
pub struct Chunk {
    pub log_name: String,
    pub kind: LogKind,
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// Whether the chunk has the header, but the records that first followed the header are gone.
    pub is_continuation: bool,
    pub is_from_earlier_run: bool,
    pub is_last: bool,
    /// The number of bytes that the log has after this chunk.
    pub remaining_bytes: u64,
}

impl SpooledLog {
    pub fn new(dir: PathBuf, kind: LogKind, header: Vec<u8>, sealing: Sealing) -> Self {
        let needs_header = !header.is_empty();
        let metadata = LogMetadata {
            name: random_hex::<16>(),
            kind,
            base_offset: header.len() as i64,
            header,
            is_begun_on_server: false,
            root: None,
        };
        Self { needs_header, sealing, ..Self::empty(dir, metadata) }
    }

    fn empty(dir: PathBuf, metadata: LogMetadata) -> Self {
        Self {
            dir,
            metadata,
            is_metadata_saved: false,
            segments: VecDeque::new(),
            open_segment: None,
            buffer: Vec::new(),
            unsent: 0..0,
            needs_header: false,
            sealing: Sealing::Independent,
            is_interrupted: false,
            is_from_earlier_run: false,
            is_ended: false,
        }
    }

    /// Loads a log that an earlier run has left. Returns `None` if the directory has no metadata.
    ///
    /// Acknowledgements are not stored, so sending starts again at the first segment, and the
    /// server's reply then says where to go on.
    pub fn load(dir: PathBuf) -> io::Result<Option<Self>> {
        let Some(mut metadata) = LogMetadata::load(&dir)? else { return Ok(None) };
        let sealing = metadata.root.take().map_or(Sealing::Independent, Sealing::Deferred);
        let mut segments = Vec::new();
        for entry in fs::read_dir(&dir)? {
            let entry = entry?;
            let len = entry.metadata()?.len();
            if let Some(start) = entry.file_name().to_str().and_then(parse_segment_name) {
                segments.push(start..start + len);
            }
        }
        segments.sort_by_key(|segment| segment.start);
        let start = segments.first().map_or(0, |segment| segment.start);
        let end = segments.last().map_or(0, |segment| segment.end);
        Ok(Some(Self {
            segments: segments.into(),
            unsent: start..end,
            is_metadata_saved: true,
            is_from_earlier_run: true,
            is_ended: true,
            sealing,
            ..Self::empty(dir, metadata)
        }))
    }

    pub fn unsent_bytes(&self) -> u64 {
        self.unsent.end - self.unsent.start
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.buffer.len()
    }

    /// Returns whether there is anything to send: bytes, the header, or the fact that the log has ended.
    pub fn has_chunk(&self) -> bool {
        self.unsent_bytes() > 0 || self.needs_header || self.is_ended
    }

    pub fn is_begun_on_server(&self) -> bool {
        self.metadata.is_begun_on_server
    }

    /// Encrypts the root of a deferred seal to the server. No chunk may have been sent yet.
    pub fn complete_deferred_seal(&mut self, key: &PublicKey) {
        match std::mem::take(&mut self.sealing) {
            Sealing::Deferred(root) => {
                if let Some(header) = root.encrypt_into_header(&self.metadata.header, key) {
                    self.metadata.header = header;
                }
                self.sealing = Sealing::ToServer(key.clone());
                self.is_metadata_saved = false;
                self.restart_from_header();
            }
            other => self.sealing = other,
        }
    }

    /// Saves the root of a deferred seal, so that the next run can complete the seal. The log must
    /// have ended.
    pub fn save_root(&mut self) -> io::Result<()> {
        let Sealing::Deferred(root) = std::mem::take(&mut self.sealing) else { return Ok(()) };
        self.metadata.root = Some(root);
        let result = self.metadata.save(&self.dir);
        self.sealing = self.metadata.root.take().map_or(Sealing::Independent, Sealing::Deferred);
        result
    }

    /// Returns whether this is a running recording that the server cannot verify from its start.
    pub fn needs_new_session(&self, server_key: &PublicKey) -> bool {
        let has_other_key = matches!(&self.sealing, Sealing::ToServer(key) if key != server_key);
        !self.is_ended && (self.is_interrupted || has_other_key)
    }

    /// Appends to the buffer in memory. `write_to_disk` should follow.
    pub fn append(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
        self.unsent.end += bytes.len() as u64;
    }

    /// Saves the metadata if it has changed, and moves the buffer into segments of at most
    /// `segment_bytes`. After an error, the bytes that were not written stay in the buffer.
    pub fn write_to_disk(&mut self, segment_bytes: u64) -> io::Result<()> {
        if !self.is_metadata_saved {
            state::create_private_dir(&self.dir)?;
            self.metadata.save(&self.dir)?;
            self.is_metadata_saved = true;
        }
        while !self.buffer.is_empty() {
            let start = self.buffer_start();
            if let Some(file) = &self.open_segment
                && let Some(segment) = self.segments.back_mut()
                && segment.end == start
                && segment.end - segment.start < segment_bytes
            {
                let segment_len = segment.end - segment.start;
                let len = self.buffer.len().min((segment_bytes - segment_len) as usize);
                let written = file.write_at(&self.buffer[..len], segment_len)?;
                segment.end += written as u64;
                self.buffer.drain(..written);
            } else {
                let mut options = OpenOptions::new();
                options.write(true).create(true).truncate(true).mode(0o600);
                self.open_segment = Some(options.open(self.segment_path(start))?);
                self.segments.push_back(start..start);
            }
        }
        self.buffer.shrink_to(IDLE_BUFFER_BYTES);
        Ok(())
    }

    pub fn segment_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.segments.iter().map(|segment| self.segment_path(segment.start))
    }

    /// Returns the first unacknowledged bytes, after the header if the server needs that.
    pub fn next_chunk(&mut self) -> Chunk {
        let mut bytes = if self.needs_header { self.metadata.header.clone() } else { Vec::new() };
        let header_len = bytes.len();
        // A power cut can leave a segment short, and a disk can fail.
        while self.read_unsent(&mut bytes).is_err() {
            bytes.truncate(header_len);
            self.skip_to_next_segment();
        }
        if self.metadata.kind == LogKind::Audit {
            let is_end_of_log = self.is_ended && bytes.len() as u64 == self.unsent_bytes();
            let lines_len = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            if !is_end_of_log && bytes.len() - lines_len <= MAX_LINE_BYTES {
                bytes.truncate(lines_len);
            }
        }
        let remaining_bytes = self.unsent_bytes() - (bytes.len() - header_len) as u64;
        Chunk {
            log_name: self.metadata.name.clone(),
            kind: self.metadata.kind,
            offset: if self.needs_header { 0 } else { self.unsent_offset() },
            bytes,
            is_continuation: self.needs_header && self.is_interrupted,
            is_from_earlier_run: self.is_from_earlier_run,
            is_last: self.is_ended && remaining_bytes == 0,
            remaining_bytes,
        }
    }

    /// Applies the server's reply to `chunk`: the number of bytes that the server has, or `None` if
    /// it accepts no more. Returns whether the log is finished, and can be deleted.
    pub fn acknowledge(&mut self, chunk: &Chunk, received: Option<u64>) -> bool {
        let is_recording = self.metadata.kind == LogKind::Btl;
        if is_recording && received == Some(0) {
            // The server lacks even the header.
            self.restart_under_new_name();
            return false;
        }
        if chunk.is_last && received == Some(chunk.offset + chunk.bytes.len() as u64) {
            return true;
        }
        let base_offset = i128::from(self.metadata.base_offset);
        let position_of = |offset: u64| i128::from(offset) - base_offset;
        // A server that claims more than was ever written is treated as having closed the log.
        let Some(received) =
            received.filter(|&offset| position_of(offset) <= self.unsent.end.into())
        else {
            // An agent closes its logs in order, so the server has all of an ended log, or a gap for it.
            if !self.is_ended {
                self.restart_under_new_name();
            }
            return self.is_ended;
        };

        self.needs_header = false;
        if received > 0 && !self.metadata.is_begun_on_server {
            self.metadata.is_begun_on_server = true;
            let _ = self.metadata.save(&self.dir);
        }
        let first_kept = self.segments.front().map_or(self.buffer_start(), |segment| segment.start);
        match u64::try_from(position_of(received)) {
            Ok(position) if position >= first_kept => self.discard_before(position),
            // The server has lost bytes that the spool no longer has. Continuing a recording across
            // that gap would look like tampering.
            _ if is_recording => self.restart_under_new_name(),
            _ => self.rebase(received),
        }
        false
    }

    /// Makes the unsent bytes a new log to the server.
    pub fn restart_under_new_name(&mut self) {
        self.metadata.name = random_hex::<16>();
        self.is_metadata_saved = false;
        self.restart_from_header();
    }

    pub fn delete(self) {
        let _ = LogMetadata::delete(&self.dir);
        let _ = fs::remove_dir_all(self.dir);
    }

    fn segment_path(&self, start: u64) -> PathBuf {
        self.dir.join(format!("{start:016x}"))
    }

    /// Returns the position of the buffer's first byte, which is where the bytes on disk end.
    fn buffer_start(&self) -> u64 {
        self.unsent.end - self.buffer.len() as u64
    }

    /// Returns the server's offset of the first unsent byte.
    fn unsent_offset(&self) -> u64 {
        self.unsent.start.wrapping_add_signed(self.metadata.base_offset)
    }

    /// Makes the first unsent byte go to `offset` in the server's log. Any bytes that are left out
    /// between the two are a gap to the server.
    fn rebase(&mut self, offset: u64) {
        let base_offset = (offset as i64).wrapping_sub(self.unsent.start as i64);
        if self.metadata.base_offset != base_offset {
            self.metadata.base_offset = base_offset;
            self.is_metadata_saved = false;
        }
        let _ = self.write_to_disk(u64::MAX);
    }

    /// Makes the next chunk the header, directly followed by the first unsent byte.
    fn restart_from_header(&mut self) {
        self.needs_header = !self.metadata.header.is_empty();
        self.is_interrupted = self.needs_header && self.unsent.start > 0;
        self.rebase(self.metadata.header.len() as u64);
    }

    /// Gives up the unsent bytes before the next segment, or before the buffer if there is none.
    fn skip_to_next_segment(&mut self) {
        let offset = self.unsent_offset();
        let next = self.segments.iter().find(|segment| segment.start > self.unsent.start);
        self.unsent.start = next.map_or(self.buffer_start(), |segment| segment.start);
        self.rebase(offset);
    }

    /// Appends the first unsent bytes to `bytes`, as far as they are contiguous and fit in one
    /// upload. Fails if the very first cannot be read.
    fn read_unsent(&self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let mut position = self.unsent.start;
        for segment in &self.segments {
            if !segment.contains(&position) || bytes.len() >= MAX_UPLOAD_BYTES {
                continue;
            }
            let old_len = bytes.len();
            let len = ((segment.end - position) as usize).min(MAX_UPLOAD_BYTES - old_len);
            bytes.resize(old_len + len, 0);
            let result = File::open(self.segment_path(segment.start)).and_then(|file| {
                file.read_exact_at(&mut bytes[old_len..], position - segment.start)
            });
            match result {
                Ok(()) => position += len as u64,
                Err(_) => bytes.truncate(old_len),
            }
        }
        if let Some(skipped) = position.checked_sub(self.buffer_start()) {
            let buffered = &self.buffer[skipped as usize..];
            bytes
                .extend_from_slice(&buffered[..buffered.len().min(MAX_UPLOAD_BYTES - bytes.len())]);
        } else if position == self.unsent.start {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    /// Frees the acknowledged bytes before `position`.
    fn discard_before(&mut self, position: u64) {
        // The last segment stays so that it can grow, unless the disk has no room for that.
        let min_segments = if self.buffer.is_empty() { 1 } else { 0 };
        let acknowledged_in_buffer = position.saturating_sub(self.buffer_start());
        self.unsent.start = position;
        self.buffer.drain(..acknowledged_in_buffer as usize);
        while self.segments.len() > min_segments
            && let Some(segment) = self.segments.pop_front_if(|segment| segment.end <= position)
        {
            let _ = fs::remove_file(self.segment_path(segment.start));
        }
        if self.segments.is_empty() {
            self.open_segment = None;
        }
    }
}

/// Returns a segment's first position. That must fit in an `i64`, as the base offset does.
fn parse_segment_name(name: &str) -> Option<u64> {
    i64::from_str_radix(name, 16).ok()?.try_into().ok()
}
