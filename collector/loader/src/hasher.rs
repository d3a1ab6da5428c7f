//! Computes the SHA-256 of the executables and scripts that are run, on two threads of its own.
//!
//! One thread opens each file at once, since it may soon be deleted, and the other reads it. A hash is
//! kept only if the file is still the one that was run, and is unchanged.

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
use zerocopy::FromBytes;

use crate::wire::digest_request;

const MAX_FILE_BYTES: u64 = 1 << 30;
/// The most requests that wait for their file to be opened.
const MAX_PENDING: usize = 4096;
/// The most open files that wait to be hashed.
const MAX_OPEN_FILES: usize = 256;
/// The most contents that are remembered as hashed. One that is forgotten is only hashed again.
const MAX_REMEMBERED: usize = 16384;
/// A filesystem that does not answer must not keep a recording from ending.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// One content of one file, as the BPF programs identify it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileContent {
    pub key: Key,
    /// A hash of the file's ctime and size.
    pub stamp: u64,
}

/// A decoded [`digest_request`], with the path that follows it.
struct Request {
    time: BootNs,
    content: FileContent,
    inode: u64,
    size: u64,
    ctime_ns: u64,
    pid: u32,
    parent_pid: u32,
    path: Path,
}

struct OpenedFile {
    file: File,
    /// The metadata that the file had when it was opened.
    metadata: Metadata,
}

/// The recorder's handle to the hashing threads, which end when it is dropped.
pub struct FileHasher {
    requests: SyncSender<Request>,
    /// Each request comes back with its hash, or with `None` if the file was gone or had changed.
    results: Receiver<(Request, Option<[u8; 32]>)>,
    /// The number of requests whose results have not been received.
    pending: usize,
    /// The contents that have been hashed, or are being hashed.
    requested: HashSet<FileContent>,
    /// The hashes that have yet to be written to the log.
    finished: Vec<(Request, [u8; 32])>,
}

