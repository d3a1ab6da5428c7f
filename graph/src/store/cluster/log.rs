//! The log that puts a cluster's commits in order. Each commit is an entry that takes the next number with
//! a conditional write, so it counts only if its writer had seen all the entries before it.
//!
//! An entry is compressed JSON, and 256 of them make a *segment*, which is one partition of the table `log`.
//! A process starts from the latest *snapshot* of the state. Older segments are deleted, and each leaves a
//! marker, so that a process that is so far behind does not take the empty segment for the end of the log.
//!
//! The *manifest* lists what the store holds, and the *view* is this process's current copy of it.
//! `log_state.rs` has the steps of an entry, and the rest of the state.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::blobs;
use super::log_state::{Entry, LogState, Step};
use super::schema::Cql;
use super::session::{Request, Session, Statement, decode_rows};
use crate::store::blob_ref::{BlobRef, RandomId};
use crate::store::format::row::Row;
use crate::store::view::View;
use crate::store::{Change, Manifest};
use crate::{Error, Result, Time};

const FORMAT: i32 = 2;
const ENTRIES_PER_SEGMENT: u64 = 256;
const ENTRIES_PER_READ: usize = 16;
/// The limit on a compressed entry, at which a full read still fits one reply.
const MAX_ENTRY_BYTES: usize = 768 << 10;
/// A row with this number marks a segment whose entries have been deleted.
const TRUNCATION_MARKER: i64 = i64::MAX;
/// A commit that keeps losing its number to other processes fails after this long.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BACKOFF: Duration = Duration::from_millis(20);
const BAD_LOG: Error = Error::Corrupt("the cluster's log is malformed");

/// Makes the steps of a commit that is to follow the given state. `None` gives the commit up.
pub type Plan<'a> = dyn FnMut(&LogState, &Manifest) -> Result<Option<Vec<Step>>> + 'a;

/// The parts of a commit that only its own process sees. They reach the view together with the commit's
/// entry, whichever thread reads that.
#[derive(Default)]
pub struct LocalEffects {
    /// The changes that are not stored.
    pub changes: Vec<Change>,
    /// The rows of the new slice, which tell the cache what to invalidate.
    pub rows: Vec<Row>,
}

/// This process's commit whose entry has not been read back yet.
struct PendingCommit {
    entry_id: RandomId,
    effects: LocalEffects,
}

/// How far this process has read the log.
#[derive(Default)]
struct Replica {
    state: LogState,
    pending: Option<PendingCommit>,
    /// How often the state has been replaced by a snapshot.
    snapshots_loaded: u64,
}

pub struct Log {
    pub session: Session,
    /// The name of the store within its keyspace.
    pub store: String,
    pub view: Arc<View>,
    replica: Mutex<Replica>,
    /// One thread of a process commits at a time.
    commit_lock: Mutex<()>,
    /// Whether the last commit failed in such a way that its entry may yet appear. Reads are then serial,
    /// which decides that.
    is_in_doubt: AtomicBool,
}

pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the log's types are plain data")
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|_| BAD_LOG)
}

pub fn segment_of(entry_number: u64) -> u64 {
    entry_number / ENTRIES_PER_SEGMENT
}

impl Log {
    /// Reads a store's log into `view`. If there is no such store, and `may_create` is set, it creates one.
    pub fn open(
        session: Session,
        store: String,
        view: Arc<View>,
        may_create: bool,
    ) -> Result<Self> {
        let log = Self {
            session,
            store,
            view,
            replica: Mutex::default(),
            commit_lock: Mutex::default(),
            is_in_doubt: AtomicBool::new(false),
        };
        match log.load_snapshot() {
            Err(Error::NoStoreInCluster) if may_create => log.set_start_snapshot(None)?,
            result => result?,
        }
        log.refresh()?;
        Ok(log)
    }

    /// Writes the store's row, which names the snapshot that processes start from by its number and its blob.
    /// The write's timestamp is that number, so the later of two snapshots stands whichever is written last.
    pub fn set_start_snapshot(&self, snapshot: Option<(u64, BlobRef)>) -> Result<()> {
        let timestamp = snapshot.map_or(0, |(number, _)| number).cast_signed() + 1;
        let values = (self.store.clone(), FORMAT, to_json(&snapshot), timestamp);
        self.session.send(Request::new(Cql::InsertStore, values))?;
        Ok(())
    }

