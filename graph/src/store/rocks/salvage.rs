//! Reads the rows that are left in a damaged store, without opening it.
//!
//! The manifest and the pages go into a scratch store, from which `repair` rebuilds the slices and their indexes. The
//! inbox and the originals mean nothing to the store, and go straight into the new one.
//!
//! The *pages* hold the edges and facts, and `store/backend.rs` explains the other kinds of data. A
//! *descriptor* is RocksDB's own MANIFEST file, which lists its tables, and is not the store's
//! manifest.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::ops::ControlFlow::Continue;
use std::path::Path;

use strum::VariantArray;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::directory::GraphDir;
use super::engine::Engine;
use super::files::descriptor::Descriptor;
use super::files::table::Table;
use super::files::wal::Wal;
use super::files::{self, Ending, Entry};
use super::options::Family;
use super::watermark::Watermark;
use super::{integrity, layout};
use crate::store::format::keys::{self, Part};
use crate::store::format::page::{OBJECTS_PER_PAGE, Page};
use crate::store::{Change, Level, Manifest, Slice, SliceId};
use crate::{Error, Result};

const BYTES_PER_WRITE: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct SalvageReport {
    /// Rows of the manifest or the inbox may be lost, so nothing says what else the store held.
    pub has_unknown_losses: bool,
    pub has_lost_originals: bool,
}

/// A row that is yet to be written. A value of `None` deletes an older version that was written before.
struct PendingRow {
    family: Family,
    key: Vec<u8>,
    value: Option<Vec<u8>>,
}

/// Keeps the newest version of each row, in whatever order the versions come.
struct RowCollector {
    scratch: Engine,
    target: Engine,
    /// The highest sequence number so far, by the hash of a row's family and key.
    sequences: HashMap<u64, u64>,
    /// The rows of the manifest, which are checked at the end, in key order.
    manifest_rows: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    pending: Vec<PendingRow>,
    pending_bytes: usize,
    report: SalvageReport,
}

/// Turns damage into `None`, and leaves other errors, such as a lack of permission, to end the repair.
fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged(..)) => Ok(None),
        other => other.map(Some),
    }
}

fn family_with_id(id: u64) -> Option<Family> {
    Family::VARIANTS.get(usize::try_from(id).ok()?).copied()
}

/// Copies the readable rows of the store in `damaged`, which is not changed. `scratch` and `target` become stores.
pub(crate) fn salvage(damaged: &Path, scratch: &Path, target: &Path) -> Result<SalvageReport> {
    let dir = GraphDir::new(damaged);
    let _lock = dir.lock()?;
    unless_damaged(dir.check_format())?;
    if dir.is_unused()? {
        return Err(Error::NoStore(dir.data_dir));
    }
    let (descriptor, is_trusted) = find_descriptor(&dir)?;
    let mut collector = RowCollector {
        scratch: Engine::open(scratch, |_| Ok(()))?,
        target: Engine::open(target, |_| Ok(()))?,
        sequences: HashMap::new(),
        manifest_rows: BTreeMap::new(),
        pending: Vec::new(),
        pending_bytes: 0,
        report: SalvageReport { has_unknown_losses: !is_trusted, has_lost_originals: false },
    };
    let tables = if is_trusted {
        descriptor.tables.keys().copied().collect()
    } else {
        dir.file_numbers(files::table_number)?
    };
    for number in tables {
        let listed = descriptor.tables.get(&number).and_then(|table| family_with_id(table.family));
        collector.read_table(&dir, number, listed)?;
    }
    for number in dir.file_numbers(files::wal_number)? {
        if !is_trusted || number >= descriptor.oldest_wal() {
            collector.read_wal(&dir, number)?;
        }
    }
    collector.finish()
}

/// Returns the best descriptor that is left, and whether it and the write-ahead logs are known to be complete.
fn find_descriptor(dir: &GraphDir) -> Result<(Descriptor, bool)> {
    let numbers = dir.file_numbers(files::descriptor_number)?;
    let current =
        unless_damaged(dir.current_descriptor())?.filter(|number| numbers.contains(number));
    let Some(number) = current.or(numbers.last().copied()) else {
        return Ok((Descriptor::default(), false));
    };
    let watermark = Watermark::read(&dir.path);
    if let Some(descriptor) = unless_damaged(integrity::read_descriptor(dir, number, watermark))? {
        let has_wals = unless_damaged(integrity::check_wals(dir, &descriptor, watermark))?;
        let is_trusted = has_wals.is_some() && !descriptor.has_unknown_fields;
        return Ok((descriptor, is_trusted));
    }
    let file = unless_damaged(dir.read(&files::descriptor_name(number)))?;
    Ok((Descriptor::parse(&file.unwrap_or_default()), false))
}

