//! Gives old slices the indexes that a newer release has added.
//!
//! An outdated slice is packed again, and the copy takes its place in one commit. The copy has the same
//! source, level, span and hash, so holds, backups and checkpoints take it for the same slice. Each
//! slice has its own index version, so work that was interrupted goes on where it stopped.
//!
//! A *slice* is an immutable batch of edges and facts from one *source*, or log. `crate::writer`
//! explains checkpoints and provisional slices.

use std::sync::Arc;

use super::Graph;
use crate::store::backend::Commit;
use crate::store::{Change, Manifest, Purge, Slice};
use crate::{Error, Result, SourceState};

impl Graph {
    /// Rebuilds the latest outdated slice. Returns false if there is none that can be rebuilt now.
    pub fn reindex_one(&self) -> Result<bool> {
        let manifest = self.latest_manifest()?;
        let outdated = manifest.stored_slices().filter(|slice| slice.is_outdated());
        let latest = outdated
            .filter(|slice| !self.may_be_replaced_by_writer(&manifest, slice))
            .max_by_key(|slice| slice.span.end);
        let Some(slice) = latest.cloned() else { return Ok(false) };
        drop(manifest);
        self.repack(slice)?;
        self.purge(Purge::AllSlices)?;
        Ok(true)
    }

    /// A writer keeps the ids of the slices that it may replace, so those must stay until it has finished.
    fn may_be_replaced_by_writer(&self, manifest: &Manifest, slice: &Slice) -> bool {
        let is_committed = manifest.sources.get(&slice.source).is_some_and(|source| {
            source.state == SourceState::Live && !source.provisional.contains(&slice.hash)
        });
        !is_committed && self.sources_with_writers().contains(&slice.source)
    }

    /// Replaces a slice by a freshly packed copy, unless a merge, retention or a writer has taken it meanwhile.
    fn repack(&self, old: Arc<Slice>) -> Result<()> {
        let batch = self.unpack_slices(std::slice::from_ref(&old))?;
        let _write_lock = self.store.write_lock.lock();
        let is_replaceable = |manifest: &Manifest| {
            manifest.slices.contains_key(&old.id) && !self.may_be_replaced_by_writer(manifest, &old)
        };
        if !is_replaceable(&self.manifest()) {
            return Ok(());
        }
        let mut packed = self.pack(&old.source, old.level, &batch);
        if packed.slice.hash != old.hash {
            return Err(Error::Corrupt("a slice does not read back as it was written"));
        }
        // The span may cover repeats that the first packing dropped.
        packed.slice.span = packed.slice.span.hull(old.span);
        let changes = vec![Change::Retire(old.clone())];
        let mut commit = Commit { new_slice: Some(packed), changes, ..Commit::default() };
        self.commit(&mut commit, is_replaceable).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::format::row::Table;
    use crate::store::terms::Index;
    use crate::store::{Batch, Level};
    use crate::{
        Detail, Extension, Hold, Kind, ObjectId, Source, SourceId, SourceOrigin, SourceWriter,
        Span, Time, maintenance, retention,
    };

    fn file() -> ObjectId {
        ObjectId::new(Kind::File, 0, b"file")
    }

    fn stored_source(graph: &Graph) -> Source {
        let source = Source::new(SourceId::recording(SourceOrigin::Collector, "host", "log"));
        graph.put_source(&source).unwrap();
        source
    }

    /// Stores a slice as a release without any index of terms would have.
    fn add_outdated(graph: &Graph, source: &Source, time: u64) {
        let mut batch = Batch::default();
        batch.add_fact(file(), Time(time), Detail::Named(b"/file".into()));
        let mut packed = graph.pack(&source.key, Level::Full, &batch);
        packed.slice.index_version = 0;
        packed.rows.retain(|row| row.table != Table::Terms);
        let mut commit = Commit { new_slice: Some(packed), ..Commit::default() };
        assert!(graph.commit(&mut commit, |_| true).unwrap());
    }

    fn indexed_slices(graph: &Graph) -> usize {
        graph.reader_without_refresh().find_term(Index::Path, b"/file").unwrap().slices().count()
    }

    /// Returns the hash, span and level of each slice, and whether it is held. Reindexing must keep these.
    fn identities(graph: &Graph) -> Vec<(u64, Span, Level, bool)> {
        let manifest = graph.manifest();
        let identity =
            |slice: &Arc<Slice>| (slice.hash, slice.span, slice.level, manifest.is_held(slice));
        let mut identities: Vec<_> = manifest.stored_slices().map(identity).collect();
        identities.sort_unstable();
        identities
    }

    #[test]
    fn old_slices_get_new_indexes_across_a_restart_and_keep_their_hashes_and_holds() {
        let directory = tempfile::tempdir().unwrap();
        let graph = Graph::open(directory.path()).unwrap();
        let source = stored_source(&graph);
        for time in [10, 20, 30] {
            add_outdated(&graph, &source, time);
        }
        retention::add_hold(&graph, &Hold::new("host".into(), Some(Time(15)), None, "case".into()))
            .unwrap();
        let before = identities(&graph);
        assert!(before.iter().any(|&(.., is_held)| is_held));
        assert_eq!(indexed_slices(&graph), 0);

        let writer = SourceWriter::open(&graph, &source).unwrap();
        assert!(!graph.reindex_one().unwrap());
        drop(writer);
        assert!(graph.reindex_one().unwrap());
        assert_eq!(indexed_slices(&graph), 1);
        graph.flush().unwrap();
        drop(graph);

        let graph = Graph::open(directory.path()).unwrap();
        assert_eq!([(); 3].map(|()| graph.reindex_one().unwrap()), [true, true, false]);
        assert_eq!(indexed_slices(&graph), 3);
        assert_eq!(identities(&graph), before);
        assert!(graph.manifest().garbage.is_empty());
        for slice in graph.manifest().stored_slices() {
            graph.verify_slice(slice).unwrap();
        }
    }

    #[test]
    fn an_extension_fact_survives_a_backup_and_reads_with_more_or_fewer_fields() {
        #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        struct Earlier {
            name: String,
        }
        #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        struct Later {
            #[serde(default)]
            count: u32,
            name: String,
        }
        impl Extension for Earlier {
            const TAG: u32 = 900;
        }
        impl Extension for Later {
            const TAG: u32 = 900;
        }

        let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [graph, backup] = directories.each_ref().map(|dir| Graph::open(dir.path()).unwrap());
        let details = [
            Detail::extension(&Earlier { name: "a".into() }),
            Detail::extension(&Later { count: 7, name: "b".into() }),
            Detail::Extension { tag: 901, fields: br#"{"name": "c"}"#.into() },
            Detail::Named(b"/file".into()),
        ];
        let mut batch = Batch::default();
        for (time, detail) in (1..).zip(&details) {
            batch.add_fact(file(), Time(time), detail.clone());
        }
        graph.add_slice(&stored_source(&graph).key, Level::Full, &batch).unwrap();
        maintenance::copy(&graph, &backup).unwrap();

        let object = backup.reader_without_refresh().objects(&[file()]).unwrap().remove(0);
        let read: Vec<_> =
            object.facts_in(Span::ALWAYS).iter().map(|fact| fact.detail.clone()).collect();
        assert_eq!(read, details);
        assert_eq!(read[0].as_extension(), Some(Later { count: 0, name: "a".into() }));
        assert_eq!(read[1].as_extension(), Some(Earlier { name: "b".into() }));
        assert_eq!(read[2].as_extension::<Earlier>(), None);
    }
}
