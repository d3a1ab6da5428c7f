//! Tests a local store with missing, cut and changed files. It must either be refused or answer in full,
//! and its repair must either answer in full or show a gap. What a crash leaves must not count as damage.
//!
//! `MANIFEST`, `CURRENT`, the tables (`.sst`) and the write-ahead logs (`.log`) are RocksDB's
//! files. The store's own `WATERMARK` says how much of them was synced. A gap on the host `*` may
//! be any host's.

use std::fs;
use std::path::PathBuf;

use backtrail_graph::maintenance::{self, RepairReport};
use backtrail_graph::query::SearchQuery;
use backtrail_graph::retention;
use tempfile::TempDir;

use super::dir_snapshot::DirSnapshot;
use super::*;

const SLICES: u64 = 3;
const FILES_PER_SLICE: u64 = 400;
const ALL_FILES: usize = (SLICES * FILES_PER_SLICE) as usize;

/// Stores some of everything: slices, a journal, a piece of a stream, an original and a hold.
fn fill(graph: &Graph) {
    let mut source = open_source(graph, "log", SourceOrigin::Collector);
    for slice in 0..SLICES {
        let mut batch = Batch::default();
        let job = format!("job{slice}");
        add_object(&mut batch, &job, slice * HOUR + 1);
        for file in 0..FILES_PER_SLICE {
            let name = format!("/file-{slice}-{file}");
            add_object(&mut batch, &name, slice * HOUR + 2 + file);
            add_flow(&mut batch, &job, &name, slice * HOUR + 2 + file);
        }
        source.add(batch).unwrap();
    }
    source.finish().unwrap();
    let audit =
        Source { frames: 1, ..test_source::named_source(SourceOrigin::Import, "h", "audit") };
    graph.add_chunk(&audit, Span::ALWAYS, (0, 0), b"chunk".into()).unwrap();
    let original = OriginalPart {
        source: "log".into(),
        offset: 0,
        span: Span::ALWAYS,
        arrived: Time(1),
        bytes: b"original".into(),
    };
    graph
        .commit_inbox(vec![
            InboxOp::PutPiece { stream: "stream", offset: 0, bytes: b"piece".into() },
            InboxOp::PutOriginal(original),
        ])
        .unwrap();
    retention::add_hold(graph, &Hold::new("h".into(), None, None, "case".into())).unwrap();
}

/// The same contents, as three different histories leave them.
struct Snapshots {
    /// Everything is synced, and only in the write-ahead log.
    killed: DirSnapshot,
    /// The next writer has moved that into tables as it opened the store.
    recovered: DirSnapshot,
    /// The first writer has flushed everything, and has ended well.
    flushed: DirSnapshot,
}

fn snapshots() -> Snapshots {
    let data_dir = tempfile::tempdir().unwrap();
    let graph = Graph::open(data_dir.path()).unwrap();
    fill(&graph);
    let killed = DirSnapshot::capture(data_dir.path());
    graph.flush().unwrap();
    drop(graph);
    let reopened = killed.restore();
    drop(Graph::open(reopened.path()).unwrap());
    Snapshots {
        killed,
        recovered: DirSnapshot::capture(reopened.path()),
        flushed: DirSnapshot::capture(data_dir.path()),
    }
}

/// Returns each of the `Snapshots`, and each again without the watermark that release 0.1.0 did not write.
fn all_snapshots() -> Vec<DirSnapshot> {
    let Snapshots { killed, recovered, flushed } = snapshots();
    [killed, recovered, flushed]
        .into_iter()
        .flat_map(|snapshot| [snapshot.without("WATERMARK"), snapshot])
        .collect()
}

/// Returns how many of the files a search finds, and how many gaps it shows.
fn files_and_gaps(graph: &Graph) -> Result<(usize, usize)> {
    let search = SearchQuery { limit: 10_000, ..SearchQuery::new(vec![target("/file-*")]) };
    let found = query::search(graph, &search)?;
    Ok((found.nodes.len(), found.gaps.len()))
}

/// Asserts that the store has all that `fill` stored, and shows no gap.
#[track_caller]
fn assert_intact(graph: &Graph) {
    assert_eq!(files_and_gaps(graph).unwrap(), (ALL_FILES, 0));
    assert_eq!(node_labels(&trace_back(graph, "/file-2-7")), "file-2-7 job2");
    let audit = test_source::named_source(SourceOrigin::Import, "h", "audit");
    assert_eq!(graph.read_chunk(&graph.journal(&audit.key)[0]).unwrap(), b"chunk");
    assert_eq!(graph.read_piece("stream", 0).unwrap().unwrap(), b"piece");
    let (_, original) = graph.original_parts("log").unwrap().next().unwrap().unwrap();
    assert_eq!(original, b"original");
    assert_eq!(query::status(graph).unwrap().holds.len(), 1);
}

