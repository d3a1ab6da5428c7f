//! Opens the RocksDB backend, and implements its commits and its reads of slices and of the inbox.
//!
//! `store/backend.rs` explains these terms, and documents the traits.

use std::ops::ControlFlow::Continue;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::engine::Engine;
use super::layout;
use super::options::Family;
use crate::Result;
use crate::store::backend::{Backend, Commit, Committer, Condition, Deployment, InboxReader};
use crate::store::backend::{Maintenance, PackedSlice, PartRef, RowReader, Visitor};
use crate::store::format::keys::{self, Part};
use crate::store::format::row::Table;
use crate::store::view::View;
use crate::store::{Change, Level, Manifest, Slice, SliceId};

pub(super) struct RocksBackend {
    pub engine: Engine,
    pub view: Arc<View>,
    /// The deleted slices whose space retention has yet to reclaim. The lock is held while a slice is deleted.
    pub unreclaimed: Mutex<Option<RangeInclusive<SliceId>>>,
}

/// Opens a store for writing, or creates it, and reads its manifest into `view`.
pub(in crate::store) fn open(data_dir: &Path, view: Arc<View>) -> Result<Backend> {
    let engine = Engine::open(data_dir, |existing| layout::read_manifest(existing).map(drop))?;
    with_engine(engine, view)
}

/// Opens a store for reading, and reads its manifest into `view`.
pub(in crate::store) fn open_read_only(data_dir: &Path, view: Arc<View>) -> Result<Backend> {
    with_engine(Engine::open_read_only(data_dir)?, view)
}

fn with_engine(engine: Engine, view: Arc<View>) -> Result<Backend> {
    *view.manifest.lock() = Arc::new(layout::read_manifest(&engine)?);
    let rocks = Arc::new(RocksBackend { engine, view, unreclaimed: Mutex::default() });
    Ok(Backend::new(rocks.clone(), Deployment::Local(rocks)))
}

impl RowReader for RocksBackend {
    fn is_remote(&self) -> bool {
        false
    }

    fn read_parts(&self, part: Part, wanted: &[PartRef<'_>]) -> Result<Vec<Option<Vec<u8>>>> {
        let read = |&PartRef { slice, number }: &PartRef<'_>| {
            self.engine
                .get(Family::of_rows(slice, Table::Pages), &keys::part(slice.id, part, number))
        };
        wanted.iter().map(read).collect()
    }

    /// Visits the rows of all slices, since those lie together.
    fn scan(
        &self,
        table: Table,
        manifest: &Manifest,
        _slices: &mut dyn Iterator<Item = &Slice>,
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        self.engine.scan(table.into(), ranges, visit)?;
        // A *loose* slice is one that will soon be merged. Its rows are in a column family of their own.
        if manifest.loose_count > 0 {
            self.engine.scan(Family::Loose, ranges, visit)?;
        }
        Ok(())
    }
}

impl Committer for RocksBackend {
    fn id_for_packing(&self, manifest: &Manifest) -> SliceId {
        manifest.next_slice
    }

    /// A local store's readers see the in-memory slices, so those are stored seldom and make a large slice.
    fn level_for_published(&self) -> Level {
        Level::MergedTwice
    }

    fn commit(&self, commit: &mut Commit<'_>, condition: &Condition<'_>) -> Result<bool> {
        if !condition(&self.view.manifest())? {
            return Ok(false);
        }
        let mut changes = Vec::new();
        if let Some(packed) = &commit.new_slice {
            changes.push(Change::Add(packed.slice.clone()));
        }
        changes.append(&mut commit.changes);
        self.engine.write(|writes| {
            if let Some(PackedSlice { slice, rows }) = &commit.new_slice {
                for row in rows {
                    writes.set(Family::of_rows(slice, row.table), &row.key, Some(&row.value));
                }
            }
            if let Some((chunk, bytes)) = &commit.new_chunk {
                writes.set(Family::Pages, &layout::chunk_key(chunk), Some(bytes));
            }
            for change in &changes {
                layout::write_change(writes, change);
            }
            for op in &commit.inbox_ops {
                layout::write_inbox_op(writes, op);
            }
        })?;
        let added_rows = commit.new_slice.as_ref().map_or(&[][..], |packed| &packed.rows);
        self.view.apply(Some(added_rows), changes);
        Ok(true)
    }

    fn sync(&self) -> Result<()> {
        self.engine.sync()
    }

    fn check_writable(&self) -> Result<()> {
        self.engine.check_writable()
    }
}

impl InboxReader for RocksBackend {
    fn read_piece(&self, stream: &str, offset: u64) -> Result<Option<Vec<u8>>> {
        self.engine.get(Family::Inbox, &layout::piece_key(stream, offset))
    }

    fn read_checkpoint(&self, stream: &str) -> Result<Option<Vec<u8>>> {
        self.engine.get(Family::Inbox, &layout::prefixed_key(layout::CHECKPOINT, stream.as_bytes()))
    }

    fn stream_labels(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let mut labels = Vec::new();
        let range = keys::starting_with(vec![layout::LABEL]);
        self.engine.scan(Family::Inbox, &[range], &mut |_, key, label| {
            labels.push((layout::name_in_key(key), label.to_vec()));
            Ok(Continue(()))
        })?;
        Ok(labels)
    }
}

impl Maintenance for RocksBackend {
    fn flush(&self) -> Result<()> {
        self.engine.flush()
    }

    fn bytes_on_disk(&self) -> Result<u64> {
        self.engine.bytes_on_disk()
    }
}
