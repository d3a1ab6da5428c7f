//! The store's column families, and the options with which RocksDB reads and writes them.

use std::fs;

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, ChecksumType, ColumnFamilyDescriptor,
    DBCompressionType, DBRecoveryMode, DataBlockIndexType, Env, LogLevel, Options, SliceTransform,
};
use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::directory::GraphDir;
use crate::Result;
use crate::store::Slice;
use crate::store::format::keys;
use crate::store::format::row::Table;

/// A column family. Its id in RocksDB is its position here, and `layout` says what it holds.
#[derive(Clone, Copy, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Family {
    #[strum(serialize = "default")]
    Manifest,
    Pages,
    Objects,
    Terms,
    /// This family has all the rows of the slices that will soon be merged, so that deleting them slows no other.
    Loose,
    Inbox,
    Originals,
}

pub const MIB: usize = 1 << 20;
const CACHE_BYTES: usize = 96 * MIB;
/// The size of the write buffer of each large family.
pub const BUFFER_BYTES: usize = 32 * MIB;
const TABLE_FORMAT_VERSION: i32 = 5;

impl From<Table> for Family {
    fn from(table: Table) -> Self {
        match table {
            Table::Pages => Self::Pages,
            Table::Objects => Self::Objects,
            Table::Terms => Self::Terms,
        }
    }
}

impl Family {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Returns the family that has a slice's rows of `table`.
    pub(super) fn of_rows(slice: &Slice, table: Table) -> Self {
        if slice.is_loose() { Self::Loose } else { table.into() }
    }
}

pub fn for_reading() -> Options {
    with_common_options(Options::default())
}

/// Returns the options for writing. RocksDB would preallocate tens of megabytes for each write-ahead log, and so take
/// all that is left of a nearly full disk. The crate can turn that off only through an options file, which exists for
/// a moment in the store.
pub fn for_writing(dir: &GraphDir) -> Result<Options> {
    const OPTIONS_FILE: &str = "[Version]\nrocksdb_version=7.8.0\noptions_file_version=1.1\n\
        [DBOptions]\nallow_fallocate=false\n[CFOptions \"default\"]\n";
    let temp_dir = dir.path.join("options.tmp");
    fs::create_dir_all(&temp_dir)
        .and_then(|()| fs::write(temp_dir.join("OPTIONS-000001"), OPTIONS_FILE))
        .map_err(|error| dir.io_error(error))?;
    let loaded = Env::new()
        .and_then(|env| Options::load_latest(&temp_dir, env, false, Cache::new_lru_cache(0)));
    fs::remove_dir_all(&temp_dir).map_err(|error| dir.io_error(error))?;
    let (options, _) = loaded.map_err(|error| dir.rocksdb_error(error))?;
    Ok(with_common_options(options))
}

fn with_common_options(mut options: Options) -> Options {
    // Debian's build aborts when it writes to its info log again after a write there has failed. At this level it
    // writes there only while it opens.
    options.set_log_level(LogLevel::Header);
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    options.set_keep_log_file_num(2);
    options.set_max_total_wal_size(96 * MIB as u64);
    options.set_manifest_preallocation_size(0);
    options.set_max_file_opening_threads(1);
    options.set_stats_dump_period_sec(0);
    options
}

/// Fixes all that decides how a table is laid out. The defaults depend on the version of RocksDB that a build links, and
/// an older version cannot read a newer one's default format. `files::table` reads exactly this layout.
fn table_options() -> BlockBasedOptions {
    let mut blocks = BlockBasedOptions::default();
    blocks.set_format_version(TABLE_FORMAT_VERSION);
    blocks.set_checksum_type(ChecksumType::XXH3);
    blocks.set_index_type(BlockBasedIndexType::BinarySearch);
    blocks.set_index_block_restart_interval(1);
    blocks.set_data_block_index_type(DataBlockIndexType::BinarySearch);
    blocks
}

pub fn family_descriptors() -> impl Iterator<Item = ColumnFamilyDescriptor> {
    let cache = Cache::new_lru_cache(CACHE_BYTES);
    Family::VARIANTS.iter().map(move |&family| {
        let mut options = Options::default();
        let mut blocks = table_options();
        let (compression, block_bytes, buffer_bytes) = match family {
            Family::Pages => (DBCompressionType::Zstd, 8 << 10, BUFFER_BYTES),
            Family::Terms => (DBCompressionType::Zstd, 16 << 10, BUFFER_BYTES),
            // A trace reads one row of a block, for each of its nodes.
            Family::Objects => (DBCompressionType::Lz4, 2 << 10, BUFFER_BYTES),
            Family::Manifest | Family::Loose => (DBCompressionType::Lz4, 4 << 10, 2 * MIB),
            Family::Inbox | Family::Originals => (DBCompressionType::Lz4, 16 << 10, BUFFER_BYTES),
        };
        if family == Family::Objects {
            let prefix = SliceTransform::create_fixed_prefix(keys::OBJECT_PREFIX_LEN);
            options.set_prefix_extractor(prefix);
            options.set_optimize_filters_for_hits(true);
            // Ten bits for each key let about one absent key in a hundred through.
            blocks.set_bloom_filter(10.0, false);
            blocks.set_whole_key_filtering(false);
        }
        blocks.set_block_cache(&cache);
        blocks.set_block_size(block_bytes);
        options.set_block_based_table_factory(&blocks);
        options.set_compression_type(compression);
        options.set_write_buffer_size(buffer_bytes);
        // With two, writes stop whenever a flush has to wait for a core.
        options.set_max_write_buffer_number(4);
        options.set_level_compaction_dynamic_level_bytes(true);
        ColumnFamilyDescriptor::new(family.name(), options)
    })
}
