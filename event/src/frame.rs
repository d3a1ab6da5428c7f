//! A frame: marker (4 bytes), checksum (u32), payload length (u32), lane (u16), flags (u16),
//! sequence number (u64), payload. The checksum covers all that follows it.

use crate::cursor::Cursor;

pub(crate) const MARKER: [u8; 4] = [0xb7, 0x1f, 0xa3, 0x5e];
pub(crate) const HEAD_LEN: usize = 24;
/// Holds before and after decompression.
pub(crate) const MAX_PAYLOAD_LEN: usize = 1 << 17;
pub(crate) const AGENT_LANE: u16 = u16::MAX;
pub(crate) const COMPRESSED: u16 = 1;

pub(crate) struct Frame<'a> {
    pub lane: u16,
    pub flags: u16,
    pub sequence: u64,
    pub payload: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NoFrame {
    Incomplete,
    Invalid,
}

impl<'a> Frame<'a> {
    pub fn append_to(&self, out: &mut Vec<u8>, seed: u32) {
        let start = out.len();
        out.extend(MARKER);
        out.extend([0; 4]);
        out.extend((self.payload.len() as u32).to_le_bytes());
        out.extend(self.lane.to_le_bytes());
        out.extend(self.flags.to_le_bytes());
        out.extend(self.sequence.to_le_bytes());
        out.extend(self.payload);
        let checksum = crc32c::crc32c_append(seed, &out[start + 8..]);
        out[start + 4..start + 8].copy_from_slice(&checksum.to_le_bytes());
    }

    /// The frame at the start of `bytes`.
    pub fn parse(bytes: &'a [u8], seed: u32) -> Result<Self, NoFrame> {
        if !MARKER.starts_with(&bytes[..bytes.len().min(MARKER.len())]) {
            return Err(NoFrame::Invalid);
        }
        let mut cursor = Cursor(bytes);
        let mut word = || cursor.word().ok_or(NoFrame::Incomplete);
        let (checksum, shape, sequence) = ((word()? >> 32) as u32, word()?, word()?);
        let len = shape as u32 as usize;
        if len > MAX_PAYLOAD_LEN {
            return Err(NoFrame::Invalid);
        }
        let payload = cursor.take(len).ok_or(NoFrame::Incomplete)?;
        if checksum != crc32c::crc32c_append(seed, &bytes[8..HEAD_LEN + len]) {
            return Err(NoFrame::Invalid);
        }
        Ok(Self { lane: (shape >> 32) as u16, flags: (shape >> 48) as u16, sequence, payload })
    }
}
