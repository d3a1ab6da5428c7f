//! The header that starts a log: a signature (8 bytes), the format's version (u16), the length of
//! the JSON (u32), the JSON, and a CRC-32C of all that.
//!
//! The header is written once, before any frame. A log whose header is cut short or corrupt cannot
//! be read at all.
//!
//! A seal is *deferred* if its verifier's key was not known at the start. Its encrypted root secret
//! is then filled in later, in the copy that is uploaded.

use std::io::Read;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Error;
use crate::seal::Seal;

/// As in PNG's signature, the bytes around the name show whether a copy was mangled as text.
const SIGNATURE: &[u8; 8] = b"\x89BTL\r\n\x1a\n";
const VERSION: u16 = 3;
/// The length of the fields before the JSON.
const FIXED_LEN: usize = 14;
const CHECKSUM_LEN: usize = 4;
const MAX_JSON_LEN: usize = 1 << 20;

/// Describes one recording. The fields' names are the keys of the JSON, so they never change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub host: String,
    /// The kernel's boot id.
    pub boot: String,
    /// A random id that is unique to this recording.
    pub session: String,
    pub kernel: String,
    /// The scope is `host`, or `cgroup` and its path. It is empty for a command and its
    /// descendants.
    #[serde(default)]
    pub scope: String,
    /// The boot clock when the recording began.
    pub boot_ns: u64,
    /// The wall clock at the same moment as `boot_ns`.
    pub wall_ns: u64,
    /// The time for which a recorded flow may stand for its repeats, or 0 if all were recorded.
    pub window_ns: u64,
    /// Sentences that say what this collector, on this kernel, does not see.
    pub blind_spots: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seal: Option<Seal>,
    /// The SHA-256 of the header as it was first written, which is without a deferred seal's root.
    #[serde(skip)]
    pub digest: [u8; 32],
}

impl Header {
    /// Returns the number to add to the boot clock to get the wall clock.
    pub fn clock_offset_ns(&self) -> i128 {
        i128::from(self.wall_ns) - i128::from(self.boot_ns)
    }

    /// Returns the fingerprint of a sealed log. Nobody can seal another history with the same
    /// fingerprint. The header must have its `digest`, from `read` or `with_digest`.
    pub fn fingerprint(&self) -> Option<String> {
        self.seal.as_ref().map(|_| hex::encode(&self.digest[..16]))
    }

    /// Fills in the `digest` that a reader of this header will compute.
    pub fn with_digest(self) -> std::io::Result<Self> {
        Ok(Self { digest: Sha256::digest(self.to_bytes()?).into(), ..self })
    }

    /// Returns whether `bytes` could be the start of a log, even if they are shorter than the
    /// signature.
    pub fn matches_signature(bytes: &[u8]) -> bool {
        !bytes.is_empty() && SIGNATURE.starts_with(&bytes[..bytes.len().min(SIGNATURE.len())])
    }

    pub fn to_bytes(&self) -> std::io::Result<Vec<u8>> {
        Ok(encode_json(&serde_json::to_vec(self)?))
    }

    /// Changes the seal's root in an encoded header. This edits the JSON as text, so that unknown
    /// fields stay as they are.
    pub(crate) fn replace_root(bytes: &[u8], old: &str, new: &str) -> Option<Vec<u8>> {
        let json =
            str::from_utf8(bytes.get(FIXED_LEN..bytes.len().checked_sub(CHECKSUM_LEN)?)?).ok()?;
        let (before, after) = json.split_once(&format!(r#""root":"{old}""#))?;
        Some(encode_json(format!(r#"{before}"root":"{new}"{after}"#).as_bytes()))
    }

    /// Reads a header, and returns it with its length in bytes.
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
        input.by_ref().take((json_len + CHECKSUM_LEN) as u64).read_to_end(&mut bytes)?;
        if bytes.len() < FIXED_LEN + json_len + CHECKSUM_LEN {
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

    /// Returns the initial value of each frame's checksum, which ties the frames to this log. A
    /// reader that looks for the end of damage then cannot mistake recorded text for a frame.
    pub(crate) fn checksum_seed(&self) -> u32 {
        crc32c::crc32c(self.session.as_bytes())
    }
}

/// Adds the signature, the version, the length and the checksum to a header's JSON.
fn encode_json(json: &[u8]) -> Vec<u8> {
    let len = (json.len() as u32).to_le_bytes();
    let mut bytes = [SIGNATURE, &VERSION.to_le_bytes()[..], &len, json].concat();
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    bytes
}
