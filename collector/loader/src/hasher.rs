//! Hashes the files that are run, on threads of their own.
//!
//! One thread opens each file at once, since it may soon be deleted, and the other reads it. A hash is
//! kept only if the file is still the one that was run, and unchanged.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use backtrail_event::{BootNs, Key, LogWriter, Path, decode_path};
use digest_io::IoWrapper;
use nix::libc::{O_NOATIME, O_NONBLOCK, O_PATH};
use sha2::{Digest, Sha256};

/// Marks a ring entry as a `struct digest_request`.
pub const DIGEST_LANE: u16 = 65534;
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_PENDING: usize = 4096;
const MAX_OPEN_FILES: usize = 256;
/// Forgetting one only has it hashed again.
const MAX_REMEMBERED: usize = 16384;
/// A filesystem that does not answer must not keep a recording from ending.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// A file's key, and the stamp of its content.
type Content = (Key, u64);

struct Request {
    time: BootNs,
    content: Content,
    inode: u64,
    size: u64,
    changed_ns: u64,
    pids: [u32; 2],
    path: Path,
}

pub struct FileHasher {
    requests: SyncSender<Request>,
    results: Receiver<(Request, Option<[u8; 32]>)>,
    pending: usize,
    /// Those that are hashed, or on their way.
    known: HashSet<Content>,
    finished: Vec<(Request, [u8; 32])>,
}

impl FileHasher {
    /// `tell` hears of each hash at once, with its file's path.
    pub fn start(tell: impl Fn(Content, [u8; 32], &[u8]) + Send + 'static) -> io::Result<Self> {
        let (requests, to_open) = mpsc::sync_channel::<Request>(MAX_PENDING);
        let (opened, to_hash) = mpsc::sync_channel(MAX_OPEN_FILES);
        let (hashed, results) = mpsc::channel();
        thread::Builder::new().name("open".to_owned()).spawn(move || {
            to_open.iter().try_for_each(|request| opened.send((request.open(), request)).ok())
        })?;
        thread::Builder::new().name("hash".to_owned()).spawn(move || {
            to_hash.iter().try_for_each(|(file, request): (Option<_>, Request)| {
                let sha256 = file.and_then(hash);
                sha256.into_iter().for_each(|it| tell(request.content, it, &request.path.bytes));
                hashed.send((request, sha256)).ok()
            })
        })?;
        Ok(Self { requests, results, pending: 0, known: HashSet::new(), finished: Vec::new() })
    }

    /// Never waits. A request that finds no room comes again in the next window.
    pub fn request(&mut self, entry: &[u8]) {
        if self.known.len() >= MAX_REMEMBERED {
            self.known.clear();
        }
        let Some(request) = Request::parse(entry).filter(|request| request.size <= MAX_FILE_BYTES)
        else {
            return;
        };
        let content = request.content;
        if !self.known.contains(&content) && self.requests.try_send(request).is_ok() {
            self.known.insert(content);
            self.pending += 1;
        }
    }

    pub fn is_busy(&self) -> bool {
        self.pending > 0
    }

    pub fn wait(&mut self) {
        self.receive_results(Instant::now() + SHUTDOWN_TIMEOUT);
    }

    pub fn write_finished(&mut self, log: &mut LogWriter<impl Write>) -> io::Result<()> {
        self.receive_results(Instant::now());
        self.finished.drain(..).try_for_each(|(Request { time, content, .. }, sha256)| {
            log.add_digest(time, content.0, content.1, &sha256)
        })
    }

    fn receive_results(&mut self, deadline: Instant) {
        let left = || deadline.saturating_duration_since(Instant::now());
        while self.is_busy()
            && let Ok((request, sha256)) = self.results.recv_timeout(left())
        {
            self.pending -= 1;
            match sha256 {
                Some(sha256) => self.finished.push((request, sha256)),
                None => drop(self.known.remove(&request.content)),
            }
        }
    }
}

fn changed_ns(found: &Metadata) -> u64 {
    (found.ctime() as u64).wrapping_mul(1_000_000_000).wrapping_add(found.ctime_nsec() as u64)
}

impl Request {
    fn parse(entry: &[u8]) -> Option<Self> {
        let (fixed, path) = entry.split_first_chunk::<64>()?;
        let word = |index: usize| u64::from_le_bytes(fixed.as_chunks().0[index]);
        Some(Self {
            time: BootNs(word(0)),
            content: (Key(word(2)), word(3)),
            inode: word(4),
            size: word(5),
            changed_ns: word(6),
            pids: [word(7) as u32, (word(7) >> 32) as u32],
            path: decode_path(path)?,
        })
    }

    /// A file cannot be written while it runs, so then its having been renamed or deleted is no harm.
    fn open(&self) -> Option<(File, Metadata)> {
        let is_unchanged = |found: &Metadata| changed_ns(found) == self.changed_ns;
        let running = format!("/proc/{}/exe", self.pids[0]);
        let roots = self
            .pids
            .iter()
            .filter(|_| self.path.is_from_own_root)
            .map(|pid| format!("/proc/{pid}/root"));
        let mut paths =
            roots.chain([String::new()]).map(|root| [root.as_bytes(), &self.path.bytes].concat());
        self.open_if(running.as_bytes(), |found| is_unchanged(found) || found.ino() == self.inode)
            .or_else(|| paths.find_map(|path| self.open_if(&path, is_unchanged)))
    }

    /// The path is hostile, and may lead to a device by now. So it is looked at before it is opened.
    fn open_if(
        &self,
        path: &[u8],
        is_same: impl Fn(&Metadata) -> bool,
    ) -> Option<(File, Metadata)> {
        let open =
            |path: &OsStr, flags| OpenOptions::new().read(true).custom_flags(flags).open(path);
        let place = open(OsStr::from_bytes(path), O_PATH).ok()?;
        let found = place
            .metadata()
            .ok()
            .filter(|found| found.is_file() && found.len() == self.size && is_same(found))?;
        let link = format!("/proc/self/fd/{}", place.as_raw_fd());
        let file = open(link.as_ref(), O_NONBLOCK | O_NOATIME)
            .or_else(|_| open(link.as_ref(), O_NONBLOCK));
        Some((file.ok()?, found))
    }
}

/// Deleting a file changes its ctime too, and is told from a write by its links.
fn hash((file, before): (File, Metadata)) -> Option<[u8; 32]> {
    let mut hasher = IoWrapper(Sha256::new());
    let len = io::copy(&mut (&file).take(MAX_FILE_BYTES), &mut hasher).ok()?;
    let after = file.metadata().ok()?;
    let is_only_deleted =
        after.nlink() < before.nlink() && after.modified().ok() == before.modified().ok();
    let is_unchanged = changed_ns(&after) == changed_ns(&before) || is_only_deleted;
    (is_unchanged && len == before.len()).then(|| hasher.0.finalize().into())
}
