//! A directory of profile files, which one process at a time locks.
//!
//! Each profile is the file `SHA256.profile`: a signature (8 bytes), the format's version (u16), a
//! byte that is 1 for arm64 or 0 for x86-64, the profile as postcard in zstd, and a CRC-32C of all
//! that. A file is replaced whole, so a crash leaves either the old one or the new one.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use crate::{Listing, Profile, ProfileStore, Sha256};

const SIGNATURE: &[u8; 8] = b"\x89BTP\r\n\x1a\n";
const VERSION: u16 = 1;
const ARCHITECTURE: u8 = cfg!(target_arch = "aarch64") as u8;
/// The length of the signature, the version and the architecture.
const HEAD_LEN: usize = SIGNATURE.len() + 3;
const EXTENSION: &str = "profile";
/// The extension that an unusable file is given, so that it is neither read again nor overwritten.
const SET_ASIDE_EXTENSION: &str = "set-aside";
/// The prefix of a file that is still being written.
const UNFINISHED_PREFIX: &str = ".unfinished";
/// Profiles are paused while a file with this name exists.
const PAUSED_FILE: &str = "paused";
const SOCKET_FILE: &str = "control.sock";
/// The limit on a profile, both before and after decompression.
const MAX_BYTES: usize = 64 << 10;

const COMPRESSION_LEVEL: i32 = 3;

/// Changes whenever a file is modified or replaced.
#[derive(PartialEq)]
struct FileStamp {
    inode: u64,
    ctime: i64,
    ctime_nsec: i64,
}

impl FileStamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self {
            inode: metadata.ino(),
            ctime: metadata.ctime(),
            ctime_nsec: metadata.ctime_nsec(),
        })
    }
}

pub struct ProfileDir {
    path: PathBuf,
    /// The open directory, which holds the lock.
    lock: File,
    /// The stamp that each file had when it was last read or written.
    stamps: HashMap<PathBuf, FileStamp>,
    /// Warnings about unusable files, which the caller shows to the user and then clears.
    pub warnings: Vec<String>,
}

fn encode(profile: &Profile) -> io::Result<Vec<u8>> {
    let serialized = postcard::to_stdvec(profile).map_err(io::Error::other)?;
    let mut bytes = SIGNATURE.to_vec();
    bytes.extend(VERSION.to_le_bytes());
    bytes.push(ARCHITECTURE);
    bytes.extend(zstd::bulk::compress(&serialized, COMPRESSION_LEVEL)?);
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    Ok(bytes)
}

/// Decodes a profile file. The error completes a sentence about the file.
fn decode(bytes: &[u8]) -> Result<Profile, String> {
    const CORRUPT: &str = "it is corrupt";
    let after_signature = bytes.strip_prefix(SIGNATURE).ok_or("it is no profile")?;
    let &[version_low, version_high, architecture] =
        after_signature.first_chunk().ok_or(CORRUPT)?;
    let version = u16::from_le_bytes([version_low, version_high]);
    if version != VERSION {
        return Err(format!("its format, {version}, is not one that this release reads"));
    }
    let (covered, checksum) = bytes.split_last_chunk().ok_or(CORRUPT)?;
    if crc32c::crc32c(covered).to_le_bytes() != *checksum {
        return Err(CORRUPT.to_owned());
    }
    if architecture != ARCHITECTURE {
        return Err("it is for another architecture".to_owned());
    }
    let compressed = covered.get(HEAD_LEN..).ok_or(CORRUPT)?;
    let serialized = zstd::bulk::decompress(compressed, MAX_BYTES).map_err(|_| CORRUPT)?;
    let profile: Profile = postcard::from_bytes(&serialized).map_err(|_| CORRUPT)?;
    if !profile.tables.is_valid() {
        return Err(CORRUPT.to_owned());
    }
    Ok(profile)
}

/// Returns a path to the control socket that fits in a socket address, however long the directory's
/// own path is.
fn socket_path(dir: &File) -> String {
    format!("/proc/self/fd/{}/{SOCKET_FILE}", dir.as_raw_fd())
}

impl ProfileDir {
    /// Creates the directory if it is missing, and opens it.
    pub fn create(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        Self::open(path)
    }

    /// Opens and locks the directory. Fails with `WouldBlock` if another process has locked it.
    pub fn open(path: &Path) -> io::Result<Self> {
        // This fails unless the path is a readable directory.
        fs::read_dir(path)?;
        let lock = File::open(path)?;
        lock.try_lock()
            .map_err(|_| io::Error::new(io::ErrorKind::WouldBlock, "another recorder has it"))?;
        Ok(Self { path: path.to_owned(), lock, stamps: HashMap::new(), warnings: Vec::new() })
    }

    /// Connects to the control socket of the recorder that has locked the directory.
    pub fn connect(path: &Path) -> io::Result<UnixStream> {
        // This fails unless the path is a readable directory.
        fs::read_dir(path)?;
        UnixStream::connect(socket_path(&File::open(path)?))
    }

