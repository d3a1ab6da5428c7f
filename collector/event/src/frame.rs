//! A frame: marker (4 bytes), checksum (u32), payload length (u32), lane (u16), flags (u16),
//! sequence number (u64), payload. The checksum covers all that follows it. A sealed payload ends with
//! its tag.

use crate::cursor::Cursor;
use crate::seal::{Chain, TAG_BYTES};

pub(crate) const MARKER: [u8; 4] = [0xb7, 0x1f, 0xa3, 0x5e];
pub(crate) const HEAD_LEN: usize = 24;
/// Holds before and after decompression.
pub(crate) const MAX_PAYLOAD_LEN: usize = 1 << 17;
pub(crate) const AGENT_STREAM: u16 = u16::MAX;
pub(crate) const COMPRESSED: u16 = 1;
const SEALED: u16 = 2;
/// Its payload is no records, but the state of the seal after frames that have been left out.
pub(crate) const RESUMPTION: u16 = 4;
const CHECKED_FROM: usize = 8;

pub(crate) struct Frame<'a> {
    pub stream: u16,
    pub flags: u16,
    pub sequence: u64,
    pub payload: &'a [u8],
    pub tag: Option<u128>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ParseError {
    Incomplete,
    Invalid,
}

impl<'a> Frame<'a> {
    pub fn len(&self) -> usize {
        HEAD_LEN + self.payload.len() + self.tag.map_or(0, |_| TAG_BYTES)
    }

    /// What the agent's chain takes in of a frame's bytes. Its own frames get their tags from that.
    pub fn covered(stored: &[u8], with_tag: bool) -> &[u8] {
        &stored[CHECKED_FROM..stored.len() - if with_tag { 0 } else { TAG_BYTES }]
    }

    pub fn append_to(&self, out: &mut Vec<u8>, seed: u32, own: Option<&mut Chain>) {
        let (start, flags) = (out.len(), self.flags | self.tag.map_or(0, |_| SEALED));
        out.extend(MARKER);
        out.extend([0; 4]);
        out.extend(((self.len() - HEAD_LEN) as u32).to_le_bytes());
        out.extend(self.stream.to_le_bytes());
        out.extend(flags.to_le_bytes());
        out.extend(self.sequence.to_le_bytes());
        out.extend(self.payload);
        out.extend(self.tag.iter().flat_map(|tag| tag.to_le_bytes()));
        if let Some(own) = own {
            own.sign(Self::covered(&out[start..], self.stream != AGENT_STREAM));
            if self.stream == AGENT_STREAM {
                *out.last_chunk_mut().expect("it has a tag") = own.close_frame().to_le_bytes();
            }
        }
        let checksum = crc32c::crc32c_append(seed, &out[start + CHECKED_FROM..]);
        out[start + 4..start + CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
    }

    /// The frame at the start of `bytes`.
    pub fn parse(bytes: &'a [u8], seed: u32) -> Result<Self, ParseError> {
        if !MARKER.starts_with(&bytes[..bytes.len().min(MARKER.len())]) {
            return Err(ParseError::Invalid);
        }
        let mut cursor = Cursor::new(bytes);
        let mut word = || cursor.fixed64().ok_or(ParseError::Incomplete);
        let (checksum, shape, sequence) = ((word()? >> 32) as u32, word()?, word()?);
        let len = shape as u32 as usize;
        if len > MAX_PAYLOAD_LEN {
            return Err(ParseError::Invalid);
        }
        let payload = cursor.take(len).ok_or(ParseError::Incomplete)?;
        if checksum != crc32c::crc32c_append(seed, &bytes[CHECKED_FROM..HEAD_LEN + len]) {
            return Err(ParseError::Invalid);
        }
        let (lane, flags) = ((shape >> 32) as u16, (shape >> 48) as u16);
        let (payload, tag) = match payload.split_last_chunk() {
            _ if flags & SEALED == 0 => (payload, None),
            Some((payload, &tag)) => (payload, Some(u128::from_le_bytes(tag))),
            None => return Err(ParseError::Invalid),
        };
        Ok(Self { stream: lane, flags: flags & !SEALED, sequence, payload, tag })
    }

    /// Whether `bytes`, which seem to be cut short, are a whole frame whose length has been changed.
    pub fn has_wrong_length(bytes: &[u8], seed: u32) -> bool {
        let Some(len) = bytes.len().checked_sub(HEAD_LEN) else { return false };
        let mended =
            [&bytes[..CHECKED_FROM], &(len as u32).to_le_bytes(), &bytes[CHECKED_FROM + 4..]];
        Frame::parse(&mended.concat(), seed).is_ok()
    }
}