impl RowCollector {
    /// Collects the rows of a table. `listed` is its column family according to the descriptor.
    fn read_table(&mut self, dir: &GraphDir, number: u64, listed: Option<Family>) -> Result<()> {
        let file_name = files::table_name(number);
        let file = File::open(dir.path.join(&file_name));
        let table = unless_damaged(file.map_err(|error| dir.read_error(&file_name, error)))?;
        let table = table.map(Table::new);
        let family = listed.or_else(|| {
            let found = table.as_ref()?.family_name()?;
            Family::VARIANTS.iter().copied().find(|family| family.name().as_bytes() == found)
        });
        let is_whole = match (family, table) {
            // The indexes are rebuilt from the pages.
            (Some(Family::Objects | Family::Terms), _) => return Ok(()),
            (Some(family), Some(table)) => table.read(|entry| self.add(family, entry))?,
            _ => false,
        };
        match family {
            _ if is_whole => {}
            // The manifest says which slices and chunks these rows belonged to.
            Some(Family::Pages | Family::Loose) => {}
            Some(Family::Originals) => self.report.has_lost_originals = true,
            _ => self.report.has_unknown_losses = true,
        }
        Ok(())
    }

    fn read_wal(&mut self, dir: &GraphDir, number: u64) -> Result<()> {
        let Some(file) = unless_damaged(dir.read(&files::wal_name(number)))? else {
            self.report.has_unknown_losses = true;
            return Ok(());
        };
        let wal = Wal::parse(&file);
        self.report.has_unknown_losses |= wal.ending != Ending::EndOfFile;
        for batch in wal.intact.iter().chain(&wal.after_break) {
            for (id, entry) in batch.entries() {
                if let Some(family) = family_with_id(id) {
                    self.add(family, entry)?;
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, family: Family, entry: Entry<'_>) -> Result<()> {
        let Entry { sequence, key, value } = entry;
        let is_index = match family {
            Family::Objects | Family::Terms => true,
            Family::Loose => !keys::all_parts().contains(&key.to_vec()),
            _ => false,
        };
        if is_index {
            return Ok(());
        }
        let newest = self.sequences.entry(xxh3_64_with_seed(key, family as u64)).or_default();
        if sequence < *newest {
            return Ok(());
        }
        *newest = sequence;
        if family == Family::Manifest {
            self.manifest_rows.insert(key.to_vec(), value.map(<[u8]>::to_vec));
            return Ok(());
        }
        self.pending_bytes += key.len() + value.map_or(0, <[u8]>::len);
        self.pending.push(PendingRow {
            family,
            key: key.to_vec(),
            value: value.map(<[u8]>::to_vec),
        });
        if self.pending_bytes > BYTES_PER_WRITE { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let (to_target, to_scratch): (Vec<_>, Vec<_>) = self
            .pending
            .drain(..)
            .partition(|row| matches!(row.family, Family::Inbox | Family::Originals));
        self.pending_bytes = 0;
        for (engine, rows) in [(&self.target, to_target), (&self.scratch, to_scratch)] {
            engine.write(|writes| {
                for row in &rows {
                    writes.set(row.family, &row.key, row.value.as_deref());
                }
            })?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<SalvageReport> {
        let mut manifest = Manifest::default();
        for (key, value) in std::mem::take(&mut self.manifest_rows) {
            let Some(value) = value else { continue };
            match layout::read_manifest_row(&mut manifest, &key, &value) {
                Ok(()) => {
                    self.pending.push(PendingRow {
                        family: Family::Manifest,
                        key,
                        value: Some(value),
                    });
                }
                Err(_) => self.report.has_unknown_losses = true,
            }
        }
        self.flush()?;
        if self.report.has_unknown_losses {
            for slice in self.unlisted_slices(&manifest)? {
                self.scratch.write(|writes| layout::write_change(writes, &Change::Add(slice)))?;
            }
        }
        self.scratch.flush()?;
        self.target.flush()?;
        Ok(self.report)
    }

    /// Finds the slices that have pages, but have lost their row in the manifest and with it their source.
    fn unlisted_slices(&self, manifest: &Manifest) -> Result<Vec<Slice>> {
        let mut slices = BTreeMap::<SliceId, Slice>::new();
        for (family, level) in [(Family::Pages, Level::Full), (Family::Loose, Level::Unmerged)] {
            self.scratch.scan(family, &[keys::all_parts()], &mut |_, key, value| {
                if keys::is_part(key, Part::Page)
                    && let Some(id) = keys::slice_of_part(key)
                    && !manifest.slices.contains_key(&id)
                    && !manifest.garbage.contains_key(&id)
                    && let Some(page) = Page::parse(value.to_vec())
                {
                    let slice = slices.entry(id).or_insert(Slice { id, level, ..Slice::default() });
                    let ids = (0..OBJECTS_PER_PAGE).map_while(|ordinal| page.id(ordinal));
                    slice.objects += ids.count() as u32;
                }
                Ok(Continue(()))
            })?;
        }
        Ok(slices.into_values().collect())
    }
}
