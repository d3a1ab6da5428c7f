//! Damaged files: a store is refused or answers in full, and its repair answers in full or shows a gap.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use backtrail_graph::query::SearchQuery;
use backtrail_graph::retention::{self, RepairReport};
use tempfile::TempDir;

use super::*;

const SLICES: u64 = 3;
const FILES_PER_SLICE: u64 = 400;
const ALL_FILES: usize = (SLICES * FILES_PER_SLICE) as usize;

/// The contents of a graph's directory, by file name.
#[derive(Clone, PartialEq)]
struct DirSnapshot(BTreeMap<String, Vec<u8>>);

impl DirSnapshot {
    fn capture(data: &Path) -> Self {
        let read = |entry: std::io::Result<fs::DirEntry>| {
            let entry = entry.unwrap();
            (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
        };
        Self(fs::read_dir(data.join("graph")).unwrap().map(read).collect())
    }

    fn restore(&self) -> TempDir {
        let data = tempfile::tempdir().unwrap();
        fs::create_dir(data.path().join("graph")).unwrap();
        for (name, bytes) in &self.0 {
            fs::write(data.path().join("graph").join(name), bytes).unwrap();
        }
        data
    }

    fn names_containing(&self, part: &str) -> Vec<String> {
        self.0.keys().filter(|name| name.contains(part)).cloned().collect()
    }

    fn largest(&self, part: &str) -> String {
        self.names_containing(part).into_iter().max_by_key(|name| self.0[name].len()).unwrap()
    }

    /// Finds a table by the name of its column family, which is among its properties.
    fn table_of(&self, family: &str) -> String {
        let property = format!("name{family}");
        let has_it =
            |name: &String| memchr::memmem::find(&self.0[name], property.as_bytes()).is_some();
        self.names_containing(".sst").into_iter().find(has_it).unwrap()
    }

    fn without(&self, name: &str) -> Self {
        let mut image = self.clone();
        image.0.remove(name).unwrap();
        image
    }

    fn edited(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut image = self.clone();
        edit(image.0.get_mut(name).unwrap());
        image
    }

    fn truncated(&self, name: &str, len: usize) -> Self {
        self.edited(name, |bytes| bytes.truncate(len))
    }

    fn flipped(&self, name: &str, offset: usize) -> Self {
        self.edited(name, |bytes| bytes[offset] ^= 0x55)
    }
}

fn fill(graph: &Graph) {
    let mut log = open_source(graph, "log", SourceOrigin::Collector);
    for slice in 0..SLICES {
        let mut batch = Batch::default();
        let job = format!("job{slice}");
        add_object(&mut batch, &job, slice * HOUR + 1);
        for file in 0..FILES_PER_SLICE {
            let name = format!("/file-{slice}-{file}");
            add_object(&mut batch, &name, slice * HOUR + 2 + file);
            add_flow(&mut batch, &job, &name, slice * HOUR + 2 + file);
        }
        log.add(batch).unwrap();
    }
    log.finish().unwrap();
    let audit = Source { frames: 1, ..log::named(SourceOrigin::Import, "h", "audit") };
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
            InboxOp::PutPiece("stream", 0, b"piece".into()),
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
    let data = tempfile::tempdir().unwrap();
    let graph = Graph::open(data.path()).unwrap();
    fill(&graph);
    let killed = DirSnapshot::capture(data.path());
    graph.flush().unwrap();
    drop(graph);
    let reopened = killed.restore();
    drop(Graph::open(reopened.path()).unwrap());
    Snapshots {
        killed,
        recovered: DirSnapshot::capture(reopened.path()),
        flushed: DirSnapshot::capture(data.path()),
    }
}

/// Each of those, and each again without the watermark that release 0.1.0 did not write.
fn all_snapshots() -> Vec<DirSnapshot> {
    let Snapshots { killed, recovered, flushed: settled } = snapshots();
    [killed, recovered, settled].into_iter().flat_map(|it| [it.without("WATERMARK"), it]).collect()
}

/// Returns how many of the files a search finds, and how many gaps it shows.
fn search(graph: &Graph) -> Result<(usize, usize)> {
    let found = query::search(
        graph,
        &SearchQuery { limit: 10_000, ..SearchQuery::new(vec![target("/file-*")]) },
    )?;
    Ok((found.nodes.len(), found.gaps.len()))
}

#[track_caller]
fn assert_intact(graph: &Graph) {
    assert_eq!(search(graph).unwrap(), (ALL_FILES, 0));
    assert_eq!(node_labels(&trace_back(graph, "/file-2-7")), "file-2-7 job2");
    let audit = log::named(SourceOrigin::Import, "h", "audit");
    assert_eq!(graph.read_chunk(&graph.journal(&audit.key)[0]).unwrap(), b"chunk");
    assert_eq!(graph.read_piece("stream", 0).unwrap().unwrap(), b"piece");
    assert_eq!(graph.original_parts("log").unwrap().next().unwrap().unwrap().1, b"original");
    assert_eq!(query::status(graph).unwrap().holds.len(), 1);
}

#[track_caller]
fn assert_refused(image: &DirSnapshot, case: &str) {
    let data = image.restore();
    for open in [Graph::open_read_only, Graph::open] {
        let error = open(data.path()).err().unwrap_or_else(|| panic!("{case}: it opened"));
        assert!(matches!(error, Error::Damaged(..)), "{case}: {error}");
        assert!(error.to_string().contains("backtrail repair"));
    }
    assert!(DirSnapshot::capture(data.path()) == *image, "{case}: it was changed");
    assert_eq!(fs::read_dir(data.path()).unwrap().count(), 1);
}

fn repair(image: &DirSnapshot) -> (Graph, RepairReport, [TempDir; 2]) {
    let damaged = image.restore();
    let [scratch, new] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let repaired = retention::repair(damaged.path(), scratch.path(), new.path()).unwrap();
    assert!(DirSnapshot::capture(damaged.path()) == *image);
    (Graph::open(new.path()).unwrap(), repaired, [scratch, new])
}

/// The offsets at which the records of a small MANIFEST or write-ahead log start.
fn record_starts(file: &[u8]) -> Vec<usize> {
    let next =
        |&at: &usize| Some(at + 7 + usize::from(u16::from_le_bytes([file[at + 4], file[at + 5]])));
    std::iter::successors(Some(0), |at| next(at).filter(|&at| at + 7 <= file.len())).collect()
}

#[test]
fn an_undamaged_store_opens_whole() {
    for image in all_snapshots() {
        let data = image.restore();
        assert_intact(&Graph::open_read_only(data.path()).unwrap());
        assert_intact(&Graph::open(data.path()).unwrap());
    }
}

#[test]
fn a_store_that_lacks_a_file_is_refused_and_left_alone() {
    for image in all_snapshots() {
        for name in ["CURRENT", "FORMAT", "MANIFEST", ".sst", ".log"]
            .iter()
            .flat_map(|it| image.names_containing(it))
        {
            assert_refused(&image.without(&name), &name);
            if !name.ends_with(".log") {
                assert_refused(&image.truncated(&name, 0), &name);
            }
            if name.ends_with(".sst") {
                assert_refused(&image.truncated(&name, image.0[&name].len() - 1), &name);
            }
        }
    }
}

#[test]
fn a_store_whose_directory_is_gone_or_empty_is_refused() {
    let data = tempfile::tempdir().unwrap();
    fill(&Graph::open(data.path()).unwrap());
    let graph = data.path().join("graph");
    fs::remove_dir_all(&graph).unwrap();
    assert!(matches!(Graph::open(data.path()), Err(Error::Damaged(..))));
    assert!(!graph.exists());
    fs::create_dir(&graph).unwrap();
    assert!(matches!(Graph::open(data.path()), Err(Error::Damaged(..))));
    assert!(matches!(Graph::open_read_only(data.path()), Err(Error::Damaged(..))));
}

#[test]
fn a_cut_manifest_is_refused_unless_nothing_is_lost() {
    for image in all_snapshots() {
        let name = image.largest("MANIFEST");
        for len in record_starts(&image.0[&name]).into_iter().flat_map(|at| [at, at + 3, at + 8]) {
            let cut = image.truncated(&name, len);
            let data = cut.restore();
            match Graph::open_read_only(data.path()) {
                Ok(graph) if !image.0.contains_key("WATERMARK") => assert_intact(&graph),
                _ => assert_refused(&cut, &format!("{len} bytes of {name}")),
            }
        }
        assert_refused(&image.flipped(&name, image.0[&name].len() / 2), "a changed byte");
    }
}

#[test]
fn a_write_ahead_log_that_lacks_synced_writes_is_refused() {
    let image = snapshots().killed;
    let name = image.largest(".log");
    let len = image.0[&name].len();
    for offset in [0, 4, 5, 6, 40, len / 3, len / 2, len - 1] {
        assert_refused(&image.truncated(&name, offset), &format!("cut at {offset}"));
        let flipped = image.flipped(&name, offset);
        assert_refused(&flipped, &format!("changed at {offset}"));
        assert_refused(
            &flipped.without("WATERMARK"),
            &format!("changed at {offset}, no watermark"),
        );
    }
    assert_refused(
        &image.truncated(&name, record_starts(&image.0[&name][..9000])[1]),
        "cut between records",
    );
    let zeroed = image.edited(&name, |bytes| bytes[4096..8192].fill(0));
    assert_refused(&zeroed, "zeros");
    assert_refused(&zeroed.without("WATERMARK"), "zeros, no watermark");
}

#[test]
fn what_a_crash_does_to_unsynced_writes_is_no_damage() {
    let data = tempfile::tempdir().unwrap();
    let graph = Graph::open(data.path()).unwrap();
    fill(&graph);
    let synced = DirSnapshot::capture(data.path());
    let name = synced.largest(".log");
    let start = synced.0[&name].len();
    for round in 0..3 {
        let mut batch = Batch::default();
        (0..300).for_each(|file| add_object(&mut batch, &format!("/late-{round}-{file}"), 1));
        graph.write_batch(batch).unwrap();
    }
    let image = DirSnapshot::capture(data.path());
    let page = start.next_multiple_of(4096);
    let torn = [
        image.truncated(&name, start + 3),
        image.truncated(&name, start + 500),
        image.truncated(&name, start + 500).without("WATERMARK"),
        image.edited(&name, |bytes| bytes[start..].fill(0)),
        image.edited(&name, |bytes| bytes[page..].fill(0)).without("WATERMARK"),
        image.edited(&name, |bytes| bytes[page..page + 4096].fill(0)),
        image.truncated("WATERMARK", 0),
        image.edited(&image.largest("MANIFEST"), |bytes| bytes.extend([1, 2, 3, 4, 90, 0, 1, 7])),
    ];
    for image in torn {
        let data = image.restore();
        assert_intact(&Graph::open_read_only(data.path()).unwrap());
        assert_intact(&Graph::open(data.path()).unwrap());
        assert_intact(&Graph::open_read_only(data.path()).unwrap());
    }
}

#[test]
fn a_creation_that_was_cut_short_is_begun_again() {
    let data = tempfile::tempdir().unwrap();
    drop(Graph::open(data.path()).unwrap());
    let image = DirSnapshot::capture(data.path()).without("WATERMARK");
    let manifest = image.largest("MANIFEST");
    let last_family = *record_starts(&image.0[&manifest]).last().unwrap();
    for image in [
        DirSnapshot(BTreeMap::new()),
        image.without("CURRENT"),
        image.truncated(&manifest, last_family),
    ] {
        let data = image.restore();
        assert!(matches!(Graph::open_read_only(data.path()), Err(Error::NoStore(_))));
        fill(&Graph::open(data.path()).unwrap());
        assert_intact(&Graph::open_read_only(data.path()).unwrap());
    }
}

#[test]
fn a_reader_beside_a_writer_never_sees_damage() {
    let data = tempfile::tempdir().unwrap();
    fill(&Graph::open(data.path()).unwrap());
    let path = PathBuf::from(data.path());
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
        match Graph::open_read_only(data.path()) {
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
    let Snapshots { killed, flushed: settled, .. } = snapshots();
    for image in [
        killed.without("CURRENT"),
        settled.without("CURRENT"),
        settled.without("FORMAT").without("WATERMARK"),
        settled.without(&settled.table_of("terms")),
        settled.flipped(&settled.table_of("objects"), 10),
    ] {
        assert_intact(&repair(&image).0);
    }
}

#[test]
fn a_repair_that_cannot_tell_what_is_lost_saves_the_rest_and_shows_a_gap() {
    let Snapshots { killed, flushed: settled, .. } = snapshots();
    let manifest = settled.largest("MANIFEST");
    let wal = killed.largest(".log");
    let per_slice = FILES_PER_SLICE as usize;
    for (image, files) in [
        (settled.truncated(&manifest, settled.0[&manifest].len() * 3 / 4), ALL_FILES),
        (settled.without(&manifest), ALL_FILES),
        (settled.without(&settled.table_of("default")), ALL_FILES),
        (killed.truncated(&wal, killed.0[&wal].len() / 2), per_slice),
        (killed.flipped(&wal, killed.0[&wal].len() / 2), 2 * per_slice),
        (killed.without(&wal), 0),
    ] {
        let (graph, repaired, _directories) = repair(&image);
        assert!(repaired.has_unknown_losses);
        assert_eq!(search(&graph).unwrap().0, files);
        let (backup, _place) = new_store();
        retention::copy(&graph, &backup).unwrap();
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
    let image = snapshots().flushed;
    let backup = image.restore();
    let backup = Graph::open_read_only(backup.path()).unwrap();
    let pages = image.table_of("pages");
    let middle = image.0[&pages].len() / 2;
    let flipped = image.flipped(&pages, middle);
    let damaged = flipped.restore();
    let verified = Graph::open_read_only(damaged.path()).unwrap().verify_checksums();
    assert!(matches!(verified, Err(Error::Damaged(..))));

    for image in [flipped, image.truncated(&pages, middle)] {
        let (graph, repaired, _directories) = repair(&image);
        assert!(
            repaired.slices > 0 && repaired.lost_slices > 0 && !repaired.has_unknown_losses,
            "{repaired:?}"
        );
        let files = repaired.slices * FILES_PER_SLICE as usize;
        assert_eq!(search(&graph).unwrap(), (files, repaired.lost_slices));
        retention::copy(&backup, &graph).unwrap();
        assert_intact(&graph);
    }
}

#[test]
fn tables_have_the_format_that_every_supported_rocksdb_reads() {
    const XXH3: u8 = 4;
    const BLOCK_BASED_MAGIC: u64 = 0x88e2_41b7_85f4_cff7;
    let Snapshots { recovered, flushed: settled, .. } = snapshots();
    for image in [recovered, settled] {
        let tables = image.names_containing(".sst");
        assert_eq!(tables.len(), 6);
        for name in tables {
            let footer: &[u8; 53] = image.0[&name].last_chunk().unwrap();
            assert_eq!(footer[0], XXH3);
            assert_eq!(footer[41..45], 5_u32.to_le_bytes());
            assert_eq!(footer[45..], BLOCK_BASED_MAGIC.to_le_bytes());
        }
    }
}
