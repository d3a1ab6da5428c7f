//! The fields of the kernel's records. See `docs/log-format.md`.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use backtrail_event::wire::{PATH_DETACHED, Tag};

use super::script::Process;

#[derive(Default)]
pub struct Frame {
    pub bytes: Vec<u8>,
    time: u64,
    producer: Option<Process>,
}

impl Frame {
    pub fn start_record(&mut self, producer: Process, tag: Tag, time: u64) -> &mut Self {
        if self.producer.replace(producer) != Some(producer) {
            self.head(Tag::Producer, time).word(producer.0);
        }
        self.head(tag, time)
    }

    /// Starts the next frame, which must decode on its own.
    pub fn clear(&mut self) {
        self.bytes.clear();
        (self.time, self.producer) = (0, None);
    }

    fn head(&mut self, tag: Tag, time: u64) -> &mut Self {
        let step = time.wrapping_sub(std::mem::replace(&mut self.time, time)).cast_signed();
        self.raw(&[tag as u8]).int((step << 1 ^ step >> 63).cast_unsigned())
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub fn word(&mut self, word: u64) -> &mut Self {
        self.raw(&word.to_le_bytes())
    }

    pub fn int(&mut self, value: u64) -> &mut Self {
        let more = (u64::BITS - (value >> 5).leading_zeros()).div_ceil(8);
        self.raw(&(value << 3 | u64::from(more)).to_le_bytes()[..=more as usize])
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.raw(text.as_bytes()).raw(&[0])
    }

    /// An empty path is that of something in no folder.
    pub fn path(&mut self, path: &str) -> &mut Self {
        for name in path.rsplit('/').filter(|name| !name.is_empty()) {
            self.text(name);
        }
        self.raw(&[0, if path.is_empty() { PATH_DETACHED } else { 0 }])
    }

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
