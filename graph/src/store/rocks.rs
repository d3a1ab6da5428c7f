//! The RocksDB backend: a column family for each table, and one write-ahead log for all.

use std::ops::Range;
use std::path::Path;
use std::thread;
use std::time::Duration;

use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBCompressionType,
    LogLevel, Options, ReadOptions, SliceTransform, WriteBatch,
};

use super::backend::{Backend, Row, Table, Visitor};
use super::folder::Folder;
use super::keys;
use crate::{Error, Result};

const TABLES: [Table; 7] = [
    Table::Manifest,
    Table::Pages,
    Table::Objects,
    Table::Terms,
    Table::Loose,
    Table::Inbox,
    Table::Originals,
];
const MIB: usize = 1 << 20;
const CACHE_BYTES: usize = 96 * MIB;
const BUFFER_BYTES: usize = 32 * MIB;
const FRUGAL_BUFFER_BYTES: usize = 4 * MIB;
const COMPACTION_POLL: Duration = Duration::from_millis(10);
const READ_ONLY_ATTEMPTS: usize = 50;

pub(crate) struct Rocks {
    db: DB,
    folder: Folder,
}

fn name(table: Table) -> &'static str {
    ["default", "pages", "objects", "terms", "loose", "inbox", "originals"][table as usize]
}

fn options() -> Options {
    let mut options = Options::default();
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_max_total_wal_size(96 * MIB as u64);
    options.set_manifest_preallocation_size(0);
    options.set_max_file_opening_threads(1);
    options.set_stats_dump_period_sec(0);
    options
}

fn families() -> impl Iterator<Item = ColumnFamilyDescriptor> {
    let cache = Cache::new_lru_cache(CACHE_BYTES);
    TABLES.into_iter().map(move |table| {
        let (mut options, mut blocks) = (Options::default(), BlockBasedOptions::default());
        let (compression, block_bytes, buffer_bytes) = match table {
            Table::Pages => (DBCompressionType::Zstd, 8 << 10, BUFFER_BYTES),
            Table::Terms => (DBCompressionType::Zstd, 16 << 10, BUFFER_BYTES),
            // A trace reads one row of a block, for each of its nodes.
            Table::Objects => (DBCompressionType::Lz4, 2 << 10, BUFFER_BYTES),
            Table::Manifest | Table::Loose => (DBCompressionType::Lz4, 4 << 10, 2 * MIB),
            Table::Inbox | Table::Originals => (DBCompressionType::Lz4, 16 << 10, BUFFER_BYTES),
        };
        if table == Table::Objects {
            let prefix = SliceTransform::create_fixed_prefix(keys::OBJECT_PREFIX_LEN);
            options.set_prefix_extractor(prefix);
            options.set_optimize_filters_for_hits(true);
            blocks.set_bloom_filter(10.0, false);
            blocks.set_whole_key_filtering(false);
        }
        blocks.set_block_cache(&cache);
        blocks.set_block_size(block_bytes);
        options.set_block_based_table_factory(&blocks);
        options.set_compression_type(compression);
        options.set_write_buffer_size(buffer_bytes);
        options.set_level_compaction_dynamic_level_bytes(true);
        ColumnFamilyDescriptor::new(name(table), options)
    })
}

impl Rocks {
    /// Takes the store's lock.
    pub fn open(data: &Path) -> Result<Self> {
        let folder = Folder::make(data)?;
        let logs = folder.files()?.into_iter().filter(|(name, _)| name.ends_with(".log"));
        folder.check_room(logs.map(|(_, bytes)| bytes).sum(), 0)?;
        let mut options = options();
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        let db = DB::open_cf_descriptors(&options, &folder.path, families());
        Ok(Self { db: db.map_err(|error| folder.explain(error))?, folder })
    }

