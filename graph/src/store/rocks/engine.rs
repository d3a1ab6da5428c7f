//! Wraps RocksDB, with one write-ahead log for all its column families.
//!
//! RocksDB is opened only on files that pass the checks of `integrity`, and each write must first be admitted by
//! `space`. After a failed write RocksDB refuses all others, so it is then reopened as soon as the disk has room.
//! Reads go on meanwhile.
//!
//! The *reserve* is disk space that `space` holds back, and a thread is *spending* while it may use
//! that. The *watermark* is a file that says how much is durable, and a *descriptor* is RocksDB's
//! MANIFEST file.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use nix::fcntl::Flock;
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};
use rocksdb::{ColumnFamily, DB, ReadOptions, WriteBatch, WriteOptions};
use strum::{EnumCount, VariantArray};

use super::directory::GraphDir;
use super::files::{descriptor_number, table_number, wal_number};
use super::integrity;
use super::options::{self, BUFFER_BYTES, Family, MIB, family_descriptors};
use super::space::{DiskSpace, Usage};
use super::watermark::WatermarkWriter;
use crate::store::backend::Visitor;
use crate::{Error, Result};

const SMALL_BUFFER_BYTES: usize = 4 * MIB;
const COMPACTION_POLL_INTERVAL: Duration = Duration::from_millis(10);
const READ_ONLY_ATTEMPTS: usize = 50;
/// A reopening waits this long for the reads in progress, and is otherwise left to the next write.
const REOPEN_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Engine {
    /// The database, which is `None` only after a reopening has failed.
    db: RwLock<Option<DB>>,
    dir: GraphDir,
    /// This is `None` in a read-only engine. It is declared after `db`, so that its lock is released last.
    writer: Option<Writer>,
}

/// The state that only an engine that can write has.
struct Writer {
    space: DiskSpace,
    watermark: Mutex<WatermarkWriter>,
    needs_reopening: AtomicBool,
    /// One thread at a time reopens the database.
    reopening: Mutex<()>,
    _lock: Option<Flock<File>>,
}

/// A batch of writes, of which a crash leaves all or none.
pub struct Writes<'a> {
    handles: [&'a ColumnFamily; Family::COUNT],
    batch: WriteBatch,
    has_deletions: bool,
}

fn handle(db: &DB, family: Family) -> &ColumnFamily {
    db.cf_handle(family.name()).expect("every family is opened")
}

/// Adds up a numeric property over all column families.
fn sum_property(db: &DB, property: &str) -> u64 {
    let value_in = |&family| db.property_int_value_cf(handle(db, family), property).ok()?;
    Family::VARIANTS.iter().filter_map(value_in).sum()
}

fn usage(db: &DB) -> Usage {
    Usage {
        table_bytes: sum_property(db, "rocksdb.live-sst-files-size"),
        flush_bytes: sum_property(db, "rocksdb.cur-size-all-mem-tables") / 2,
    }
}

/// Tells whether a flush or a compaction has failed since the opening.
fn has_background_errors(db: &DB) -> bool {
    matches!(db.property_int_value("rocksdb.background-errors"), Ok(Some(1..)))
}

/// Estimates the usage from the files alone. An opening flushes the write-ahead logs, whose rows take less room in tables.
fn usage_before_opening(dir: &GraphDir) -> Result<Usage> {
    Ok(Usage {
        table_bytes: dir.total_bytes(table_number)?,
        flush_bytes: dir.total_bytes(wal_number)? / 2,
    })
}

fn open_for_writing(dir: &GraphDir, is_new: bool) -> Result<(DB, WatermarkWriter)> {
    let mut options = options::for_writing(dir)?;
    options.create_if_missing(is_new);
    options.create_missing_column_families(is_new);
    // Only so does RocksDB take the hint in `Engine::write`. A read may then see part of a write that has not
    // returned, but no manifest has its slice before that.
    options.set_unordered_write(true);
    let db = DB::open_cf_descriptors(&options, &dir.path, family_descriptors());
    let db = db.map_err(|error| dir.rocksdb_error(error))?;
    let watermark = WatermarkWriter::open(&dir.path, db.latest_sequence_number());
    Ok((db, watermark.map_err(|error| dir.io_error(error))?))
}