    /// Creates the control socket, replacing any that a killed recorder has left.
    pub fn listen(&self) -> io::Result<UnixListener> {
        self.remove_socket();
        let listener = UnixListener::bind(socket_path(&self.lock))?;
        fs::set_permissions(self.path.join(SOCKET_FILE), Permissions::from_mode(0o600))?;
        Ok(listener)
    }

    pub fn remove_socket(&self) {
        let _ = fs::remove_file(self.path.join(SOCKET_FILE));
    }

    fn path_of(&self, sha256: &Sha256) -> PathBuf {
        self.path.join(hex::encode(sha256)).with_extension(EXTENSION)
    }

    /// Returns whether the profile has a file other than the one that was last read or written, as
    /// it does after a user has copied one in.
    pub fn has_changed(&self, sha256: &Sha256) -> bool {
        let path = self.path_of(sha256);
        FileStamp::of(&path).is_some_and(|stamp| self.stamps.get(&path) != Some(&stamp))
    }

    /// Reads a profile. A file that this release cannot use is set aside, with a warning.
    fn read(&mut self, path: &Path) -> Option<Profile> {
        if !path.is_file() {
            if path.symlink_metadata().is_ok() {
                self.set_aside(path, "it is not a file");
            }
            return None;
        }
        let stamp = FileStamp::of(path);
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MAX_BYTES as u64).read_to_end(&mut bytes));
        if let Err(error) = read {
            self.warnings.push(format!("the profile {path:?} is left out: {error}"));
            return None;
        }
        let reason = match decode(&bytes) {
            Ok(profile) if self.path_of(&profile.executable.sha256) == path => {
                if let Some(stamp) = stamp {
                    self.stamps.insert(path.to_owned(), stamp);
                }
                return Some(profile);
            }
            Ok(profile) => {
                format!("its name should be {}.{EXTENSION}", hex::encode(profile.executable.sha256))
            }
            Err(reason) => reason,
        };
        self.set_aside(path, &reason);
        None
    }

    /// Renames a file to the first free name of the form `NAME.N.set-aside`.
    fn set_aside(&mut self, path: &Path, reason: &str) {
        let mut names = (1..)
            .map(|number| path.with_added_extension(format!("{number}.{SET_ASIDE_EXTENSION}")));
        let aside =
            names.find(|name| name.symlink_metadata().is_err()).expect("the names never run out");
        self.warnings.push(match fs::rename(path, &aside) {
            Ok(()) => format!("a profile is set aside as {aside:?}: {reason}"),
            Err(error) => {
                format!(
                    "the profile {path:?} is left out: {reason}; it cannot be set aside: {error}"
                )
            }
        });
    }

    /// Reads the profiles one at a time, since there may be many. This also removes the unfinished
    /// files that a crash has left.
    pub fn for_each(&mut self, mut visit: impl FnMut(Profile)) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)?.collect::<io::Result<Vec<_>>>()? {
            let path = entry.path();
            let name = entry.file_name().to_string_lossy().into_owned();
            match path.extension().and_then(|extension| extension.to_str()) {
                Some(EXTENSION) => {
                    if let Some(profile) = self.read(&path) {
                        visit(profile);
                    }
                }
                _ if name.starts_with(UNFINISHED_PREFIX) => drop(fs::remove_file(path)),
                Some(SET_ASIDE_EXTENSION) => {}
                _ if name.starts_with('.') || [PAUSED_FILE, SOCKET_FILE].contains(&&*name) => {}
                _ => self.warnings.push(format!("{path:?} is no profile, and is left alone")),
            }
        }
        Ok(())
    }

    pub fn is_paused(&self) -> bool {
        self.path.join(PAUSED_FILE).exists()
    }
}

impl ProfileStore for ProfileDir {
    fn list(&mut self) -> io::Result<Listing> {
        let mut listing = Listing { paused: self.is_paused(), ..Listing::default() };
        self.for_each(|profile| listing.profiles.push(profile.status()))?;
        Ok(listing)
    }

    fn get(&mut self, sha256: &Sha256) -> Option<Profile> {
        self.read(&self.path_of(sha256))
    }

    fn put(&mut self, profile: &Profile) -> io::Result<()> {
        let mut file =
            tempfile::Builder::new().prefix(UNFINISHED_PREFIX).tempfile_in(&self.path)?;
        file.write_all(&encode(profile)?)?;
        file.as_file().sync_data()?;
        let path = self.path_of(&profile.executable.sha256);
        file.persist(&path)?;
        if let Some(stamp) = FileStamp::of(&path) {
            self.stamps.insert(path, stamp);
        }
        Ok(())
    }

    fn set_paused(&mut self, is_paused: bool) -> io::Result<()> {
        match (is_paused, self.is_paused()) {
            (true, false) => File::create_new(self.path.join(PAUSED_FILE)).map(drop),
            (false, true) => fs::remove_file(self.path.join(PAUSED_FILE)),
            (true, true) | (false, false) => Ok(()),
        }
    }
}
