//! The order of commits. Each is an entry that takes the next number with a conditional write, so it counts
//! only if its writer had seen all before it.
//!
//! A process starts from the latest checkpoint. The volumes before that are cut, and each leaves a mark, so that one
//! who is that far behind does not take it for the end of the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::blobs::{Blob, Name};
use super::ledger::{Entry, Ledger, Step};
use super::schema::Cql;
use super::session::{Request, Session, request, rows};
use crate::store::backend::Row;
use crate::store::view::View;
use crate::store::{Change, Manifest};
use crate::{Error, Result, Time};

const FORMAT: i32 = 2;
const ENTRIES_IN_VOLUME: u64 = 256;
const ENTRIES_IN_READ: usize = 16;
/// Compressed. A full read of them fits one reply.
const MAX_ENTRY_BYTES: usize = 768 << 10;
const MARK: i64 = i64::MAX;
const CONTEND_FOR: Duration = Duration::from_secs(30);
const LONGEST_BACK_OFF: Duration = Duration::from_millis(20);
const BAD_LOG: Error = Error::Corrupt("the cluster's log");

/// Makes a commit's steps, to follow this state. `None` gives it up.
pub type Plan<'a> = dyn FnMut(&Ledger, &Manifest) -> Result<Option<Vec<Step>>> + 'a;

/// What is shown together with this process's own entry, whichever thread reads that.
#[derive(Default)]
pub struct Local {
    pub changes: Vec<Change>,
    pub rows: Vec<Row>,
}

#[derive(Default)]
struct State {
    ledger: Ledger,
    pending: Option<(Name, Local)>,
    /// How often it has started again from a checkpoint.
    starts: u64,
}

pub struct Log {
    pub session: Session,
    pub store: String,
    pub view: Arc<View>,
    state: Mutex<State>,
    committing: Mutex<()>,
    /// An entry that failed may yet take its place.
    is_in_doubt: AtomicBool,
}

pub fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|_| BAD_LOG)
}

pub fn volume(number: u64) -> u64 {
    number / ENTRIES_IN_VOLUME
}

impl Log {
    pub fn open(session: Session, store: String, view: Arc<View>, may_make: bool) -> Result<Self> {
        let (state, committing, is_in_doubt) = Default::default();
        let log = Self { session, store, view, state, committing, is_in_doubt };
        match log.start() {
            Err(Error::NoStoreInCluster) if may_make => log.begin_with(None)?,
            started => started?,
        }
        log.refresh().map(|()| log)
    }

    /// The later of two checkpoints stands, whichever is written last.
    pub fn begin_with(&self, checkpoint: Option<(u64, Blob)>) -> Result<()> {
        let stamp = checkpoint.map_or(0, |(number, _)| number).cast_signed() + 1;
        let values = (self.store.clone(), FORMAT, json(&checkpoint), stamp);
        self.session.send(request(Cql::PutStore, values)).map(drop)
    }

    fn start(&self) -> Result<()> {
        let found = self.session.send(request(Cql::Store, (self.store.clone(),)))?;
        let (format, checkpoint) =
            rows::<(i32, Vec<u8>)>(found)?.pop().ok_or(Error::NoStoreInCluster)?;
        if format > FORMAT {
            return Err(Error::Cluster(format!(
                "its store has format {format}, and this release reads up to {FORMAT}"
            )));
        }
        let Some((_, blob)) = parse::<Option<(u64, Blob)>>(&checkpoint)? else { return Ok(()) };
        let (ledger, stored): (Ledger, Vec<Change>) = parse(&blob.read(&self.session)?)?;
        let state = &mut *self.state.lock();
        if ledger.next > state.ledger.next {
            let old = self.view.manifest();
            let slices = old
                .stored_slices()
                .flat_map(|it| [Change::Retire(it.clone()), Change::Purged(it.id)]);
            let journals = old
                .journals
                .iter()
                .map(|(id, chunks)| Change::DropJournal(id.clone(), chunks.clone()));
            self.view.apply(None, slices.chain(journals).chain(stored));
            (state.ledger, state.starts) = (ledger, state.starts + 1);
        }
        Ok(())
    }

    /// Of one moment.
    pub fn look<T>(&self, at: impl FnOnce(&Ledger, &Arc<Manifest>) -> T) -> T {
        let state = self.state.lock();
        at(&state.ledger, &self.view.manifest())
    }

    pub fn refresh(&self) -> Result<()> {
        let was_in_doubt = self.is_in_doubt.load(SeqCst);
        let turn = was_in_doubt.then(|| self.committing.try_lock()).flatten();
        self.read(was_in_doubt)?;
        if turn.is_some() {
            self.is_in_doubt.store(false, SeqCst);
        }
        Ok(())
    }

