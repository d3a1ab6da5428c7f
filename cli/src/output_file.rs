//! The log file that `-o` names. Existing content is replaced only with `--force`, and the file is
//! left as it was unless the command gets far enough to commit it.

use std::cell::RefCell;
use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use backtrail_collector::signals;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use tempfile::SpooledTempFile;

/// The file's mode. A log holds raw command lines, so only its owner may read it.
const MODE: u32 = 0o600;
/// The most staged bytes that stay in memory. Beyond this, they go to an unnamed temporary file.
const MAX_STAGED_IN_MEMORY: usize = 16 << 20;
/// How long a pipe's reader has to take more data, once a signal to stop has arrived.
const STALL_TIMEOUT_MS: u16 = 1000;

/// An output file whose writes are undone when it is dropped, unless `commit` has been called.
pub struct OutputFile {
    file: File,
    state: RefCell<State>,
}

/// What the file was before, which decides how the writes so far are undone.
enum State {
    /// The file did not exist, and has this path.
    Created(PathBuf),
    /// The file existed, and was empty.
    WasEmpty,
    /// The file still has its old content, and the new content is staged here.
    Replacing(SpooledTempFile),
    /// Nothing is to be undone. A pipe or a device is in this state from the start.
    Committed,
}

impl OutputFile {
    /// Opens or creates the file. `force` allows a symlink, a block device and existing content.
    ///
    /// Opening a FIFO waits for its reader, so call this before any signal is blocked.
    pub fn open(path: &Path, force: bool) -> Result<Self> {
        let open_error =
            |error| anyhow!("cannot create {path:?}: {error}; choose another place with -o");
        let may_follow_symlink = force || is_descriptor_link(path);
        if !may_follow_symlink && path.is_symlink() {
            bail!(
                "{path:?} is a symlink; choose another name with -o, or give --force to write to its target"
            );
        }
        let existed = path.exists();
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(false).mode(MODE);
        if !may_follow_symlink {
            options.custom_flags(OFlag::O_NOFOLLOW.bits());
        }
        let file = options.open(path).map_err(open_error)?;
        let metadata = file.metadata().map_err(open_error)?;
        // The lock protects a file that another command has just opened, and that is still empty.
        // Other errors are ignored, because some filesystems have no locks.
        if metadata.is_file() && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            bail!("another command is writing {path:?}; choose another name with -o");
        }
        let has_content = metadata.is_file() && metadata.len() > 0;
        if !force && (has_content || metadata.file_type().is_block_device()) {
            bail!(
                "{path:?} exists and is not empty; choose another name with -o, or give --force to replace it"
            );
        }
        if metadata.file_type().is_fifo() {
            fcntl(&file, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let state = if !metadata.is_file() {
            State::Committed
        } else if has_content {
            State::Replacing(SpooledTempFile::new(MAX_STAGED_IN_MEMORY))
        } else if existed {
            State::WasEmpty
        } else {
            State::Created(path.canonicalize().map_err(open_error)?)
        };
        Ok(Self { file, state: RefCell::new(state) })
    }

    /// Wraps a file that the caller has just created at `path`.
    pub fn created(file: File, path: &Path) -> Self {
        Self { file, state: RefCell::new(State::Created(path.to_owned())) }
    }

    /// Makes the writes permanent, and discards the file's old content. Later writes go straight to the file.
    pub fn commit(&self) -> io::Result<()> {
        let state = self.state.replace(State::Committed);
        if let State::Replacing(mut staged) = state {
            self.restrict_mode();
            self.file.set_len(0)?;
            staged.rewind()?;
            io::copy(&mut staged, &mut &self.file)?;
        }
        Ok(())
    }

    /// Makes a regular file durable. A pipe or a device needs nothing.
    pub fn sync(&self) -> io::Result<()> {
        if self.file.metadata()?.is_file() { self.file.sync_all() } else { Ok(()) }
    }

    /// Makes an existing file private. A failure is ignored, because some filesystems have no modes.
    fn restrict_mode(&self) {
        let _ = self.file.set_permissions(Permissions::from_mode(MODE));
    }

    /// Writes, and polls for a signal to stop while a pipe is full. A recorder blocks its signals,
    /// so a write that blocked could not be interrupted.
    fn write_interruptibly(&self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match (&self.file).write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                written => return written,
            }
            let mut pipe = [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)];
            if poll(&mut pipe, STALL_TIMEOUT_MS)? == 0 && signals::is_stopping() {
                return Err(io::Error::new(
                    ErrorKind::BrokenPipe,
                    "its reader has stopped reading",
                ));
            }
        }
    }
}

/// Returns whether the path is one of the system's own links, such as `/dev/stdout` or `/dev/fd/3`.
fn is_descriptor_link(path: &Path) -> bool {
    let parent = path::absolute(path).ok().and_then(|path| path.parent()?.canonicalize().ok());
    parent.is_some_and(|parent| {
        parent == Path::new("/dev")
            || fs::canonicalize("/proc/self/fd").is_ok_and(|descriptors| descriptors == parent)
    })
}

impl Write for &OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut *self.state.borrow_mut() {
            State::Replacing(staged) => return staged.write(bytes),
            State::WasEmpty => self.restrict_mode(),
            State::Created(_) | State::Committed => {}
        }
        self.write_interruptibly(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        let _ = match self.state.get_mut() {
            State::Created(path) => fs::remove_file(path),
            State::WasEmpty => self.file.set_len(0),
            State::Replacing(_) | State::Committed => Ok(()),
        };
    }
}
