use super::*;

const HEADER: &[u8] = b"header";

/// Takes pieces as the server does.
#[derive(Default)]
struct Server(Vec<(String, Vec<u8>, bool)>);

impl Server {
    fn take(&mut self, piece: &Piece) -> Option<u64> {
        if piece.offset == 0 && self.0.iter().all(|log| log.0 != piece.name) {
            self.0.push((piece.name.clone(), Vec::new(), false));
        }
        let Some((_, bytes, is_closed)) = self.0.iter_mut().find(|log| log.0 == piece.name) else {
            return Some(0);
        };
        if *is_closed {
            return None;
        }
        if piece.offset == bytes.len() as u64 {
            bytes.extend(&piece.bytes);
        }
        *is_closed = piece.is_last && piece.offset + piece.bytes.len() as u64 == bytes.len() as u64;
        Some(bytes.len() as u64)
    }

    fn step(&mut self, spool: &Spool, is_reply_lost: bool) -> bool {
        let Some(piece) = spool.next_piece(Instant::now() - PACE[1], Duration::ZERO).0 else {
            return false;
        };
        let received = self.take(&piece);
        if !is_reply_lost {
            spool.acknowledge(&piece, received);
        }
        true
    }

    fn drain(&mut self, spool: &Spool) {
        while self.step(spool, false) {}
    }
}

fn bytes_in(folder: &Path) -> u64 {
    let files =
        fs::read_dir(folder).unwrap().flat_map(|log| fs::read_dir(log.unwrap().path()).unwrap());
    files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn every_byte_arrives_once_through_crashes_and_lost_replies() {
    for seed in 0..20 {
        let (mut random, folder) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let (mut server, mut written) = (Server::default(), Vec::new());
        for _ in 0..4 {
            let spool = Spool::open(folder.path(), 1 << 20).unwrap();
            let (mut writer, mut log) =
                (spool.writer(LogKind::Btl, Sealing::Independent), HEADER.to_vec());
            writer.write_all(HEADER).unwrap();
            for _ in 0..random.usize(..12) {
                let bytes = Vec::from_iter((0..random.usize(1..20_000)).map(|_| random.u8(..)));
                writer.write_all(&bytes).unwrap();
                log.extend(bytes);
                if random.bool() {
                    server.step(&spool, random.bool());
                }
            }
            written.push(log);
        }
        server.drain(&Spool::open(folder.path(), 1 << 20).unwrap());
        assert!(server.0.iter().map(|log| &log.1).eq(&written), "seed {seed}");
        assert!(server.0.iter().all(|log| log.2) && bytes_in(folder.path()) == 0, "seed {seed}");
    }
}

#[test]
fn a_full_spool_holds_its_writer_up_and_stays_within_its_size() {
    let (folder, mut server) = (tempfile::tempdir().unwrap(), Server::default());
    let (spool, bytes) = (Spool::open(folder.path(), 64 << 10).unwrap(), vec![7; 500_000]);
    std::thread::scope(|threads| {
        let writer = threads.spawn(|| {
            [HEADER, &bytes]
                .iter()
                .try_fold(spool.writer(LogKind::Btl, Sealing::Independent), |mut to, bytes| {
                    to.write_all(bytes).map(|()| to)
                })
        });
        while !writer.is_finished() {
            let held = spool.inner.lock();
            assert!(bytes_in(folder.path()) <= (64 << 10) + 200);
            drop(held);
            server.step(&spool, false);
        }
    });
    server.drain(&spool);
    assert!(server.0[0].1 == [HEADER, &bytes].concat());
}

#[test]
fn a_server_that_has_lost_or_closed_a_log_gets_its_header_and_the_rest() {
    let (folder, mut server) = (tempfile::tempdir().unwrap(), Server::default());
    let spool = Spool::open(folder.path(), 64 << 10).unwrap();
    let mut writer = spool.writer(LogKind::Btl, Sealing::Independent);
    let mut send = |server: &mut Server, bytes: &[u8]| {
        writer.write_all(bytes).unwrap();
        server.drain(&spool);
    };
    send(&mut server, HEADER);
    send(&mut server, &[1; 30_000]);
    server.0[0].1.truncate(10);
    send(&mut server, b"restored");
    assert_eq!(server.0[1].1, b"headerrestored");
    server.0.clear();
    send(&mut server, b"new");
    server.0[0].2 = true;
    send(&mut server, b"closed");
    assert!(server.0.iter().map(|log| &log.1[..]).eq([&b"headernew"[..], b"headerclosed"]));
}

#[test]
fn without_a_disk_records_go_from_memory_and_a_lost_segment_is_skipped() {
    let (folder, mut server) = (tempfile::tempdir().unwrap(), Server::default());
    let spool = Spool::open(Path::new("/dev/null/spool"), 64 << 10).unwrap();
    let mut writer = spool.writer(LogKind::Audit, Sealing::Independent);
    writer.write_all(b"one\ntw").unwrap();
    server.step(&spool, false);
    assert_eq!(server.0.pop().unwrap().1, b"one\n");

    let spool = Spool::open(folder.path(), 64 << 10).unwrap();
    let (mut writer, parts) =
        (spool.writer(LogKind::Btl, Sealing::Independent), [[1; 8192], [2; 8192], [3; 8192]]);
    [HEADER, parts.as_flattened()].iter().for_each(|bytes| writer.write_all(bytes).unwrap());
    fs::write(folder.path().join("0000000000/0000000000002000"), [2]).unwrap();
    server.drain(&Spool::open(folder.path(), 64 << 10).unwrap());
    assert!(server.0[0].1 == [HEADER, &parts[0], &[2], &parts[2]].concat());
}
