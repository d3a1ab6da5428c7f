//! Tests the spool against a fake server, with crashes, lost replies, lost data and a failing disk.

use super::*;

const HEADER: &[u8] = b"header";

/// Accepts chunks by the same rules as the real server.
#[derive(Default)]
struct FakeServer {
    logs: Vec<ReceivedLog>,
}

struct ReceivedLog {
    name: String,
    bytes: Vec<u8>,
    is_closed: bool,
}

impl FakeServer {
    /// Returns the number of bytes that the server has of the log, or `None` if the log is closed.
    fn receive(&mut self, chunk: &Chunk) -> Option<u64> {
        if chunk.offset == 0 && self.logs.iter().all(|log| log.name != chunk.log_name) {
            let name = chunk.log_name.clone();
            self.logs.push(ReceivedLog { name, bytes: Vec::new(), is_closed: false });
        }
        let Some(log) = self.logs.iter_mut().find(|log| log.name == chunk.log_name) else {
            return Some(0);
        };
        if log.is_closed {
            return None;
        }
        if chunk.offset == log.bytes.len() as u64 {
            log.bytes.extend(&chunk.bytes);
        }
        let received = log.bytes.len() as u64;
        log.is_closed = chunk.is_last && chunk.offset + chunk.bytes.len() as u64 == received;
        Some(received)
    }

    /// Takes one chunk from the spool without waiting. Returns false if the spool has none.
    fn take_chunk(&mut self, spool: &Spool, is_reply_lost: bool) -> bool {
        let (chunk, _) = spool.next_chunk(Instant::now() - MAX_UPLOAD_INTERVAL, Duration::ZERO);
        let Some(chunk) = chunk else { return false };
        let received = self.receive(&chunk);
        if !is_reply_lost {
            spool.acknowledge(&chunk, received);
        }
        true
    }

    fn drain(&mut self, spool: &Spool) {
        while self.take_chunk(spool, false) {}
    }
}

/// Returns the total size of the files in a spool's directory.
fn bytes_in(dir: &Path) -> u64 {
    let files =
        fs::read_dir(dir).unwrap().flat_map(|log| fs::read_dir(log.unwrap().path()).unwrap());
    files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn every_byte_arrives_once_through_crashes_and_lost_replies() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let dir = tempfile::tempdir().unwrap();
        let mut server = FakeServer::default();
        let mut written = Vec::new();
        // Each run ends as a crash does: its spool is dropped without being closed.
        for _ in 0..4 {
            let spool = Spool::open(dir.path(), 1 << 20).unwrap();
            let mut writer = spool.writer(LogKind::Btl, Sealing::Independent);
            let mut log = HEADER.to_vec();
            writer.write_all(HEADER).unwrap();
            for _ in 0..rng.usize(..12) {
                let bytes: Vec<_> = (0..rng.usize(1..20_000)).map(|_| rng.u8(..)).collect();
                writer.write_all(&bytes).unwrap();
                log.extend(bytes);
                if rng.bool() {
                    server.take_chunk(&spool, rng.bool());
                }
            }
            written.push(log);
        }
        server.drain(&Spool::open(dir.path(), 1 << 20).unwrap());
        assert!(server.logs.iter().map(|log| &log.bytes).eq(&written), "seed {seed}");
        assert!(
            server.logs.iter().all(|log| log.is_closed) && bytes_in(dir.path()) == 0,
            "seed {seed}"
        );
    }
}

#[test]
fn a_full_spool_holds_its_writer_up_and_stays_within_its_size() {
    let dir = tempfile::tempdir().unwrap();
    let mut server = FakeServer::default();
    let spool = Spool::open(dir.path(), 64 << 10).unwrap();
    let bytes = vec![7; 500_000];
    std::thread::scope(|threads| {
        let writing = threads.spawn(|| {
            let mut writer = spool.writer(LogKind::Btl, Sealing::Independent);
            writer.write_all(HEADER).unwrap();
            writer.write_all(&bytes).unwrap();
        });
        while !writing.is_finished() {
            // The lock keeps the files from changing while they are measured.
            let guard = spool.inner.lock();
            // The 200 bytes allow for `log.json`.
            assert!(bytes_in(dir.path()) <= (64 << 10) + 200);
            drop(guard);
            server.take_chunk(&spool, false);
        }
    });
    server.drain(&spool);
    assert!(server.logs[0].bytes == [HEADER, &bytes].concat());
}

#[test]
fn a_server_that_has_lost_or_closed_a_log_gets_its_header_and_the_rest() {
    let dir = tempfile::tempdir().unwrap();
    let mut server = FakeServer::default();
    let spool = Spool::open(dir.path(), 64 << 10).unwrap();
    let mut writer = spool.writer(LogKind::Btl, Sealing::Independent);
    let mut send = |server: &mut FakeServer, bytes: &[u8]| {
        writer.write_all(bytes).unwrap();
        server.drain(&spool);
    };
    send(&mut server, HEADER);
    send(&mut server, &[1; 30_000]);
    server.logs[0].bytes.truncate(10);
    send(&mut server, b"restored");
    assert_eq!(server.logs[1].bytes, b"headerrestored");
    server.logs.clear();
    send(&mut server, b"new");
    server.logs[0].is_closed = true;
    send(&mut server, b"closed");
    assert!(server.logs.iter().map(|log| &log.bytes[..]).eq([&b"headernew"[..], b"headerclosed"]));
}

#[test]
fn without_a_disk_records_go_from_memory_and_a_lost_segment_is_skipped() {
    let mut server = FakeServer::default();
    let spool = Spool::open(Path::new("/dev/null/spool"), 64 << 10).unwrap();
    let mut writer = spool.writer(LogKind::Audit, Sealing::Independent);
    writer.write_all(b"one\ntw").unwrap();
    server.take_chunk(&spool, false);
    assert_eq!(server.logs.pop().unwrap().bytes, b"one\n");

    let dir = tempfile::tempdir().unwrap();
    let spool = Spool::open(dir.path(), 64 << 10).unwrap();
    let mut writer = spool.writer(LogKind::Btl, Sealing::Independent);
    // A segment is an eighth of the spool's capacity, and is named by its position in hexadecimal.
    let segments = [[1; 8192], [2; 8192], [3; 8192]];
    writer.write_all(HEADER).unwrap();
    writer.write_all(segments.as_flattened()).unwrap();
    // The second segment is cut to one byte.
    fs::write(dir.path().join("0000000000/0000000000002000"), [2]).unwrap();
    server.drain(&Spool::open(dir.path(), 64 << 10).unwrap());
    assert!(server.logs[0].bytes == [HEADER, &segments[0], &[2], &segments[2]].concat());
}
