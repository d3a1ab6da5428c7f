//! RocksDB, with one write-ahead log for all its column families.
//!
//! It is opened only on files that pass the checks of `integrity`. After a failed write RocksDB refuses all others, so
//! it is then reopened as soon as the disk has room. Reads go on meanwhile.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use nix::fcntl::Flock;
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};
use rocksdb::{ColumnFamily, DB, ReadOptions, WriteBatch, WriteOptions};

use super::directory::GraphDir;
use super::files::{descriptor_number, table_number, wal_number};
use super::integrity;
use super::options::{self, BUFFER_BYTES, FAMILIES, Family, MIB, family_descriptors, name};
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
    /// It is `None` only after a reopening has failed.
    db: RwLock<Option<DB>>,
    dir: GraphDir,
    /// A read-only engine has none. It comes after `db`, so that its lock is released last.
    writer: Option<Writer>,
}

struct Writer {
    space: DiskSpace,
    watermark: Mutex<WatermarkWriter>,
    needs_reopening: AtomicBool,
    reopening: Mutex<()>,
    _lock: Option<Flock<File>>,
}

/// A crash leaves all of these or none.
pub struct Writes<'a> {
    handles: [&'a ColumnFamily; FAMILIES.len()],
    batch: WriteBatch,
    has_deletions: bool,
}

fn handle(db: &DB, family: Family) -> &ColumnFamily {
    db.cf_handle(name(family)).expect("every family is opened")
}

