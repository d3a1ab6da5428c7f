//! The logs that wait for the server, oldest first.
//!
//! A full spool drops nothing: its writer waits. The kernel then refuses new records, and counts them,
//! so the gap is exact and reduction knows of it. And a flood cannot push out what came before it.

mod log;
#[cfg(test)]
mod tests;

use std::collections::{HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use backtrail_collector::signals;
use backtrail_event::seal::PublicKey;
use backtrail_protocol::messages::{LogKind, MAX_UPLOAD_BYTES};
use parking_lot::{Condvar, Mutex};

use self::log::Log;
pub use self::log::{Piece, Sealing};
use crate::{state, tell};

/// A log's directory is named by its number, with this many digits.
const NAME_DIGITS: usize = 10;
const MAX_SEGMENT_BYTES: u64 = 4 << 20;
/// For when the disk is full. An agent that is ending may pass its bounds by as much again.
const MAX_MEMORY_BYTES: u64 = 4 << 20;
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// An upload goes with the first checkpoint after the first of these, and else after the second.
const PACE: [Duration; 2] = [Duration::from_millis(400), Duration::from_millis(750)];
/// Urgent records go at once, with up to so many uploads in a row. After those, one in so long.
const URGENT_BURST: u32 = 20;
const URGENT_EVERY: Duration = Duration::from_millis(100);

pub struct Spool {
    folder: PathBuf,
    pub capacity: u64,
    segment_bytes: u64,
    inner: Mutex<Inner>,
    changed: Condvar,
}

#[derive(Default)]
struct Inner {
    logs: VecDeque<Log>,
    next_number: u64,
    /// The key that the server has given in this run.
    server_key: Option<PublicKey>,
    has_checkpoint: bool,
    is_urgent: bool,
    /// When a whole burst of urgent uploads is allowed again.
    rested: Option<Instant>,
    is_ending: bool,
    is_closed: bool,
    /// These two have been told.
    is_full: bool,
    is_failing: bool,
    synced: HashSet<PathBuf>,
}

impl Inner {
    fn unsent(&self) -> u64 {
        self.logs.iter().map(Log::unsent).sum()
    }
}

impl Spool {
    pub fn open(folder: &Path, capacity: u64) -> io::Result<Self> {
        let (mut inner, mut found) = (Inner::default(), Vec::new());
        let _ = state::make_folder(folder);
        for entry in fs::read_dir(folder).into_iter().flatten() {
            let entry = entry?;
            // Only names that the spool gives are its own to delete, wherever `--state` points.
            let name = entry.file_name().into_string().unwrap_or_default();
            if let Some(number) = name.parse::<u32>().ok().filter(|_| name.len() == NAME_DIGITS) {
                found.push((number, entry.path()));
            }
        }
        found.sort();
        for (number, path) in found {
            inner.next_number = u64::from(number) + 1;
            match Log::load(path.clone()) {
                Ok(Some(log)) => inner.logs.push_back(log),
                // It was being made, or deleted.
                Ok(None) => drop(fs::remove_dir_all(&path)),
                Err(error) => {
                    tell(format_args!("cannot read {path:?}, which is left as it is: {error}"))
                }
            }
        }
        let segment_bytes = MAX_SEGMENT_BYTES.min(capacity / 8);
        Ok(Self {
            folder: folder.to_owned(),
            capacity,
            segment_bytes,
            inner: inner.into(),
            changed: Condvar::new(),
        })
    }

    /// Begins a log, which ends the one before. The first write of a `.btl` is its header, which never waits.
    pub fn writer(&self, kind: LogKind, sealing: Sealing) -> Writer<'_> {
        let mut writer = Writer { spool: self, sealing, is_begun: false };
        if kind == LogKind::Audit {
            writer.begin(kind, &[]);
        }
        writer
    }

    /// Must be called before the first piece is taken, so that deferred seals are complete by then.
    pub fn set_server_key(&self, key: PublicKey) {
        let mut inner = self.inner.lock();
        inner.logs.iter_mut().for_each(|log| log.deliver_root(&key));
        inner.server_key = Some(key);
    }

    /// Returns the server's key if the server can verify no more of the running session.
    pub fn key_for_new_session(&self) -> Option<PublicKey> {
        let inner = self.inner.lock();
        let key = inner.server_key.as_ref()?;
        inner.logs.back()?.needs_successor(key).then(|| key.clone())
    }

    /// Saves the roots of seals that are still deferred. The spool must be closed.
    pub fn save_roots(&self) -> io::Result<()> {
        self.inner.lock().logs.iter_mut().try_for_each(Log::save_root)
    }

    /// What has been written is to be sent at once.
    pub fn press(&self) {
        self.inner.lock().is_urgent = true;
        self.changed.notify_all();
    }

    /// The writer waits for room no longer.
    pub fn hurry(&self) {
        self.inner.lock().is_ending = true;
    }

    /// No more will be written.
    pub fn close(&self) {
        let mut inner = self.inner.lock();
        inner.logs.iter_mut().for_each(|log| log.is_ended = true);
        inner.is_closed = true;
        self.changed.notify_all();
    }

    pub fn is_closed(&self) -> bool {
        self.inner.lock().is_closed
    }

    /// Ends early when the spool is closed.
    pub fn rest(&self, length: Duration) {
        self.changed.wait_while_for(&mut self.inner.lock(), |inner| !inner.is_closed, length);
    }

    /// Waits until a piece is due after an upload at `last`, or for `patience` from then. Also returns
    /// how many other bytes there are.
    pub fn next_piece(&self, last: Instant, patience: Duration) -> (Option<Piece>, u64) {
        let mut inner = self.inner.lock();
        loop {
            let is_pressing = inner.logs.front().is_some_and(|log| log.is_ended)
                || inner.unsent() >= (MAX_UPLOAD_BYTES as u64).min(self.capacity) / 2;
            let has_news = inner.logs.front().is_some_and(Log::has_news);
            let pace = if has_news { PACE[usize::from(!inner.has_checkpoint)] } else { patience };
            let (now, mut left) = (Instant::now(), pace.saturating_sub(last.elapsed()));
            let rested = inner.rested.unwrap_or(now).max(now);
            if inner.is_urgent && has_news {
                left = left.min((rested - now).saturating_sub(URGENT_BURST * URGENT_EVERY));
            }
            match left.is_zero() || is_pressing || inner.is_closed {
                false => _ = self.changed.wait_for(&mut inner, left),
                true => {
                    if std::mem::take(&mut inner.is_urgent) {
                        inner.rested = Some(
                            (rested + URGENT_EVERY).min(now + (URGENT_BURST + 1) * URGENT_EVERY),
                        );
                    }
                    inner.has_checkpoint = false;
                    let piece = inner.logs.front_mut().filter(|_| has_news).map(Log::next_piece);
                    let later: u64 = inner.logs.iter().skip(1).map(|log| log.unsent().max(1)).sum();
                    let rest = later + piece.as_ref().map_or(0, |piece| piece.rest);
                    return (piece, rest);
                }
            }
        }
    }

    pub fn acknowledge(&self, piece: &Piece, received: Option<u64>) {
        let mut inner = self.inner.lock();
        if let Some(done) = inner.logs.pop_front_if(|log| log.acknowledge(piece, received)) {
            done.delete();
        }
        inner.is_full &= inner.unsent() > 0;
        self.changed.notify_all();
    }

    /// Drops the logs that were being sent before this machine was cloned. The original sends them.
    pub fn drop_inherited(&self) {
        let logs = &mut self.inner.lock().logs;
        while let Some(log) = logs.pop_front_if(|log| log.is_ended && log.was_begun()) {
            log.delete();
        }
    }

    /// The server has closed the logs that were being sent with a credential that is revoked.
    pub fn rename_begun(&self) {
        let mut inner = self.inner.lock();
        inner
            .logs
            .iter_mut()
            .filter(|log| log.was_begun() && log.unsent() > 0)
            .for_each(Log::begin_anew);
    }

    /// Makes it safe from a power cut, as is worth it while the server is away.
    pub fn sync(&self) {
        let (files, mut synced) = {
            let mut inner = self.inner.lock();
            (
                Vec::from_iter(inner.logs.iter().flat_map(Log::files)),
                std::mem::take(&mut inner.synced),
            )
        };
        for file in files.iter().filter(|file| !synced.contains(*file)) {
            let _ = File::open(file).and_then(|file| file.sync_data());
        }
        synced = files.into_iter().rev().skip(1).collect();
        self.inner.lock().synced = synced;
    }
}

