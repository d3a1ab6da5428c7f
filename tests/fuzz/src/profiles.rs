//! Fuzzes the reader of behaviour profiles.

use backtrail_profile::ProfileDir;

use crate::fixtures::temp_dir;

/// The start of a valid profile file, up to its compressed body.
const HEADER: &[u8] = b"\x89BTP\r\n\x1a\n\x01\0\0";

/// Takes the input as a profile's uncompressed body. It gets a valid header and checksum, so that
/// mutations reach the decoder.
pub fn fuzz_profile(body: &[u8]) -> usize {
    let mut file = HEADER.to_vec();
    file.extend(zstd::bulk::compress(body, 1).expect("the level is valid"));
    file.extend(crc32c::crc32c(&file).to_le_bytes());
    let dir = temp_dir();
    let name = format!("{}.profile", "0".repeat(64));
    std::fs::write(dir.path().join(name), file).expect("/dev/shm has room");

    let mut status_bytes = 0;
    let result = ProfileDir::open(dir.path()).and_then(|mut profiles| {
        profiles.for_each(|profile| {
            status_bytes += serde_json::json!(profile.status()).to_string().len();
        })
    });
    result.expect("an invalid profile is set aside, and is not an error");
    status_bytes
}
