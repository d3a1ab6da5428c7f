//! The start of a log: signature, version (u16), length (u32), JSON, and a CRC-32C of all that.

use std::io::Read;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Error;
use crate::seal::Seal;

const SIGNATURE: &[u8; 8] = b"\x89BTL\r\n\x1a\n";
const VERSION: u16 = 3;
const FIXED_LEN: usize = 14;
const MAX_JSON_LEN: usize = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub host: String,
    /// The kernel's boot id.
    pub boot: String,
    /// Random, and so unique to this recording.
    pub session: String,
    pub kernel: String,
    /// `host`, or `cgroup` and its path. Empty for a command and its descendants.
    #[serde(default)]
    pub scope: String,
    /// The boot clock when the recording began, and the wall clock at the same moment.
    pub boot_ns: u64,
    pub wall_ns: u64,
    /// How long a recorded flow may stand for its repeats; 0 if all were recorded.
    pub window_ns: u64,
    /// What this collector, on this kernel, does not see.
    pub blind_spots: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
    /// The SHA-256 of the header as it was first written, which is without a deferred seal's root.
    #[serde(skip)]
    pub digest: [u8; 32],
}

impl Header {
    /// What to add to the boot clock to get the wall clock.
    pub fn clock_offset_ns(&self) -> i128 {
        i128::from(self.wall_ns) - i128::from(self.boot_ns)
    }

    /// Of a sealed log that has been read. Nobody can seal another history that has the same.
    pub fn fingerprint(&self) -> Option<String> {
        self.seal.as_ref().map(|_| hex::encode(&self.digest[..16]))
    }

    /// As a reader will have it.
    pub fn with_digest(self) -> std::io::Result<Self> {
        Ok(Self { digest: Sha256::digest(self.to_bytes()?).into(), ..self })
    }

    pub fn matches_signature(bytes: &[u8]) -> bool {
        !bytes.is_empty() && SIGNATURE.starts_with(&bytes[..bytes.len().min(SIGNATURE.len())])
    }

    pub fn to_bytes(&self) -> std::io::Result<Vec<u8>> {
        Ok(encode_json(&serde_json::to_vec(self)?))
    }

    /// Changes the seal's root in an encoded header. It edits the text, so that unknown fields stay as they are.
    pub(crate) fn replace_root(bytes: &[u8], old: &str, new: &str) -> Option<Vec<u8>> {
        let json = str::from_utf8(bytes.get(FIXED_LEN..bytes.len().checked_sub(4)?)?).ok()?;
        let (before, after) = json.split_once(&format!(r#""root":"{old}""#))?;
        Some(encode_json(format!(r#"{before}"root":"{new}"{after}"#).as_bytes()))
    }

    /// Also returns the header's length.
    pub fn read(input: &mut impl Read) -> Result<(Self, usize), Error> {
        let mut bytes = Vec::new();
        input.by_ref().take(FIXED_LEN as u64).read_to_end(&mut bytes)?;
        if bytes.is_empty() {
            return Err(Error::Empty);
        }
        if !Self::matches_signature(&bytes) {
            return Err(Error::Foreign);
        }
        let Some(&[v0, v1, l0, l1, l2, l3]) = bytes.get(SIGNATURE.len()..) else {
            return Err(Error::HeaderCut(bytes.len()));
        };
        let version = u16::from_le_bytes([v0, v1]);
        if version != VERSION {
            return Err(Error::Version(version));
        }
        let json_len = u32::from_le_bytes([l0, l1, l2, l3]) as usize;
        if json_len > MAX_JSON_LEN {
            return Err(Error::HeaderTooLong);
        }
        input.by_ref().take(json_len as u64 + 4).read_to_end(&mut bytes)?;
        if bytes.len() < FIXED_LEN + json_len + 4 {
            return Err(Error::HeaderCut(bytes.len()));
        }
        let (covered, checksum) = bytes.split_at(FIXED_LEN + json_len);
        if checksum != crc32c::crc32c(covered).to_le_bytes() {
            return Err(Error::HeaderCorrupt);
        }
        let header: Self =
            serde_json::from_slice(&covered[FIXED_LEN..]).map_err(|_| Error::HeaderCorrupt)?;
        let deferred = header.seal.as_ref().filter(|seal| seal.commitment.is_some());
        let first_written = deferred.and_then(|seal| Self::replace_root(&bytes, &seal.root, ""));
        let digest = Sha256::digest(first_written.as_ref().unwrap_or(&bytes)).into();
        Ok((Self { digest, ..header }, bytes.len()))
    }

    /// Starts each frame's checksum, so that a frame fits no other log. Recorded text that looks
    /// like a frame then cannot be taken for one by a reader that is looking for the end of damage.
    pub(crate) fn checksum_seed(&self) -> u32 {
        crc32c::crc32c(self.session.as_bytes())
    }
}

fn encode_json(json: &[u8]) -> Vec<u8> {
    let len = (json.len() as u32).to_le_bytes();
    let mut bytes = [SIGNATURE, &VERSION.to_le_bytes()[..], &len, json].concat();
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    bytes
}
