//! The Unix socket on which a server takes requests from the store's owner, without a token.
//! Commands look for it to learn whether a server has the store open.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

/// The directory of the socket, inside the data directory. Its mode is what keeps others out.
const SOCKET_DIR: &str = "run";
const SOCKET_DIR_MODE: u32 = 0o700;

/// A way to reach the socket. A socket's path has room for only 107 bytes, so the path goes through
/// a descriptor of its directory.
pub struct OwnerSocket {
    dir: File,
}

impl OwnerSocket {
    /// Returns a path that is valid in this process, for as long as `self` lives.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}/server.sock", self.dir.as_raw_fd()).into()
    }

    /// Returns the socket if a server is listening on it.
    pub fn find(data_dir: &Path) -> Option<Self> {
        let socket = Self { dir: File::open(data_dir.join(SOCKET_DIR)).ok()? };
        UnixStream::connect(socket.path()).is_ok().then_some(socket)
    }

    /// Binds the socket. The caller must hold the store's lock, because an existing socket is taken
    /// for a dead server's and is replaced.
    pub(crate) fn listen(data_dir: &Path) -> io::Result<UnixListener> {
        let dir = data_dir.join(SOCKET_DIR);
        DirBuilder::new().recursive(true).mode(SOCKET_DIR_MODE).create(&dir)?;
        let socket = Self { dir: File::open(dir)? };
        socket.dir.set_permissions(Permissions::from_mode(SOCKET_DIR_MODE))?;
        let _ = fs::remove_file(socket.path());
        UnixListener::bind(socket.path())
    }
}