fn sum_property(db: &DB, property: &str) -> u64 {
    let of = |family| db.property_int_value_cf(handle(db, family), property).ok()?;
    FAMILIES.into_iter().filter_map(of).sum()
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

/// An opening flushes the write-ahead logs, whose rows take less room in tables.
fn usage_before_opening(folder: &GraphDir) -> Result<Usage> {
    Ok(Usage {
        table_bytes: folder.total_bytes(table_number)?,
        flush_bytes: folder.total_bytes(wal_number)? / 2,
    })
}

fn open_for_writing(folder: &GraphDir, is_new: bool) -> Result<(DB, WatermarkWriter)> {
    let mut options = options::for_writing(folder)?;
    options.create_if_missing(is_new);
    options.create_missing_column_families(is_new);
    // Only so does RocksDB take the hint in `Engine::write`. A read may then see part of a write that has not
    // returned, but no manifest has its slice before that.
    options.set_unordered_write(true);
    let db = DB::open_cf_descriptors(&options, &folder.path, family_descriptors());
    let db = db.map_err(|error| folder.explain(error))?;
    let watermark = WatermarkWriter::open(&folder.path, db.latest_sequence_number());
    Ok((db, watermark.map_err(|error| folder.explain(error))?))
}

fn open_for_reading(folder: &GraphDir) -> Result<DB> {
    let descriptors = || {
        let mut files = folder.files()?;
        files.retain(|(name, _)| descriptor_number(name).is_some());
        Ok::<_, Error>(files)
    };
    // A writer that flushes meanwhile deletes files, and rows could go unseen with them.
    for _ in 0..READ_ONLY_ATTEMPTS {
        let before = descriptors()?;
        let was_unused = folder.is_unused()?;
        let opened = folder.check_format().and_then(|_| integrity::check(folder)).and_then(|()| {
            DB::open_cf_descriptors_read_only(
                &options::for_reading(),
                &folder.path,
                family_descriptors(),
                false,
            )
            .map_err(|error| folder.explain(error))
        });
        match opened {
            _ if descriptors()? != before => {}
            Err(Error::Damaged(..)) if was_unused => {
                return Err(Error::NoStore(folder.data_dir.clone()));
            }
            opened => return opened,
        }
    }
    Err(Error::Locked(folder.data_dir.clone()))
}

impl Engine {
    /// Takes the store's lock, and creates the store if there is none. An existing store is first opened read-only and
    /// given to `check`, so that nothing in a damaged one is changed.
    pub fn open(data: &Path, check: impl FnOnce(&Self) -> Result<()>) -> Result<Self> {
        let folder = GraphDir::new(data);
        if folder.is_unused()? {
            folder.create_directory()?;
        }
        let lock = folder.lock()?;
        let is_new = match Self::open_read_only(data) {
            Err(Error::NoStore(_)) => true,
            existing => check(&existing?).map(|()| false)?,
        };
        let space = DiskSpace::new(&folder);
        let usage_before = usage_before_opening(&folder)?;
        space.start_spending();
        let opened = space.admit(0, false, usage_before).and_then(|()| {
            if is_new {
                folder.prepare_creation()?;
            } else {
                folder.upgrade_format()?;
            }
            let opened = open_for_writing(&folder, is_new)?;
            folder.mark_created().map(|()| opened)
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
        Ok(Self { db: RwLock::new(Some(db)), dir: folder, writer: Some(writer) })
    }

    /// Needs no lock, and sees the store as it is now.
    pub fn open_read_only(data: &Path) -> Result<Self> {
        let folder = GraphDir::new(data);
        Ok(Self { db: RwLock::new(Some(open_for_reading(&folder)?)), dir: folder, writer: None })
    }

    /// The lock is taken recursively, because a scan's visitor may read again.
    fn db(&self) -> Result<MappedRwLockReadGuard<'_, DB>> {
        RwLockReadGuard::try_map(self.db.read_recursive(), Option::as_ref)
            .map_err(|_| self.dir.explain("it could not be reopened after a failed write"))
    }

    /// Returns the database once it takes writes, which may need a reopening.
    fn writable(&self) -> Result<(MappedRwLockReadGuard<'_, DB>, &Writer)> {
        let writer = self.writer.as_ref().ok_or_else(|| self.dir.explain("it is read-only"))?;
        if !writer.needs_reopening.load(SeqCst) {
            let db = self.db()?;
            if !has_background_errors(&db) {
                return Ok((db, writer));
            }
            // Only a write reveals the error. Reopening would not help against damage, and would hide it.
            let probed = db.write(WriteBatch::default()).map_err(|it| self.dir.explain(it));
            if let Err(damaged @ Error::Damaged(..)) = probed {
                return Err(damaged);
            }
            writer.needs_reopening.store(true, SeqCst);
        }
        self.reopen(writer)?;
        Ok((self.db()?, writer))
    }

    /// Every write that succeeded is in the write-ahead log, and one that failed is at most a torn tail there. So the
    /// rows are the same afterwards.
    fn reopen(&self, writer: &Writer) -> Result<()> {
        let _reopening = writer.reopening.lock();
        if !writer.needs_reopening.load(SeqCst) {
            return Ok(());
        }
        writer.space.admit(0, false, usage_before_opening(&self.dir)?)?;
        // If the files are damaged, the open database is the last to know what they held.
        drop(open_for_reading(&self.dir)?);
        let busy = || Error::DiskFull(self.dir.data_dir.clone());
        let mut db = self.db.try_write_for(REOPEN_TIMEOUT).ok_or_else(busy)?;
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

    fn handle_write_error(&self, writer: &Writer, error: rocksdb::Error) -> Error {
        let error = self.dir.explain(error);
        if !matches!(error, Error::Damaged(..)) {
            writer.needs_reopening.store(true, SeqCst);
        }
        error
    }

    pub fn write(&self, fill: impl FnOnce(&mut Writes<'_>)) -> Result<()> {
        let (db, writer) = self.writable()?;
        let handles = FAMILIES.map(|family| handle(&db, family));
        let mut writes = Writes { handles, batch: WriteBatch::default(), has_deletions: false };
        fill(&mut writes);
        let Writes { batch, has_deletions: deletes, .. } = writes;
        let admit = || writer.space.admit(2 * batch.size_in_bytes() as u64, deletes, usage(&db));
        match admit() {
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

    /// A read-only engine has none.
    pub(super) fn space(&self) -> Option<&DiskSpace> {
        self.writer.as_ref().map(|writer| &writer.space)
    }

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
        let flushed = FAMILIES.into_iter().try_for_each(|family| db.flush_cf(handle(db, family)));
        flushed.map_err(|error| self.handle_write_error(writer, error))
    }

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

    pub fn set_small_write_buffers(&self, is_frugal: bool) -> Result<()> {
        let (db, _) = self.writable()?;
        let bytes = if is_frugal { SMALL_BUFFER_BYTES } else { BUFFER_BYTES }.to_string();
        let set = |family| db.set_options_cf(handle(&db, family), &[("write_buffer_size", &bytes)]);
        let large = [Family::Pages, Family::Objects, Family::Terms];
        large.into_iter().try_for_each(set).map_err(|error| self.dir.explain(error))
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
        self.writable().and_then(|_| Err(Error::DiskFull(self.dir.data_dir.clone())))
    }

    pub fn get(&self, family: Family, key: &[u8]) -> Result<Option<Vec<u8>>> {
        thread_local!(static OPTIONS: ReadOptions = ReadOptions::default());
        let db = self.db()?;
        let value = OPTIONS.with(|options| db.get_cf_opt(handle(&db, family), key, options));
        value.map_err(|error| self.dir.explain(error))
    }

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
            rows.status().map_err(|error| self.dir.explain(error))?;
        }
        Ok(())
    }

    /// Reads every row, which makes RocksDB check the block that holds it.
    pub fn verify_checksums(&self) -> Result<()> {
        let db = self.db()?;
        for family in FAMILIES {
            let mut options = ReadOptions::default();
            options.set_total_order_seek(true);
            options.fill_cache(false);
            let mut rows = db.raw_iterator_cf_opt(handle(&db, family), options);
            rows.seek_to_first();
            while rows.valid() {
                rows.next();
            }
            rows.status().map_err(|error| self.dir.explain(error))?;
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
        if let Some(writer) = self.writer.as_ref().filter(|it| !it.needs_reopening.load(SeqCst))
            && let Ok(db) = self.db()
        {
            db.cancel_all_background_work(true);
            let _ = self.sync_wal(&db, writer);
        }
    }
}

impl Writes<'_> {
    /// `None` deletes the row.
    pub fn set(&mut self, family: Family, key: &[u8], value: Option<&[u8]>) {
        self.has_deletions |= value.is_none();
        match value {
            Some(value) => self.batch.put_cf(self.handles[family as usize], key, value),
            None => self.batch.delete_cf(self.handles[family as usize], key),
        }
    }
}