/// Asserts that both ways of opening the store report damage, and change nothing in it.
#[track_caller]
fn assert_refused(snapshot: &DirSnapshot, case: &str) {
    let data_dir = snapshot.restore();
    for open in [Graph::open_read_only, Graph::open] {
        let error = open(data_dir.path()).err().unwrap_or_else(|| panic!("{case}: it opened"));
        assert!(matches!(error, Error::Damaged(..)), "{case}: {error}");
        assert!(error.to_string().contains("backtrail repair"));
    }
    assert!(DirSnapshot::capture(data_dir.path()) == *snapshot, "{case}: it was changed");
    assert_eq!(fs::read_dir(data_dir.path()).unwrap().count(), 1);
}

/// Repairs a store, and opens the result. The directories must outlast the graph.
fn repair(snapshot: &DirSnapshot) -> (Graph, RepairReport, [TempDir; 2]) {
    let damaged = snapshot.restore();
    let scratch = tempfile::tempdir().unwrap();
    let new = tempfile::tempdir().unwrap();
    let report = maintenance::repair(damaged.path(), scratch.path(), new.path()).unwrap();
    assert!(DirSnapshot::capture(damaged.path()) == *snapshot);
    (Graph::open(new.path()).unwrap(), report, [scratch, new])
}

/// Returns the offsets at which the records of a small MANIFEST or write-ahead log start.
fn record_starts(file: &[u8]) -> Vec<usize> {
    // A header is a checksum (4 bytes), a length (2) and a type (1).
    const HEADER_BYTES: usize = 7;
    let next_start = |&start: &usize| {
        let payload_len = u16::from_le_bytes([file[start + 4], file[start + 5]]);
        let next = start + HEADER_BYTES + usize::from(payload_len);
        (next + HEADER_BYTES <= file.len()).then_some(next)
    };
    std::iter::successors(Some(0), next_start).collect()
}

#[test]
fn an_undamaged_store_opens_whole() {
    for snapshot in all_snapshots() {
        let data_dir = snapshot.restore();
        assert_intact(&Graph::open_read_only(data_dir.path()).unwrap());
        assert_intact(&Graph::open(data_dir.path()).unwrap());
    }
}

#[test]
fn a_store_that_lacks_a_file_is_refused_and_left_alone() {
    for snapshot in all_snapshots() {
        for name in ["CURRENT", "FORMAT", "MANIFEST", ".sst", ".log"]
            .iter()
            .flat_map(|substring| snapshot.names_containing(substring))
        {
            assert_refused(&snapshot.without(&name), &name);
            if !name.ends_with(".log") {
                assert_refused(&snapshot.truncated(&name, 0), &name);
            }
            if name.ends_with(".sst") {
                assert_refused(&snapshot.truncated(&name, snapshot.files[&name].len() - 1), &name);
            }
        }
    }
}

#[test]
fn a_store_whose_directory_is_gone_or_empty_is_refused() {
    let data_dir = tempfile::tempdir().unwrap();
    fill(&Graph::open(data_dir.path()).unwrap());
    let graph = data_dir.path().join("graph");
    fs::remove_dir_all(&graph).unwrap();
    assert!(matches!(Graph::open(data_dir.path()), Err(Error::Damaged(..))));
    assert!(!graph.exists());
    fs::create_dir(&graph).unwrap();
    assert!(matches!(Graph::open(data_dir.path()), Err(Error::Damaged(..))));
    assert!(matches!(Graph::open_read_only(data_dir.path()), Err(Error::Damaged(..))));
}

#[test]
fn a_cut_manifest_is_refused_unless_nothing_is_lost() {
    for snapshot in all_snapshots() {
        let name = snapshot.largest("MANIFEST");
        for len in record_starts(&snapshot.files[&name])
            .into_iter()
            .flat_map(|start| [start, start + 3, start + 8])
        {
            let cut = snapshot.truncated(&name, len);
            let data_dir = cut.restore();
            match Graph::open_read_only(data_dir.path()) {
                Ok(graph) if !snapshot.files.contains_key("WATERMARK") => assert_intact(&graph),
                _ => assert_refused(&cut, &format!("{len} bytes of {name}")),
            }
        }
        assert_refused(&snapshot.flipped(&name, snapshot.files[&name].len() / 2), "a changed byte");
    }
}