    /// Needs no lock, and sees the store as it is now.
    pub fn open_read_only(data: &Path) -> Result<Self> {
        let folder = Folder::find(data)?;
        let listing = || {
            let files = folder.files()?.into_iter();
            Ok::<_, Error>(Vec::from_iter(files.filter(|(name, _)| name.starts_with("MANIFEST"))))
        };
        // A writer that flushes meanwhile deletes files, and rows could go unseen with them.
        for _ in 0..READ_ONLY_ATTEMPTS {
            let before = listing()?;
            let db = DB::open_cf_descriptors_read_only(&options(), &folder.path, families(), false);
            match db {
                _ if listing()? != before => {}
                Ok(db) => return Ok(Self { db, folder }),
                // Its making was cut short.
                Err(error) if error.as_ref().contains("Column family not found") => {
                    return Err(Error::NoStore(data.to_owned()));
                }
                Err(error) => return Err(folder.explain(error)),
            }
        }
        Err(Error::Locked(data.to_owned()))
    }

    fn family(&self, table: Table) -> &ColumnFamily {
        self.db.cf_handle(name(table)).expect("every table is opened")
    }

    fn total(&self, property: &str) -> u64 {
        let of = |table| self.db.property_int_value_cf(self.family(table), property).ok()?;
        TABLES.into_iter().filter_map(of).sum()
    }
}

impl Backend for Rocks {
    fn write(&self, rows: &[Row]) -> Result<()> {
        let (mut batch, families) = (WriteBatch::default(), TABLES.map(|table| self.family(table)));
        for Row { table, key, value } in rows {
            match value {
                Some(value) => batch.put_cf(families[*table as usize], key, value),
                None => batch.delete_cf(families[*table as usize], key),
            }
        }
        // What drops slices may use the room that is kept spare.
        let frees = rows.iter().any(|row| row.value.is_none());
        let stored = if frees { 0 } else { self.total("rocksdb.live-sst-files-size") };
        let unflushed = self.total("rocksdb.cur-size-all-mem-tables");
        self.folder.check_room(2 * batch.size_in_bytes() as u64 + unflushed / 2, stored)?;
        self.db.write(batch).map_err(|error| self.folder.explain(error))
    }

    fn sync(&self) -> Result<()> {
        self.db.flush_wal(true).map_err(|error| self.folder.explain(error))
    }

    fn settle(&self) -> Result<()> {
        self.sync()?;
        let flushed = TABLES.into_iter().try_for_each(|table| self.db.flush_cf(self.family(table)));
        flushed.map_err(|error| self.folder.explain(error))?;
        // Closing would throw a compaction away, and short imports would never get one done.
        while self.total("rocksdb.num-running-compactions") > 0 {
            thread::sleep(COMPACTION_POLL);
        }
        Ok(())
    }

    fn set_frugal(&self, is_frugal: bool) -> Result<()> {
        let bytes = if is_frugal { FRUGAL_BUFFER_BYTES } else { BUFFER_BYTES }.to_string();
        let set =
            |table| self.db.set_options_cf(self.family(table), &[("write_buffer_size", &bytes)]);
        let large = [Table::Pages, Table::Objects, Table::Terms];
        large.into_iter().try_for_each(set).map_err(|error| self.folder.explain(error))
    }

    fn reclaim(&self, table: Table, keys: Range<Vec<u8>>) -> Result<()> {
        self.db.compact_range_cf(self.family(table), Some(keys.start), Some(keys.end));
        Ok(())
    }

    fn get(&self, table: Table, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        let (family, options) = (self.family(table), ReadOptions::default());
        let values = keys.iter().map(|key| self.db.get_cf_opt(family, key, &options));
        values.map(|value| value.map_err(|error| self.folder.explain(error))).collect()
    }

    fn scan(&self, table: Table, ranges: &[Range<Vec<u8>>], visit: &mut Visitor<'_>) -> Result<()> {
        let mut options = ReadOptions::default();
        options.set_prefix_same_as_start(table == Table::Objects);
        let mut rows = self.db.raw_iterator_cf_opt(self.family(table), options);
        for (index, range) in ranges.iter().enumerate() {
            rows.seek(&range.start);
            while let Some((key, value)) = rows.item() {
                if key >= &range.end[..] || visit(index, key, value)?.is_break() {
                    break;
                }
                rows.next();
            }
            rows.status().map_err(|error| self.folder.explain(error))?;
        }
        Ok(())
    }

    fn bytes_on_disk(&self) -> Result<u64> {
        let has_rows = |(name, _): &(String, u64)| name.ends_with(".sst") || name.ends_with(".log");
        Ok(self.folder.files()?.into_iter().filter(has_rows).map(|(_, bytes)| bytes).sum())
    }
}