    /// Checks the store's format, and skips ahead to its snapshot if that is newer than what has been read.
    fn load_snapshot(&self) -> Result<()> {
        let result = self.session.send(Request::new(Cql::SelectStore, (self.store.clone(),)))?;
        let (format, snapshot) =
            decode_rows::<(i32, Vec<u8>)>(result)?.pop().ok_or(Error::NoStoreInCluster)?;
        if format > FORMAT {
            return Err(Error::Cluster(format!(
                "its store has format {format}, and this release reads up to {FORMAT}"
            )));
        }
        let Some((_, blob)) = from_json::<Option<(u64, BlobRef)>>(&snapshot)? else {
            return Ok(());
        };
        let (state, stored_changes): (LogState, Vec<Change>) =
            from_json(&blobs::read_whole(&self.session, blob)?)?;
        let mut replica = self.replica.lock();
        if state.next_entry > replica.state.next_entry {
            // The snapshot overwrites everything else, but would only add to the slices and the journals.
            let stale = self.view.manifest();
            let remove_slices = stale
                .stored_slices()
                .flat_map(|slice| [Change::Retire(slice.clone()), Change::Purged(slice.id)]);
            let remove_journals = stale
                .journals
                .iter()
                .map(|(key, chunks)| Change::DropJournal(key.clone(), chunks.clone()));
            self.view.apply(None, remove_slices.chain(remove_journals).chain(stored_changes));
            replica.state = state;
            replica.snapshots_loaded += 1;
        }
        Ok(())
    }

    /// Calls `inspect` with the state and the manifest of one moment.
    pub fn with_state<T>(&self, inspect: impl FnOnce(&LogState, &Arc<Manifest>) -> T) -> T {
        let replica = self.replica.lock();
        inspect(&replica.state, &self.view.manifest())
    }

    fn next_entry(&self) -> u64 {
        self.replica.lock().state.next_entry
    }

    /// Applies all entries that any process has committed before the call.
    pub fn refresh(&self) -> Result<()> {
        let was_in_doubt = self.is_in_doubt.load(SeqCst);
        // The doubt is over only if no other commit, which could raise a new one, runs during the read.
        let commit_guard = if was_in_doubt { self.commit_lock.try_lock() } else { None };
        self.read_to_end(was_in_doubt)?;
        if commit_guard.is_some() {
            self.is_in_doubt.store(false, SeqCst);
        }
        Ok(())
    }

    /// Reads and applies entries up to the end of the log. A serial read first completes any conditional
    /// write that is still undecided.
    fn read_to_end(&self, is_serial: bool) -> Result<()> {
        loop {
            let first = self.next_entry();
            let segment = segment_of(first);
            let limit = ENTRIES_PER_READ as i32;
            let values = (self.store.clone(), segment.cast_signed(), first.cast_signed(), limit);
            let select = Statement::new(Cql::SelectEntries, values);
            let request = if is_serial { Request::Serial(select) } else { Request::Single(select) };
            let rows = decode_rows::<(i64, Vec<u8>)>(self.session.send(request)?)?;
            if rows.iter().any(|(number, _)| *number == TRUNCATION_MARKER) {
                self.load_snapshot()?;
                if segment_of(self.next_entry()) <= segment {
                    return Err(BAD_LOG);
                }
                continue;
            }
            for (expected, (number, compressed)) in (first..).zip(&rows) {
                if number.cast_unsigned() != expected {
                    return Err(BAD_LOG);
                }
                let json = zstd::decode_all(&compressed[..]).map_err(|_| BAD_LOG)?;
                self.apply(expected, from_json(&json)?);
            }
            if rows.len() < ENTRIES_PER_READ && segment_of(first + rows.len() as u64) == segment {
                return Ok(());
            }
        }
    }

