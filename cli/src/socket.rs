//! The private socket on which a server takes the commands of its store's owner.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

const FOLDER: &str = "run";

/// A socket's path has room for 107 bytes, so it is reached through its open folder.
pub struct Socket(File);

impl Socket {
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}/server.sock", self.0.as_raw_fd()).into()
    }

    /// `None` unless a server is listening.
    pub fn find(data: &Path) -> Option<Self> {
        let socket = Self(File::open(data.join(FOLDER)).ok()?);
        UnixStream::connect(socket.path()).is_ok().then_some(socket)
    }

    /// The caller has the store's lock, so any socket that is there is a dead server's.
    pub fn listen(data: &Path) -> io::Result<UnixListener> {
        DirBuilder::new().recursive(true).mode(0o700).create(data.join(FOLDER))?;
        let socket = Self(File::open(data.join(FOLDER))?);
        socket.0.set_permissions(Permissions::from_mode(0o700))?;
        let _ = fs::remove_file(socket.path());
        UnixListener::bind(socket.path())
    }
}
