//! Decides whether the disk has room for a write, and keeps a reserve for when something else fills it.
//!
//! Freeing space takes space: a deletion is a write, and a compaction writes its output before it deletes its input. So
//! a file named `reserve` holds blocks back. It is released only for opening the store, for retention and for holds,
//! and other writes wait until it is whole again. Whatever is left free may be taken by another program, so all that
//! was not spent is taken back at once.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread::{self, ThreadId};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, OFlag, fallocate};
use nix::sys::statvfs::{Statvfs, statvfs};
use nix::unistd::geteuid;
use parking_lot::Mutex;

use super::directory::GraphDir;
use crate::{Error, Result};

const RESERVE_FILE: &str = "reserve";
const MIB: u64 = 1 << 20;
const MIN_RESERVE_BYTES: u64 = 4 * MIB;
const MAX_RESERVE_BYTES: u64 = 1024 * MIB;
/// A store up to this size has so few tables that one compaction can rewrite nearly all of them.
const SMALL_STORE_BYTES: u64 = 256 * MIB;
/// Ordinary writes leave this much free for compactions in the background, and up to `MAX_SPARE_BYTES` more
/// in a large store.
const MIN_SPARE_BYTES: u64 = 4 * MIB;
const MAX_SPARE_BYTES: u64 = 512 * MIB;
/// This is enough for the MANIFEST and the other small files that RocksDB writes along the way.
const METADATA_BYTES: u64 = MIB / 2;

/// The space that the store takes now.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub table_bytes: u64,
    /// An estimate of the tables that a flush would write.
    pub flush_bytes: u64,
}

pub(super) struct DiskSpace {
    data_dir: PathBuf,
    graph_dir: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The reserve file, or `None` where it cannot be made or the filesystem cannot allocate blocks in advance.
    reserve: Option<File>,
    reserved_bytes: u64,
    usage: Usage,
    /// The thread that may spend the reserve.
    spender: Option<ThreadId>,
    /// Whether the spender has released the reserve.
    is_released: bool,
    /// Root may also fill the blocks that others cannot have, and released ones then do not show as available. This is
    /// how many free bytes were unavailable just before a release.
    unavailable_bytes: Option<u64>,
}

fn blocks_to_bytes(disk: &Statvfs, blocks: u64) -> u64 {
    blocks.saturating_mul(disk.fragment_size())
}

fn available_bytes(disk: &Statvfs) -> u64 {
    blocks_to_bytes(disk, disk.blocks_available())
}

impl State {
    /// Returns the size that the reserve should have.
    fn wanted_bytes(&self, disk: &Statvfs) -> u64 {
        if self.reserve.is_none() {
            return 0;
        }
        let Usage { table_bytes, flush_bytes } = self.usage;
        let rewritten_bytes = table_bytes.min(SMALL_STORE_BYTES).max(table_bytes / 2);
        let for_compaction = (rewritten_bytes + flush_bytes) / MIB * MIB;
        let share_of_disk = blocks_to_bytes(disk, disk.blocks()) / 4;
        (MIN_RESERVE_BYTES + for_compaction).min(MAX_RESERVE_BYTES).min(share_of_disk)
    }

    /// Returns the free space, including what only root can use of a released reserve.
    fn spendable_bytes(&self, disk: &Statvfs) -> u64 {
        let free = blocks_to_bytes(disk, disk.blocks_free());
        let released =
            self.unavailable_bytes.map_or(0, |unavailable| free.saturating_sub(unavailable));
        released.max(available_bytes(disk))
    }

    /// Grows or shrinks the reserve file, as far as the disk allows.
    fn resize(&mut self, len: u64) {
        let Some(reserve) = &self.reserve else { return };
        if len < self.reserved_bytes {
            // A journalling filesystem hands out freed blocks only after its next commit.
            let _ = reserve.set_len(len).and_then(|()| reserve.sync_all());
        } else if len > self.reserved_bytes
            && fallocate(reserve, FallocateFlags::empty(), 0, len as i64) == Err(Errno::EOPNOTSUPP)
        {
            self.reserve = None;
        }
        self.reserved_bytes = self.reserve.as_ref().map_or(0, allocated_bytes);
    }

    fn release_down_to(&mut self, len: u64, disk: &Statvfs) {
        if self.reserved_bytes > 0 && geteuid().is_root() {
            let unavailable =
                blocks_to_bytes(disk, disk.blocks_free()).saturating_sub(available_bytes(disk));
            self.unavailable_bytes =
                Some(unavailable.min(self.unavailable_bytes.unwrap_or(u64::MAX)));
        }
        self.resize(len);
    }

    fn refill(&mut self, disk: &Statvfs) {
        let possible = self.reserved_bytes + self.spendable_bytes(disk);
        self.resize(self.wanted_bytes(disk).min(possible));
    }
}

/// Returns the space that a file really holds. A copy of the store may have made it sparse.
fn allocated_bytes(file: &File) -> u64 {
    // `stat` counts blocks of 512 bytes on every filesystem.
    file.metadata().map_or(0, |metadata| metadata.len().min(metadata.blocks() * 512))
}

fn open_reserve(data_dir: &Path) -> Option<File> {
    let mut options = File::options();
    options.write(true).create(true).mode(0o600).custom_flags(OFlag::O_NOFOLLOW.bits());
    options.open(data_dir.join(RESERVE_FILE)).ok()
}

