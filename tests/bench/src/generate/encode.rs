//! Encodes records and their fields as the BPF programs do. `docs/log-format.md` specifies the
//! encoding.
//!
//! A *frame* is a block of records in the log. A *producer* record names the process that the
//! following records are about.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use backtrail_event::wire::{PATH_DETACHED, Tag};

use super::script::Process;

/// The records of one frame. Each method that appends a field returns the frame, for chaining.
#[derive(Default)]
pub struct Frame {
    pub bytes: Vec<u8>,
    /// The time of the previous record, from which the next one's is delta-coded.
    time: u64,
    /// The process that the frame's latest producer record names.
    producer: Option<Process>,
}

impl Frame {
    /// Appends a record's tag and time, after a producer record if the producer has changed. The
    /// caller appends the fields.
    pub fn start_record(&mut self, producer: Process, tag: Tag, time: u64) -> &mut Self {
        if self.producer.replace(producer) != Some(producer) {
            self.tag_and_time(Tag::Producer, time).word(producer.0);
        }
        self.tag_and_time(tag, time)
    }

    /// Starts the next frame, which must decode on its own.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.time = 0;
        self.producer = None;
    }

    /// Appends the tag, and the zigzag-coded difference from the previous record's time.
    fn tag_and_time(&mut self, tag: Tag, time: u64) -> &mut Self {
        let delta = time.wrapping_sub(std::mem::replace(&mut self.time, time)).cast_signed();
        self.raw(&[tag as u8]).int((delta << 1 ^ delta >> 63).cast_unsigned())
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub fn word(&mut self, word: u64) -> &mut Self {
        self.raw(&word.to_le_bytes())
    }

    /// Appends a variable-length integer, whose low three bits count the bytes after the first.
    pub fn int(&mut self, value: u64) -> &mut Self {
        // The first byte has room for five bits of the value.
        let extra_bytes = (u64::BITS - (value >> 5).leading_zeros()).div_ceil(8);
        self.raw(&(value << 3 | u64::from(extra_bytes)).to_le_bytes()[..=extra_bytes as usize])
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.raw(text.as_bytes()).raw(&[0])
    }

    /// Appends a path's components, last first, and then its flags. An empty path stands for an
    /// object that is in no directory.
    pub fn path(&mut self, path: &str) -> &mut Self {
        for name in path.rsplit('/').filter(|name| !name.is_empty()) {
            self.text(name);
        }
        self.raw(&[0, if path.is_empty() { PATH_DETACHED } else { 0 }])
    }

    /// Appends the ids of a process that has no pid namespace of its own.
    pub fn owner(&mut self, pid: u32, uid: u32) -> &mut Self {
        self.int(pid.into()).int(0).int(uid.into())
    }

    pub fn range(&mut self, range: &Range<u64>) -> &mut Self {
        self.int(range.start).int(range.end - range.start)
    }

    pub fn endpoint(&mut self, endpoint: SocketAddr) -> &mut Self {
        let address = match endpoint.ip() {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        self.raw(&address.octets()).int(endpoint.port().into())
    }
}