    /// Applies an entry to the state and the view, unless another thread has done so.
    fn apply(&self, number: u64, entry: Entry) {
        let mut replica = self.replica.lock();
        if number != replica.state.next_entry {
            return;
        }
        let own_commit = replica.pending.take_if(|pending| pending.entry_id == entry.id);
        let changes = replica.state.apply(entry, &self.view.manifest());
        let adds_slice = changes.iter().any(|change| matches!(change, Change::Add(_)));
        let are_rows_known = own_commit.is_some() || !adds_slice;
        let local = own_commit.map(|pending| pending.effects).unwrap_or_default();
        let added_rows = are_rows_known.then_some(&local.rows[..]);
        self.view.apply(added_rows, changes.into_iter().chain(local.changes));
    }

    /// Appends the entry that `plan` makes, and applies `local` together with it. Returns false if `plan` gave
    /// the commit up, and then leaves `local` as it was.
    pub fn commit(&self, local: &mut LocalEffects, plan: &mut Plan<'_>) -> Result<bool> {
        let _commit_guard = self.commit_lock.lock();
        let entry_id = RandomId::generate();
        self.read_to_end(self.is_in_doubt.load(SeqCst))?;
        self.replica.lock().pending = Some(PendingCommit { entry_id, effects: take(local) });
        let outcome = self.append_with_retries(entry_id, plan);
        let unapplied = self.replica.lock().pending.take();
        *local = unapplied.map(|pending| pending.effects).unwrap_or_default();
        self.is_in_doubt.store(matches!(outcome, Err(Error::Unavailable(_))), SeqCst);
        outcome
    }

    /// Tries to take the next number until the pending commit's entry has been read back. Whenever another
    /// process wins the number, the commit is planned again on the newer state.
    fn append_with_retries(&self, entry_id: RandomId, plan: &mut Plan<'_>) -> Result<bool> {
        let started = Instant::now();
        let snapshots_loaded = self.replica.lock().snapshots_loaded;
        loop {
            let replica = self.replica.lock();
            if replica.pending.is_none() {
                return Ok(true);
            }
            // A snapshot that was loaded meanwhile may include the entry, so another try could commit it twice.
            if replica.snapshots_loaded != snapshots_loaded || started.elapsed() > COMMIT_TIMEOUT {
                return Err(Error::Unavailable(
                    "a commit has waited too long for its turn".to_owned(),
                ));
            }
            let number = replica.state.next_entry;
            let steps = plan(&replica.state, &self.view.manifest())?;
            drop(replica);
            let Some(steps) = steps else { return Ok(false) };

            self.insert_if_absent(number, &Entry { id: entry_id, time: Time::now(), steps })?;
            self.read_to_end(false)?;
            let is_pending = self.replica.lock().pending.is_some();
            if is_pending {
                thread::sleep(MAX_BACKOFF.mul_f32(fastrand::f32()));
                // Nothing is planned anew until it is certain that the number is another entry's.
                let is_undecided = self.next_entry() == number;
                self.read_to_end(is_undecided)?;
            }
        }
    }

    /// Writes an entry unless its number is taken. The caller learns which it was by reading the log.
    fn insert_if_absent(&self, number: u64, entry: &Entry) -> Result<()> {
        let compressed = match zstd::bulk::compress(&to_json(entry), 1) {
            Ok(bytes) if bytes.len() <= MAX_ENTRY_BYTES => bytes,
            _ => return Err(Error::Cluster("a commit is too large".to_owned())),
        };
        let segment = segment_of(number).cast_signed();
        let values = (self.store.clone(), segment, number.cast_signed(), compressed);
        self.session.send(Request::new(Cql::InsertEntry, values))?;
        Ok(())
    }

    /// Commits steps that depend on no condition.
    pub fn append(&self, steps: &[Step]) -> Result<()> {
        self.commit(&mut LocalEffects::default(), &mut |_, _| Ok(Some(steps.to_vec())))?;
        Ok(())
    }

    /// Replaces the entries of each segment by a marker. The segments must lie before the start snapshot.
    pub fn truncate(&self, segments: Range<u64>) -> Result<()> {
        let truncate_segment = |segment: u64| {
            let values = || (self.store.clone(), segment.cast_signed(), TRUNCATION_MARKER);
            Request::Batch(vec![
                Statement::new(Cql::DeleteEntries, values()),
                Statement::new(Cql::InsertMarker, values()),
            ])
        };
        self.session.send_all(segments.map(truncate_segment).collect())?;
        Ok(())
    }
}
