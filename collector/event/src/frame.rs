//! Encodes and parses the frames that follow a log's header.
//!
//! A frame is a marker (4 bytes), a checksum (u32), the payload's length (u32), a stream (u16),
//! flags (u16), a sequence number within the stream (u64) and the payload. The checksum covers all
//! that follows it, and a sealed payload ends with its tag. Frames are only appended, so a crash
//! leaves at most one unfinished frame, at the end.
//!
//! A *stream* is the frames of one per-CPU buffer, or those of the *agent*, which here is any
//! recorder's user-space side. A *tag* authenticates a frame in a sealed log.

use crate::cursor::Cursor;
use crate::seal::Chain;

pub(crate) const MARKER: [u8; 4] = [0xb7, 0x1f, 0xa3, 0x5e];
pub(crate) const HEAD_LEN: usize = 24;
/// The length of a sealed frame's authentication tag.
pub(crate) const TAG_BYTES: usize = 16;
/// The limit on a payload, both before and after decompression.
pub(crate) const MAX_PAYLOAD_LEN: usize = 1 << 17;
/// The stream of the records that the agent writes. Every other stream is one per-CPU buffer's.
pub(crate) const AGENT_STREAM: u16 = u16::MAX;

/// Flag: the records are compressed with zstd.
pub(crate) const COMPRESSED: u16 = 1;
/// Flag: the payload ends with a tag.
const SEALED: u16 = 2;
/// Flag: the payload has no records, but the state of the seal after frames that were left out.
pub(crate) const RESUMPTION: u16 = 4;

const CHECKSUM_OFFSET: usize = 4;
/// The offset of the payload's length, where the checksum and the seal begin to cover a frame.
const LEN_OFFSET: usize = 8;

pub(crate) struct Frame<'a> {
    pub stream: u16,
    /// The flags other than `SEALED`, for which `tag` stands.
    pub flags: u16,
    pub sequence: u64,
    /// The payload without its tag.
    pub payload: &'a [u8],
    pub tag: Option<u128>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ParseError {
    /// The bytes may be the start of a frame.
    Incomplete,
    Invalid,
}

impl<'a> Frame<'a> {
    pub fn encoded_len(&self) -> usize {
        HEAD_LEN + self.payload.len() + self.tag.map_or(0, |_| TAG_BYTES)
    }

    /// Returns the part of this frame's `encoded` form that the agent's chain signs.
    ///
    /// The tag of a frame of the agent's stream is left out, because it is the result of signing.
    pub fn signed_bytes<'b>(&self, encoded: &'b [u8]) -> &'b [u8] {
        let unsigned_len = if self.stream == AGENT_STREAM { TAG_BYTES } else { 0 };
        &encoded[LEN_OFFSET..encoded.len() - unsigned_len]
    }

    /// Encodes the frame at the end of `out`.
    ///
    /// In a sealed log, `agent_chain` signs the frame. A frame of the agent's stream must then
    /// have a placeholder tag, which is replaced by the real one.
    pub fn append_to(
        &self,
        out: &mut Vec<u8>,
        checksum_seed: u32,
        agent_chain: Option<&mut Chain>,
    ) {
        let start = out.len();
        let flags = self.flags | self.tag.map_or(0, |_| SEALED);
        out.extend(MARKER);
        out.extend([0; 4]);
        out.extend(((self.encoded_len() - HEAD_LEN) as u32).to_le_bytes());
        out.extend(self.stream.to_le_bytes());
        out.extend(flags.to_le_bytes());
        out.extend(self.sequence.to_le_bytes());
        out.extend(self.payload);
        if let Some(tag) = self.tag {
            out.extend(tag.to_le_bytes());
        }

        let encoded = &mut out[start..];
        if let Some(chain) = agent_chain {
            chain.sign(self.signed_bytes(encoded));
            if self.stream == AGENT_STREAM {
                let tag = encoded.last_chunk_mut().expect("a sealed frame has a tag");
                *tag = chain.close_frame().to_le_bytes();
            }
        }
        let checksum = crc32c::crc32c_append(checksum_seed, &encoded[LEN_OFFSET..]);
        encoded[CHECKSUM_OFFSET..LEN_OFFSET].copy_from_slice(&checksum.to_le_bytes());
    }

    /// Parses the frame at the start of `bytes`.
    pub fn parse(bytes: &'a [u8], checksum_seed: u32) -> Result<Self, ParseError> {
        if !MARKER.starts_with(&bytes[..bytes.len().min(MARKER.len())]) {
            return Err(ParseError::Invalid);
        }
        if bytes.len() < HEAD_LEN {
            return Err(ParseError::Incomplete);
        }
        let mut cursor = Cursor::new(&bytes[CHECKSUM_OFFSET..]);
        let checksum = u32::from_le_bytes(head_field(&mut cursor));
        let len = u32::from_le_bytes(head_field(&mut cursor)) as usize;
        let stream = u16::from_le_bytes(head_field(&mut cursor));
        let flags = u16::from_le_bytes(head_field(&mut cursor));
        let sequence = u64::from_le_bytes(head_field(&mut cursor));
        if len > MAX_PAYLOAD_LEN {
            return Err(ParseError::Invalid);
        }
        let mut payload = cursor.take(len).ok_or(ParseError::Incomplete)?;
        if checksum != crc32c::crc32c_append(checksum_seed, &bytes[LEN_OFFSET..HEAD_LEN + len]) {
            return Err(ParseError::Invalid);
        }
        let mut tag = None;
        if flags & SEALED != 0 {
            let (records, &tag_bytes) = payload.split_last_chunk().ok_or(ParseError::Invalid)?;
            payload = records;
            tag = Some(u128::from_le_bytes(tag_bytes));
        }
        Ok(Self { stream, flags: flags & !SEALED, sequence, payload, tag })
    }

    /// Returns whether `bytes`, which seem to be cut short, are a whole frame whose length field has
    /// been changed.
    pub fn has_wrong_length(bytes: &[u8], checksum_seed: u32) -> bool {
        let Some(len) = bytes.len().checked_sub(HEAD_LEN) else { return false };
        let mut repaired = bytes.to_vec();
        repaired[LEN_OFFSET..LEN_OFFSET + 4].copy_from_slice(&(len as u32).to_le_bytes());
        Frame::parse(&repaired, checksum_seed).is_ok()
    }
}

fn head_field<const LEN: usize>(cursor: &mut Cursor<'_>) -> [u8; LEN] {
    cursor.array().expect("the length of the head has been checked")
}