impl DiskSpace {
    pub fn new(dir: &GraphDir) -> Self {
        let reserve = open_reserve(&dir.data_dir);
        let reserved_bytes = reserve.as_ref().map_or(0, allocated_bytes);
        let state = Mutex::new(State { reserve, reserved_bytes, ..State::default() });
        Self { data_dir: dir.data_dir.clone(), graph_dir: dir.path.clone(), state }
    }

    fn disk_stats(&self) -> Option<Statvfs> {
        // Some filesystems report no size at all.
        statvfs(&self.graph_dir).ok().filter(|disk| disk.blocks() > 0)
    }

    /// Fails unless `write_bytes` fit, and a flush after them. A write that deletes rows needs less to spare.
    pub fn admit(&self, write_bytes: u64, has_deletions: bool, usage: Usage) -> Result<()> {
        let mut state = self.state.lock();
        state.usage = usage;
        let Some(disk) = self.disk_stats() else { return Ok(()) };
        let needed = write_bytes + usage.flush_bytes;
        let fits = if state.spender == Some(thread::current().id()) {
            self.spend(&mut state, &disk, needed)
        } else {
            let for_compaction = if has_deletions { 0 } else { usage.table_bytes / 2 };
            let spare = MIN_SPARE_BYTES + for_compaction.min(MAX_SPARE_BYTES);
            let wanted = state.wanted_bytes(&disk);
            let shortfall = wanted.saturating_sub(state.reserved_bytes);
            let fits = available_bytes(&disk) >= needed + spare + shortfall;
            if fits && shortfall > 0 && state.spender.is_none() {
                state.resize(wanted);
            }
            fits
        };
        if fits { Ok(()) } else { Err(Error::DiskFull(self.data_dir.clone())) }
    }

    /// Fails unless a flush fits. With the reserve it is tried with less room than the cautious estimate, because a
    /// flush is the only way to get back the space of the write-ahead log.
    pub fn admit_flush(&self, mut usage: Usage) -> Result<()> {
        if self.is_spending() {
            usage.flush_bytes /= 4;
        }
        self.admit(0, true, usage)
    }

    /// Tells whether this thread may spend the reserve.
    pub fn is_spending(&self) -> bool {
        self.state.lock().spender == Some(thread::current().id())
    }

    /// Releases the reserve unless `needed` bytes fit without it. Returns whether they fit now.
    fn spend(&self, state: &mut State, disk: &Statvfs, needed: u64) -> bool {
        if available_bytes(disk) >= needed + MIN_SPARE_BYTES {
            return true;
        }
        state.release_down_to(0, disk);
        state.is_released = true;
        // The tables that a compaction has just deleted are free only after the filesystem's next commit.
        let _ = File::open(&self.graph_dir).and_then(|directory| directory.sync_all());
        self.disk_stats().is_none_or(|disk| state.spendable_bytes(&disk) >= needed + METADATA_BYTES)
    }

    /// Releases the reserve if a compaction of the whole store might not fit without it, and this thread may spend it.
    pub fn prepare_compaction(&self) {
        let mut state = self.state.lock();
        if let Some(disk) = self.disk_stats()
            && state.spender == Some(thread::current().id())
        {
            let needed = state.usage.table_bytes;
            self.spend(&mut state, &disk, needed);
        }
    }

    /// Lets this thread spend the reserve, until `stop_spending`.
    pub fn start_spending(&self) {
        self.state.lock().spender = Some(thread::current().id());
    }

    /// Takes back as much of a released reserve as there is room for.
    pub fn stop_spending(&self, usage: Usage) {
        let mut state = self.state.lock();
        state.spender = None;
        state.usage = usage;
        if std::mem::take(&mut state.is_released)
            && let Some(disk) = self.disk_stats()
        {
            state.refill(&disk);
        }
    }

    /// Frees `bytes` of the reserve if the disk lacks them. Half of the reserve always stays for retention.
    pub fn lend(&self, bytes: u64) {
        let mut state = self.state.lock();
        let Some(disk) = self.disk_stats().filter(|disk| available_bytes(disk) < bytes) else {
            return;
        };
        let len = state.reserved_bytes.saturating_sub(bytes).max(state.wanted_bytes(&disk) / 2);
        if len < state.reserved_bytes {
            state.release_down_to(len, &disk);
        }
    }

    /// Fills a reserve that is short as far as there is room, unless it is being spent.
    pub fn refill(&self) {
        let mut state = self.state.lock();
        if let Some(disk) = self.disk_stats()
            && state.spender.is_none()
            && state.reserved_bytes < state.wanted_bytes(&disk)
        {
            state.refill(&disk);
        }
    }

    /// Gives back the part of the reserve that the store no longer needs.
    pub fn trim(&self, usage: Usage) {
        let mut state = self.state.lock();
        state.usage = usage;
        if let Some(disk) = self.disk_stats() {
            let len = state.wanted_bytes(&disk).min(state.reserved_bytes);
            state.resize(len);
        }
    }
}

impl Drop for DiskSpace {
    /// Keeps the space that the store has freed since it last spent from the reserve.
    fn drop(&mut self) {
        self.refill();
    }
}

/// Deletes the reserve of a backup, which is not written to and so has no use for one. The next writer makes it again.
pub fn remove_reserve(data_dir: &Path) {
    let _ = std::fs::remove_file(data_dir.join(RESERVE_FILE));
}
