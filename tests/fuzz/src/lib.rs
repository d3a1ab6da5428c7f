//! What `make fuzz` feeds its inputs to. Each folder of `seeds` is a format.

mod logs;
mod records;
mod requests;

use backtrail_event::seal::SecretKey;
use backtrail_graph::Graph;
use backtrail_profile::ProfileDir;
use tempfile::TempDir;

const DEMO: &[u8] = include_bytes!("../../../packaging/scripts/demo.btl");

thread_local! {
    static KEY: SecretKey = SecretKey::generate();
}

/// Returns how much came of the input, which is more than 0 if it was understood.
pub fn read(format: &str, bytes: &[u8]) -> usize {
    match format {
        "btl" => logs::recording(bytes),
        "records" => records::import(bytes),
        "uploads" => records::upload(bytes),
        "alerts" => requests::alerts(bytes),
        "questions" => requests::question(bytes),
        "profiles" => profile(bytes),
        _ => logs::sensor(bytes),
    }
}

fn scratch() -> TempDir {
    tempfile::tempdir_in("/dev/shm").expect("there is shared memory")
}

fn new_store() -> (Graph, TempDir) {
    let folder = scratch();
    (Graph::open(folder.path()).expect("the folder is empty"), folder)
}

/// The input is a file's body, which gets a good head and checksum.
fn profile(body: &[u8]) -> usize {
    let (folder, mut count) = (scratch(), 0);
    let mut bytes = b"\x89BTP\r\n\x1a\n\x01\0\0".to_vec();
    bytes.extend(zstd::bulk::compress(body, 1).expect("it has room"));
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    let name = format!("{}.profile", "0".repeat(64));
    std::fs::write(folder.path().join(name), bytes).expect("it has room");
    let listed = ProfileDir::open(folder.path()).and_then(|mut folder| {
        folder.for_each(|profile| count += serde_json::json!(profile.status()).to_string().len())
    });
    listed.map(|()| count).expect("a bad profile is only set aside")
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn every_seed_is_understood() {
        let formats = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/seeds")).unwrap();
        let formats = Vec::from_iter(formats.map(Result::unwrap));
        assert_eq!(formats.len(), 11);
        for format in formats {
            for seed in fs::read_dir(format.path()).unwrap().map(|seed| seed.unwrap().path()) {
                let bytes = fs::read(&seed).unwrap();
                assert!(super::read(format.file_name().to_str().unwrap(), &bytes) > 0, "{seed:?}");
            }
        }
    }
}