#[test]
fn a_write_ahead_log_that_lacks_synced_writes_is_refused() {
    let snapshot = snapshots().killed;
    let name = snapshot.largest(".log");
    let len = snapshot.files[&name].len();
    for offset in [0, 4, 5, 6, 40, len / 3, len / 2, len - 1] {
        assert_refused(&snapshot.truncated(&name, offset), &format!("cut at {offset}"));
        let flipped = snapshot.flipped(&name, offset);
        assert_refused(&flipped, &format!("changed at {offset}"));
        assert_refused(
            &flipped.without("WATERMARK"),
            &format!("changed at {offset}, no watermark"),
        );
    }
    assert_refused(
        &snapshot.truncated(&name, record_starts(&snapshot.files[&name][..9000])[1]),
        "cut between records",
    );
    let zeroed = snapshot.edited(&name, |bytes| bytes[4096..8192].fill(0));
    assert_refused(&zeroed, "zeros");
    assert_refused(&zeroed.without("WATERMARK"), "zeros, no watermark");
}

#[test]
fn what_a_crash_does_to_unsynced_writes_is_no_damage() {
    let data_dir = tempfile::tempdir().unwrap();
    let graph = Graph::open(data_dir.path()).unwrap();
    fill(&graph);
    let synced = DirSnapshot::capture(data_dir.path());
    let name = synced.largest(".log");
    let start = synced.files[&name].len();
    for round in 0..3 {
        let mut batch = Batch::default();
        for file in 0..300 {
            add_object(&mut batch, &format!("/late-{round}-{file}"), 1);
        }
        graph.write_batch(batch).unwrap();
    }
    let snapshot = DirSnapshot::capture(data_dir.path());
    let page = start.next_multiple_of(4096);
    let torn = [
        snapshot.truncated(&name, start + 3),
        snapshot.truncated(&name, start + 500),
        snapshot.truncated(&name, start + 500).without("WATERMARK"),
        snapshot.edited(&name, |bytes| bytes[start..].fill(0)),
        snapshot.edited(&name, |bytes| bytes[page..].fill(0)).without("WATERMARK"),
        snapshot.edited(&name, |bytes| bytes[page..page + 4096].fill(0)),
        snapshot.truncated("WATERMARK", 0),
        snapshot
            // This appends a record that announces 90 bytes, and has only one.
            .edited(&snapshot.largest("MANIFEST"), |bytes| bytes.extend([1, 2, 3, 4, 90, 0, 1, 7])),
    ];
    for snapshot in torn {
        let data_dir = snapshot.restore();
        assert_intact(&Graph::open_read_only(data_dir.path()).unwrap());
        assert_intact(&Graph::open(data_dir.path()).unwrap());
        assert_intact(&Graph::open_read_only(data_dir.path()).unwrap());
    }
}

#[test]
fn a_creation_that_was_cut_short_is_begun_again() {
    let data_dir = tempfile::tempdir().unwrap();
    drop(Graph::open(data_dir.path()).unwrap());
    let snapshot = DirSnapshot::capture(data_dir.path()).without("WATERMARK");
    let manifest = snapshot.largest("MANIFEST");
    let last_family = *record_starts(&snapshot.files[&manifest]).last().unwrap();
    for snapshot in [
        DirSnapshot::default(),
        snapshot.without("CURRENT"),
        snapshot.truncated(&manifest, last_family),
    ] {
        let data_dir = snapshot.restore();
        assert!(matches!(Graph::open_read_only(data_dir.path()), Err(Error::NoStore(_))));
        fill(&Graph::open(data_dir.path()).unwrap());
        assert_intact(&Graph::open_read_only(data_dir.path()).unwrap());
    }
}

#[test]
fn a_reader_beside_a_writer_never_sees_damage() {
    let data_dir = tempfile::tempdir().unwrap();
    fill(&Graph::open(data_dir.path()).unwrap());
    let path = PathBuf::from(data_dir.path());
    let writer = std::thread::spawn(move || {
        for round in 0..30 {
            let graph = Graph::open(&path).unwrap();
            for step in 0..2 {
                let mut batch = Batch::default();
                add_object(&mut batch, &format!("/late-{round}-{step}"), 1);
                graph.write_batch(batch).unwrap();
                if step == 0 { graph.flush() } else { graph.sync() }.unwrap();
            }
        }
    });
    while !writer.is_finished() {
        match Graph::open_read_only(data_dir.path()) {
            // This writer does little but flush, so the reader may run out of attempts.
            Err(Error::Locked(_)) => {}
            opened => {
                assert_eq!(opened.unwrap().read_piece("stream", 0).unwrap().unwrap(), b"piece")
            }
        }
    }
    writer.join().unwrap();
}

