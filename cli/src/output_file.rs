//! The file that `-o` names. It replaces nothing unasked, and is left as it was if the command fails to begin.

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

/// A log holds raw command lines, so only its owner may read it.
const MODE: u32 = 0o600;
/// Staged bytes beyond this go to an unnamed temporary file.
const MAX_STAGED_IN_MEMORY: usize = 16 << 20;
/// After a signal to stop, a pipe's reader has this long to take more.
const STALL_TIMEOUT_MS: u16 = 1000;

pub struct OutputFile {
    file: File,
    state: RefCell<State>,
}

/// Says how to undo what has been written so far.
enum State {
    /// The file did not exist, and has this path.
    Created(PathBuf),
    WasEmpty,
    /// The file still has its old content, and the new content is staged here.
    Replacing(SpooledTempFile),
    /// Nothing is to be undone. A pipe or a device is in this state from the start.
    Committed,
}

impl OutputFile {
    /// Opening a FIFO waits for its reader, so call this before any signal is blocked.
    pub fn open(path: &Path, force: bool) -> Result<Self> {
        let failure =
            |error| anyhow!("cannot create {path:?}: {error}; choose another place with -o");
        let may_follow = force || names_descriptor(path);
        if !may_follow && path.is_symlink() {
            bail!(
                "{path:?} is a symlink; choose another name with -o, or give --force to write to its target"
            );
        }
        let existed = path.exists();
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(false).mode(MODE);
        if !may_follow {
            options.custom_flags(OFlag::O_NOFOLLOW.bits());
        }
        let file = options.open(path).map_err(failure)?;
        let metadata = file.metadata().map_err(failure)?;
        // A file that another command has just opened may still be empty. Some filesystems have no locks.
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
            State::Created(path.canonicalize().map_err(failure)?)
        };
        Ok(Self { file, state: RefCell::new(state) })
    }

    /// Takes a file that the caller has just created at `path`.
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

    pub fn sync(&self) -> io::Result<()> {
        if self.file.metadata()?.is_file() { self.file.sync_all() } else { Ok(()) }
    }

    /// Failure is ignored, because some filesystems have no modes.
    fn restrict_mode(&self) {
        let _ = self.file.set_permissions(Permissions::from_mode(MODE));
    }

    /// A recorder blocks its signals, so a write that blocked on a full pipe could not be interrupted.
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

/// Whether the path is one of the system's own links, such as `/dev/stdout` or `/dev/fd/3`.
fn names_descriptor(path: &Path) -> bool {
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