fn open_for_reading(dir: &GraphDir) -> Result<DB> {
    let descriptor_files = || {
        let mut files = dir.files()?;
        files.retain(|file| descriptor_number(&file.name).is_some());
        Ok::<_, Error>(files)
    };
    // A writer that flushes meanwhile deletes files, and rows could go unseen with them. So an attempt
    // counts only if the MANIFEST files are the same before and after it.
    for _ in 0..READ_ONLY_ATTEMPTS {
        let before = descriptor_files()?;
        let was_unused = dir.is_unused()?;
        let opened = dir.check_format().and_then(|_| integrity::check(dir)).and_then(|()| {
            DB::open_cf_descriptors_read_only(
                &options::for_reading(),
                &dir.path,
                family_descriptors(),
                false,
            )
            .map_err(|error| dir.rocksdb_error(error))
        });
        match opened {
            _ if descriptor_files()? != before => {}
            Err(Error::Damaged(..)) if was_unused => {
                return Err(Error::NoStore(dir.data_dir.clone()));
            }
            opened => return opened,
        }
    }
    Err(Error::Locked(dir.data_dir.clone()))
}

impl Engine {
    /// Takes the store's lock, and creates the store if there is none. An existing store is first opened read-only and
    /// given to `check`, so that nothing in a damaged one is changed.
    pub fn open(data_dir: &Path, check: impl FnOnce(&Self) -> Result<()>) -> Result<Self> {
        let dir = GraphDir::new(data_dir);
        if dir.is_unused()? {
            dir.create_directory()?;
        }
        let lock = dir.lock()?;
        let is_new = match Self::open_read_only(data_dir) {
            Err(Error::NoStore(_)) => true,
            existing => check(&existing?).map(|()| false)?,
        };
        let space = DiskSpace::new(&dir);
        let usage_before = usage_before_opening(&dir)?;
        space.start_spending();
        let opened = space.admit(0, false, usage_before).and_then(|()| {
            if is_new {
                dir.prepare_creation()?;
            } else {
                dir.upgrade_format()?;
            }
            let opened = open_for_writing(&dir, is_new)?;
            dir.mark_created().map(|()| opened)
        });
        space.stop_spending(opened.as_ref().map_or(usage_before, |(db, _)| usage(db)));
        let (db, watermark) = opened?;
        // This fills the reserve if there is room. If there is none, the first write says so.
        let _ = space.admit(0, false, usage(&db));
        let writer = Writer {
            space,
            watermark: Mutex::new(watermark),
            needs_reopening: AtomicBool::new(false),
            reopening: Mutex::default(),
            _lock: lock,
        };
        Ok(Self { db: RwLock::new(Some(db)), dir, writer: Some(writer) })
    }

    /// Opens the store as it is now. This needs no lock.
    pub fn open_read_only(data_dir: &Path) -> Result<Self> {
        let dir = GraphDir::new(data_dir);
        Ok(Self { db: RwLock::new(Some(open_for_reading(&dir)?)), dir, writer: None })
    }