    fn read(&self, is_serial: bool) -> Result<()> {
        loop {
            let next = self.state.lock().ledger.next;
            let values = (
                self.store.clone(),
                volume(next).cast_signed(),
                next.cast_signed(),
                ENTRIES_IN_READ as i32,
            );
            let kind = if is_serial { Request::Serial } else { Request::One };
            let found =
                rows::<(i64, Vec<u8>)>(self.session.send(kind(Cql::Entries, Box::new(values)))?)?;
            if found.iter().any(|(number, _)| *number == MARK) {
                self.start()?;
                (volume(self.state.lock().ledger.next) > volume(next))
                    .then_some(())
                    .ok_or(BAD_LOG)?;
                continue;
            }
            for (expected, (number, bytes)) in (next..).zip(&found) {
                let entry = zstd::decode_all(&bytes[..])
                    .ok()
                    .filter(|_| number.cast_unsigned() == expected);
                self.apply(expected, parse(&entry.ok_or(BAD_LOG)?)?);
            }
            if found.len() < ENTRIES_IN_READ && volume(next + found.len() as u64) == volume(next) {
                return Ok(());
            }
        }
    }

    /// Unless another thread has.
    fn apply(&self, number: u64, entry: Entry) {
        let State { ledger, pending, .. } = &mut *self.state.lock();
        if number == ledger.next {
            let own = pending.take_if(|(name, _)| *name == entry.name).map(|(_, local)| local);
            let changes = ledger.apply(entry, &self.view.manifest());
            let is_known = own.is_some() || !changes.iter().any(|it| matches!(it, Change::Add(_)));
            let Local { changes: local, rows } = own.unwrap_or_default();
            self.view.apply(is_known.then_some(&rows), changes.into_iter().chain(local));
        }
    }

    /// Returns false if `plan` gave it up, and then leaves `local` as it was.
    pub fn commit(&self, local: &mut Local, plan: &mut Plan<'_>) -> Result<bool> {
        let (_turn, name) = (self.committing.lock(), Name::random());
        self.read(self.is_in_doubt.load(SeqCst))?;
        self.state.lock().pending = Some((name, std::mem::take(local)));
        let done = self.contend(name, plan);
        *local = self.state.lock().pending.take().map(|(_, local)| local).unwrap_or_default();
        self.is_in_doubt.store(matches!(done, Err(Error::Unavailable(_))), SeqCst);
        done
    }

    fn contend(&self, name: Name, plan: &mut Plan<'_>) -> Result<bool> {
        let (start, starts) = (Instant::now(), self.state.lock().starts);
        loop {
            let (number, steps) = {
                let state = self.state.lock();
                if state.pending.is_none() {
                    return Ok(true);
                }
                if state.starts != starts || start.elapsed() > CONTEND_FOR {
                    return Err(Error::Unavailable(
                        "a commit has waited too long for its turn".to_owned(),
                    ));
                }
                (state.ledger.next, plan(&state.ledger, &self.view.manifest())?)
            };
            let Some(steps) = steps else { return Ok(false) };
            let entry = zstd::bulk::compress(&json(&Entry { name, time: Time::now(), steps }), 1);
            let entry = entry.ok().filter(|bytes| bytes.len() <= MAX_ENTRY_BYTES);
            let entry = entry.ok_or_else(|| Error::Cluster("a commit is too large".to_owned()))?;
            let values =
                (self.store.clone(), volume(number).cast_signed(), number.cast_signed(), entry);
            self.session.send(request(Cql::Append, values))?;
            self.read(false)?;
            if self.state.lock().pending.is_some() {
                thread::sleep(LONGEST_BACK_OFF.mul_f32(fastrand::f32()));
                // Nothing is planned anew until it is certain that the number is another's.
                let is_undecided = self.state.lock().ledger.next == number;
                self.read(is_undecided)?;
            }
        }
    }

    pub fn append(&self, steps: &[Step]) -> Result<()> {
        self.commit(&mut Local::default(), &mut |_, _| Ok(Some(steps.to_vec()))).map(drop)
    }

    /// Only for volumes that are before the checkpoint which the store begins with.
    pub fn cut(&self, volumes: std::ops::Range<u64>) -> Result<()> {
        let cut = |volume: u64| {
            let values = || Box::new((self.store.clone(), volume.cast_signed(), MARK));
            Request::Batch(vec![(Cql::CutVolume, values()), (Cql::MarkVolume, values())])
        };
        self.session.send_all(volumes.map(cut).collect()).map(drop)
    }
}