#[test]
fn a_repair_shows_no_gap_if_it_can_tell_that_nothing_is_lost() {
    let Snapshots { killed, flushed, .. } = snapshots();
    for snapshot in [
        killed.without("CURRENT"),
        flushed.without("CURRENT"),
        flushed.without("FORMAT").without("WATERMARK"),
        flushed.without(&flushed.table_of("terms")),
        flushed.flipped(&flushed.table_of("objects"), 10),
    ] {
        let (graph, _, _dirs) = repair(&snapshot);
        assert_intact(&graph);
    }
}

#[test]
fn a_repair_that_cannot_tell_what_is_lost_saves_the_rest_and_shows_a_gap() {
    let Snapshots { killed, flushed, .. } = snapshots();
    let manifest = flushed.largest("MANIFEST");
    let wal = killed.largest(".log");
    let per_slice = FILES_PER_SLICE as usize;
    for (snapshot, files) in [
        (flushed.truncated(&manifest, flushed.files[&manifest].len() * 3 / 4), ALL_FILES),
        (flushed.without(&manifest), ALL_FILES),
        (flushed.without(&flushed.table_of("default")), ALL_FILES),
        (killed.truncated(&wal, killed.files[&wal].len() / 2), per_slice),
        (killed.flipped(&wal, killed.files[&wal].len() / 2), 2 * per_slice),
        (killed.without(&wal), 0),
    ] {
        let (graph, report, _dirs) = repair(&snapshot);
        assert!(report.has_unknown_losses);
        let (found_files, _) = files_and_gaps(&graph).unwrap();
        assert_eq!(found_files, files);
        let (backup, _location) = new_store();
        maintenance::copy(&graph, &backup).unwrap();
        for graph in [&graph, &backup] {
            assert!(query::status(graph).unwrap().gaps.iter().any(|gap| gap.host == "*"));
            assert!(
                files == 0 || trace_back(graph, "/file-0-7").gaps.iter().any(|gap| gap.host == "*")
            );
        }
    }
}

#[test]
fn a_bad_block_costs_only_its_slice_until_a_restore_brings_that_back() {
    let snapshot = snapshots().flushed;
    let backup = snapshot.restore();
    let backup = Graph::open_read_only(backup.path()).unwrap();
    let pages = snapshot.table_of("pages");
    let middle = snapshot.files[&pages].len() / 2;
    let flipped = snapshot.flipped(&pages, middle);
    let damaged = flipped.restore();
    let verified = Graph::open_read_only(damaged.path()).unwrap().verify_checksums();
    assert!(matches!(verified, Err(Error::Damaged(..))));

    for snapshot in [flipped, snapshot.truncated(&pages, middle)] {
        let (graph, report, _dirs) = repair(&snapshot);
        assert!(
            report.slices > 0 && report.lost_slices > 0 && !report.has_unknown_losses,
            "{report:?}"
        );
        let files = report.slices * FILES_PER_SLICE as usize;
        assert_eq!(files_and_gaps(&graph).unwrap(), (files, report.lost_slices));
        maintenance::copy(&backup, &graph).unwrap();
        assert_intact(&graph);
    }
}

#[test]
fn tables_have_the_format_that_every_supported_rocksdb_reads() {
    const XXH3: u8 = 4;
    const BLOCK_BASED_MAGIC: u64 = 0x88e2_41b7_85f4_cff7;
    let Snapshots { recovered, flushed, .. } = snapshots();
    for snapshot in [recovered, flushed] {
        let tables = snapshot.names_containing(".sst");
        assert_eq!(tables.len(), 6);
        for name in tables {
            // A footer has the type of checksum, two block positions, the format version and a
            // magic number.
            let footer: &[u8; 53] = snapshot.files[&name].last_chunk().unwrap();
            assert_eq!(footer[0], XXH3);
            assert_eq!(footer[41..45], 5_u32.to_le_bytes());
            assert_eq!(footer[45..], BLOCK_BASED_MAGIC.to_le_bytes());
        }
    }
}