    /// Returns the database. Its lock is taken recursively, because a scan's visitor may read again.
    fn db(&self) -> Result<MappedRwLockReadGuard<'_, DB>> {
        RwLockReadGuard::try_map(self.db.read_recursive(), Option::as_ref)
            .map_err(|_| self.dir.backend_error("it could not be reopened after a failed write"))
    }

    /// Returns the database once it takes writes, which may need a reopening.
    fn writable(&self) -> Result<(MappedRwLockReadGuard<'_, DB>, &Writer)> {
        let writer =
            self.writer.as_ref().ok_or_else(|| self.dir.backend_error("it is read-only"))?;
        if !writer.needs_reopening.load(SeqCst) {
            let db = self.db()?;
            if !has_background_errors(&db) {
                return Ok((db, writer));
            }
            // Only a write reveals the error. Reopening would not help against damage, and would hide it.
            let probed =
                db.write(WriteBatch::default()).map_err(|error| self.dir.rocksdb_error(error));
            if let Err(damaged @ Error::Damaged(..)) = probed {
                return Err(damaged);
            }
            writer.needs_reopening.store(true, SeqCst);
        }
        self.reopen(writer)?;
        Ok((self.db()?, writer))
    }

    /// Reopens the database after a failed write. Every write that succeeded is in the write-ahead log, and one that
    /// failed is at most a torn tail there. So the rows are the same afterwards.
    fn reopen(&self, writer: &Writer) -> Result<()> {
        let _reopening = writer.reopening.lock();
        if !writer.needs_reopening.load(SeqCst) {
            return Ok(());
        }
        writer.space.admit(0, false, usage_before_opening(&self.dir)?)?;
        // If the files are damaged, the open database is the last to know what they held.
        drop(open_for_reading(&self.dir)?);
        let still_full = || Error::DiskFull(self.dir.data_dir.clone());
        let mut db = self.db.try_write_for(REOPEN_TIMEOUT).ok_or_else(still_full)?;
        *db = None;
        match open_for_writing(&self.dir, false) {
            Ok((reopened, watermark)) => {
                *db = Some(reopened);
                *writer.watermark.lock() = watermark;
                writer.needs_reopening.store(false, SeqCst);
                Ok(())
            }
            Err(error) => {
                *db = open_for_reading(&self.dir).ok();
                Err(error)
            }
        }
    }

    /// Converts the error of a write, and asks for a reopening unless the store is damaged.
    fn handle_write_error(&self, writer: &Writer, error: rocksdb::Error) -> Error {
        let error = self.dir.rocksdb_error(error);
        if !matches!(error, Error::Damaged(..)) {
            writer.needs_reopening.store(true, SeqCst);
        }
        error
    }

    /// Writes atomically what `fill` adds to a batch, if the disk has room. `sync` makes it durable.
    pub fn write(&self, fill: impl FnOnce(&mut Writes<'_>)) -> Result<()> {
        let (db, writer) = self.writable()?;
        let handles = std::array::from_fn(|index| handle(&db, Family::VARIANTS[index]));
        let mut writes = Writes { handles, batch: WriteBatch::default(), has_deletions: false };
        fill(&mut writes);
        let Writes { batch, has_deletions, .. } = writes;
        let admit =
            || writer.space.admit(2 * batch.size_in_bytes() as u64, has_deletions, usage(&db));
        match admit() {
            // A flush gives back the space of the write-ahead log.
            Err(_) if writer.space.is_spending() => {
                self.flush_memtables(&db, writer).and_then(|()| admit())?
            }
            admitted => admitted?,
        }
        // A slice's rows are sorted, so each is looked for from the place of the last.
        let mut options = WriteOptions::default();
        options.set_memtable_insert_hint_per_batch(true);
        db.write_opt(batch, &options).map_err(|error| self.handle_write_error(writer, error))
    }

    pub fn check_writable(&self) -> Result<()> {
        let (db, writer) = self.writable()?;
        writer.space.admit(0, false, usage(&db))
    }

    pub fn set_reserve_spendable(&self, is_spendable: bool) {
        let Some(writer) = &self.writer else { return };
        if is_spendable {
            writer.space.start_spending();
        } else {
            writer.space.stop_spending(self.db().map(|db| usage(&db)).unwrap_or_default());
        }
    }

    /// Returns the disk space accounting, unless the engine is read-only.
    pub(super) fn space(&self) -> Option<&DiskSpace> {
        self.writer.as_ref().map(|writer| &writer.space)
    }

    /// Makes all writes so far durable.
    pub fn sync(&self) -> Result<()> {
        let (db, writer) = self.writable()?;
        self.sync_wal(&db, writer)
    }

    fn sync_wal(&self, db: &DB, writer: &Writer) -> Result<()> {
        let sequence = db.latest_sequence_number();
        db.flush_wal(true).map_err(|error| self.handle_write_error(writer, error))?;
        // The writes are durable either way, and a watermark that lags is safe.
        let _ = writer.watermark.lock().advance(sequence);
        Ok(())
    }

    fn flush_memtables(&self, db: &DB, writer: &Writer) -> Result<()> {
        writer.space.admit_flush(usage(db))?;
        for &family in Family::VARIANTS {
            db.flush_cf(handle(db, family))
                .map_err(|error| self.handle_write_error(writer, error))?;
        }
        Ok(())
    }

    /// Moves all writes from the write-ahead log into tables, and waits for the compactions that follow.
    pub fn flush(&self) -> Result<()> {
        let (db, writer) = self.writable()?;
        self.sync_wal(&db, writer)?;
        self.flush_memtables(&db, writer)?;
        // Closing would throw a compaction away, and short imports would never get one done.
        while sum_property(&db, "rocksdb.num-running-compactions") > 0
            && !has_background_errors(&db)
        {
            thread::sleep(COMPACTION_POLL_INTERVAL);
        }
        writer.space.trim(usage(&db));
        self.sync_wal(&db, writer)
    }

    pub fn set_small_write_buffers(&self, are_small: bool) -> Result<()> {
        let (db, _) = self.writable()?;
        let bytes = if are_small { SMALL_BUFFER_BYTES } else { BUFFER_BYTES }.to_string();
        for family in [Family::Pages, Family::Objects, Family::Terms] {
            db.set_options_cf(handle(&db, family), &[("write_buffer_size", &bytes)])
                .map_err(|error| self.dir.rocksdb_error(error))?;
        }
        Ok(())
    }

    /// Gives back the space of the rows that were deleted in a range.
    pub fn compact(&self, family: Family, keys: Range<Vec<u8>>) -> Result<()> {
        let (db, writer) = self.writable()?;
        writer.space.prepare_compaction();
        db.compact_range_cf(handle(&db, family), Some(keys.start), Some(keys.end));
        if !has_background_errors(&db) {
            return Ok(());
        }
        // Retention must hear of this, or it would take the store for too large and drop more of it.
        drop(db);
        drop(self.writable()?);
        Err(Error::DiskFull(self.dir.data_dir.clone()))
    }

    pub fn get(&self, family: Family, key: &[u8]) -> Result<Option<Vec<u8>>> {
        thread_local!(static OPTIONS: ReadOptions = ReadOptions::default());
        let db = self.db()?;
        let value = OPTIONS.with(|options| db.get_cf_opt(handle(&db, family), key, options));
        value.map_err(|error| self.dir.rocksdb_error(error))
    }

    /// Visits the rows of each range in key order.
    pub fn scan(
        &self,
        family: Family,
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        let db = self.db()?;
        let mut options = ReadOptions::default();
        options.set_prefix_same_as_start(family == Family::Objects);
        let mut rows = db.raw_iterator_cf_opt(handle(&db, family), options);
        for (index, range) in ranges.iter().enumerate() {
            rows.seek(&range.start);
            while let Some((key, value)) = rows.item() {
                if key >= &range.end[..] || visit(index, key, value)?.is_break() {
                    break;
                }
                rows.next();
            }
            rows.status().map_err(|error| self.dir.rocksdb_error(error))?;
        }
        Ok(())
    }

    /// Reads every row, which makes RocksDB check the block that holds it.
    pub fn verify_checksums(&self) -> Result<()> {
        let db = self.db()?;
        for &family in Family::VARIANTS {
            let mut options = ReadOptions::default();
            options.set_total_order_seek(true);
            options.fill_cache(false);
            let mut rows = db.raw_iterator_cf_opt(handle(&db, family), options);
            rows.seek_to_first();
            while rows.valid() {
                rows.next();
            }
            rows.status().map_err(|error| self.dir.rocksdb_error(error))?;
        }
        Ok(())
    }

    pub fn bytes_on_disk(&self) -> Result<u64> {
        self.dir.total_bytes(|name| table_number(name).or(wal_number(name)))
    }
}

impl Drop for Engine {
    /// Brings the watermark up to date, so that any later loss is noticed.
    fn drop(&mut self) {
        if let Some(writer) = &self.writer
            && !writer.needs_reopening.load(SeqCst)
            && let Ok(db) = self.db()
        {
            db.cancel_all_background_work(true);
            let _ = self.sync_wal(&db, writer);
        }
    }
}

impl Writes<'_> {
    /// Sets a row's value. `None` deletes the row.
    pub fn set(&mut self, family: Family, key: &[u8], value: Option<&[u8]>) {
        self.has_deletions |= value.is_none();
        match value {
            Some(value) => self.batch.put_cf(self.handles[family as usize], key, value),
            None => self.batch.delete_cf(self.handles[family as usize], key),
        }
    }
}