impl FileHasher {
    /// Starts the threads. The hashing thread calls `on_hashed` with each hash and its file's path.
    pub fn start(
        on_hashed: impl Fn(FileContent, [u8; 32], &[u8]) + Send + 'static,
    ) -> io::Result<Self> {
        let (requests, to_open) = mpsc::sync_channel::<Request>(MAX_PENDING);
        let (opened, to_hash) = mpsc::sync_channel(MAX_OPEN_FILES);
        let (hashed, results) = mpsc::channel();
        thread::Builder::new().name("open".to_owned()).spawn(move || {
            for request in to_open {
                if opened.send((request.open(), request)).is_err() {
                    break;
                }
            }
        })?;
        thread::Builder::new().name("hash".to_owned()).spawn(move || {
            for (file, request) in to_hash {
                let sha256 = file.and_then(OpenedFile::hash);
                if let Some(sha256) = sha256 {
                    on_hashed(request.content, sha256, &request.path.bytes);
                }
                if hashed.send((request, sha256)).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self { requests, results, pending: 0, requested: HashSet::new(), finished: Vec::new() })
    }

    /// Queues the request in a ring entry, without blocking. If the queue is full the request is
    /// dropped, and the kernel repeats it when the file is run in a later window.
    pub fn request(&mut self, entry: &[u8]) {
        if self.requested.len() >= MAX_REMEMBERED {
            self.requested.clear();
        }
        let Some(request) = Request::parse(entry) else { return };
        let content = request.content;
        if request.size > MAX_FILE_BYTES || self.requested.contains(&content) {
            return;
        }
        if self.requests.try_send(request).is_ok() {
            self.requested.insert(content);
            self.pending += 1;
        }
    }

    pub fn is_busy(&self) -> bool {
        self.pending > 0
    }

    /// Waits for the pending requests, for at most [`SHUTDOWN_TIMEOUT`].
    pub fn wait(&mut self) {
        self.receive_results(Instant::now() + SHUTDOWN_TIMEOUT);
    }

    /// Adds the hashes that are ready to the log.
    pub fn write_finished(&mut self, log: &mut LogWriter<impl Write>) -> io::Result<()> {
        self.receive_results(Instant::now());
        for (Request { time, content, .. }, sha256) in self.finished.drain(..) {
            log.add_digest(time, content.key, content.stamp, &sha256)?;
        }
        Ok(())
    }

    fn receive_results(&mut self, deadline: Instant) {
        let time_left = || deadline.saturating_duration_since(Instant::now());
        while self.is_busy()
            && let Ok((request, sha256)) = self.results.recv_timeout(time_left())
        {
            self.pending -= 1;
            if let Some(sha256) = sha256 {
                self.finished.push((request, sha256));
            } else {
                self.requested.remove(&request.content);
            }
        }
    }
}

impl Request {
    fn parse(entry: &[u8]) -> Option<Self> {
        let (raw, path) = digest_request::read_from_prefix(entry).ok()?;
        Some(Self {
            time: BootNs(raw.head.sequence),
            content: FileContent { key: Key(raw.key), stamp: raw.stamp },
            inode: raw.inode,
            size: raw.size,
            ctime_ns: raw.ctime_ns,
            pid: raw.pid,
            parent_pid: raw.parent_pid,
            path: decode_path(path)?,
        })
    }

    /// Opens the file as the process's executable, or else by its path. A path that starts at the
    /// process's own root is first tried below that root and below the parent's.
    fn open(&self) -> Option<OpenedFile> {
        let is_unchanged = |metadata: &Metadata| ctime_ns(metadata) == self.ctime_ns;
        // A file cannot be written while it runs, so a new ctime is then only from a rename or a
        // deletion, and the inode number is proof enough.
        let executable = self.open_if(format!("/proc/{}/exe", self.pid).as_bytes(), |metadata| {
            is_unchanged(metadata) || metadata.ino() == self.inode
        });
        if executable.is_some() {
            return executable;
        }
        if self.path.is_from_own_root {
            for pid in [self.pid, self.parent_pid] {
                let path = [format!("/proc/{pid}/root").as_bytes(), &self.path.bytes].concat();
                if let Some(file) = self.open_if(&path, is_unchanged) {
                    return Some(file);
                }
            }
        }
        self.open_if(&self.path.bytes, is_unchanged)
    }

    /// Opens a regular file of the expected size, if `is_same` accepts it. The path is untrusted, and
    /// may lead to a device by now. So the file is examined through `O_PATH` before it is opened.
    fn open_if(&self, path: &[u8], is_same: impl Fn(&Metadata) -> bool) -> Option<OpenedFile> {
        let open =
            |path: &OsStr, flags| OpenOptions::new().read(true).custom_flags(flags).open(path);
        let handle = open(OsStr::from_bytes(path), O_PATH).ok()?;
        let metadata = handle.metadata().ok()?;
        if !metadata.is_file() || metadata.len() != self.size || !is_same(&metadata) {
            return None;
        }
        let link = format!("/proc/self/fd/{}", handle.as_raw_fd());
        let file = open(link.as_ref(), O_NONBLOCK | O_NOATIME)
            .or_else(|_| open(link.as_ref(), O_NONBLOCK))
            .ok()?;
        Some(OpenedFile { file, metadata })
    }
}

impl OpenedFile {
    /// Returns the file's hash, or `None` if the file has changed since it was opened.
    fn hash(self) -> Option<[u8; 32]> {
        let mut hasher = IoWrapper(Sha256::new());
        let len = io::copy(&mut (&self.file).take(MAX_FILE_BYTES), &mut hasher).ok()?;
        let before = self.metadata;
        let after = self.file.metadata().ok()?;
        // Deleting a file changes its ctime too. The link count tells that from a write.
        let is_only_deleted =
            after.nlink() < before.nlink() && after.modified().ok() == before.modified().ok();
        let is_unchanged = ctime_ns(&after) == ctime_ns(&before) || is_only_deleted;
        (is_unchanged && len == before.len()).then(|| hasher.0.finalize().into())
    }
}

fn ctime_ns(metadata: &Metadata) -> u64 {
    (metadata.ctime() as u64).wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec() as u64)
}