pub struct Writer<'a> {
    spool: &'a Spool,
    sealing: Sealing,
    is_begun: bool,
}

impl Writer<'_> {
    fn begin(&mut self, kind: LogKind, header: &[u8]) {
        let mut inner = self.spool.inner.lock();
        let folder = self.spool.folder.join(format!("{:0NAME_DIGITS$}", inner.next_number));
        inner.next_number += 1;
        let mut log = Log::new(folder, kind, header.to_vec(), std::mem::take(&mut self.sealing));
        if let Some(key) = &inner.server_key {
            log.deliver_root(key);
        }
        inner.logs.iter_mut().for_each(|earlier| earlier.is_ended = true);
        inner.logs.push_back(log);
        self.is_begun = true;
        self.store(&mut inner);
        self.spool.changed.notify_all();
    }

    fn store(&self, inner: &mut Inner) {
        let stored =
            inner.logs.back_mut().map_or(Ok(()), |log| log.store(self.spool.segment_bytes));
        let was_failing = std::mem::replace(&mut inner.is_failing, stored.is_err());
        if !was_failing && let Err(error) = stored {
            tell(format_args!("cannot write the spool, so records wait in memory: {error}"));
        }
    }

    /// The first segment can be nearly all acknowledged, and still be there.
    fn room(&self, inner: &Inner) -> u64 {
        let extra = if inner.is_ending { MAX_MEMORY_BYTES } else { 0 };
        let on_disk =
            (self.spool.capacity - self.spool.segment_bytes + extra).saturating_sub(inner.unsent());
        on_disk.min(
            (MAX_MEMORY_BYTES + extra)
                .saturating_sub(inner.logs.back().map_or(0, Log::in_memory) as u64),
        )
    }
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_begun {
            self.begin(LogKind::Btl, bytes);
            return Ok(bytes.len());
        }
        let mut inner = self.spool.inner.lock();
        while self.room(&inner) == 0 {
            if inner.is_ending {
                return Err(io::Error::other("the spool is full, and its last records are a gap"));
            }
            self.spool.changed.wait_for(&mut inner, LOOK_EVERY);
            inner.is_ending |= signals::is_stop_pending();
            self.store(&mut inner);
            if self.room(&inner) == 0 && !std::mem::replace(&mut inner.is_full, true) {
                tell("the spool is full; what the kernel cannot hold meanwhile will be a gap");
            }
        }
        let (len, before) = (bytes.len().min(self.room(&inner) as usize), inner.unsent());
        if let Some(log) = inner.logs.back_mut() {
            log.append(&bytes[..len]);
        }
        self.store(&mut inner);
        // The uploader needs waking only to start its timer, or for much.
        if before == 0
            || inner.unsent() >= self.spool.segment_bytes.min(MAX_UPLOAD_BYTES as u64 / 2)
        {
            self.spool.changed.notify_all();
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.spool.inner.lock().has_checkpoint = true;
        self.spool.changed.notify_all();
        Ok(())
    }
}
