//! A folder of profiles, which one process at a time has.
//!
//! Each is `SHA256.profile`: a signature, a version (u16), 1 for arm64 or 0 for x86-64, the profile as postcard
//! in zstd, and a CRC-32C of all that. A file is replaced whole, so a crash leaves the old one or the new.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use crate::{Call, Listing, Profile, ProfileStore, Sha256};

const SIGNATURE: &[u8; 8] = b"\x89BTP\r\n\x1a\n";
const VERSION: u16 = 1;
const EXTENSION: &str = "profile";
const SET_ASIDE: &str = "set-aside";
const UNFINISHED: &str = ".unfinished";
const PAUSED: &str = "paused";
const SOCKET: &str = "control.sock";
/// Before and after decompression.
const MAX_BYTES: usize = 64 << 10;

/// An inode and its time of change.
type Stamp = (u64, i64, i64);

pub struct ProfileDir {
    path: PathBuf,
    lock: File,
    /// Of each file, when it was last read or written.
    stamps: HashMap<PathBuf, Stamp>,
    /// For its user to hear of, and clear.
    pub warnings: Vec<String>,
}

fn encode(profile: &Profile) -> io::Result<Vec<u8>> {
    let body = zstd::bulk::compress(&postcard::to_stdvec(profile).map_err(io::Error::other)?, 3)?;
    let mut bytes =
        [SIGNATURE, &VERSION.to_le_bytes()[..], &[Call::native(0).is_arm.into()], &body].concat();
    bytes.extend(crc32c::crc32c(&bytes).to_le_bytes());
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> Result<Profile, String> {
    const CORRUPT: &str = "it is corrupt";
    let rest = bytes.strip_prefix(SIGNATURE).ok_or("it is no profile")?;
    let (&[low, high, is_arm], _) = rest.split_first_chunk().ok_or(CORRUPT)?;
    let version = u16::from_le_bytes([low, high]);
    if version != VERSION {
        return Err(format!("its format, {version}, is not one that this release reads"));
    }
    let (covered, _) = bytes
        .split_last_chunk()
        .filter(|(covered, sum)| crc32c::crc32c(covered).to_le_bytes() == **sum)
        .ok_or(CORRUPT)?;
    if is_arm != u8::from(Call::native(0).is_arm) {
        return Err("it is for another architecture".to_owned());
    }
    let body = covered
        .get(SIGNATURE.len() + 3..)
        .and_then(|body| zstd::bulk::decompress(body, MAX_BYTES).ok());
    let profile = body.and_then(|body| postcard::from_bytes::<Profile>(&body).ok());
    Ok(profile.filter(|profile| profile.tables.is_sound()).ok_or(CORRUPT)?)
}

fn stamp(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

/// Short, however long the folder's path is.
fn socket_in(folder: &File) -> String {
    format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd())
}

impl ProfileDir {
    pub fn create(path: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        fs::read_dir(path)?;
        let lock = File::open(path)?;
        lock.try_lock()
            .map_err(|_| io::Error::new(io::ErrorKind::WouldBlock, "another recorder has it"))?;
        Ok(Self { path: path.to_owned(), lock, stamps: HashMap::new(), warnings: Vec::new() })
    }

    /// To whoever has the folder.
    pub fn connect(path: &Path) -> io::Result<UnixStream> {
        fs::read_dir(path)?;
        UnixStream::connect(socket_in(&File::open(path)?))
    }

    pub fn listen(&self) -> io::Result<UnixListener> {
        self.remove_socket();
        let listener = UnixListener::bind(socket_in(&self.lock))?;
        fs::set_permissions(self.path.join(SOCKET), Permissions::from_mode(0o600))
            .map(|()| listener)
    }

    pub fn remove_socket(&self) {
        let _ = fs::remove_file(self.path.join(SOCKET));
    }

    fn path_of(&self, sha256: &Sha256) -> PathBuf {
        self.path.join(hex::encode(sha256)).with_extension(EXTENSION)
    }

    /// Whether there is a file for it that is not the one which was last read or written.
    pub fn has_changed(&self, sha256: &Sha256) -> bool {
        let path = self.path_of(sha256);
        stamp(&path).is_some_and(|now| self.stamps.get(&path) != Some(&now))
    }

    /// One that is no profile of this release is set aside.
    fn read(&mut self, path: &Path) -> Option<Profile> {
        if !path.is_file() {
            if path.symlink_metadata().is_ok() {
                self.set_aside(path, "it is not a file");
            }
            return None;
        }
        let (mut bytes, stamp) = (Vec::new(), stamp(path));
        let read =
            File::open(path).and_then(|file| file.take(MAX_BYTES as u64).read_to_end(&mut bytes));
        if let Err(error) = read {
            self.warnings.push(format!("the profile {path:?} is left out: {error}"));
            return None;
        }
        let why = match decode(&bytes) {
            Ok(profile) if self.path_of(&profile.executable.sha256) == path => {
                self.stamps.extend(stamp.map(|stamp| (path.to_owned(), stamp)));
                return Some(profile);
            }
            Ok(profile) => {
                format!("its name should be {}.{EXTENSION}", hex::encode(profile.executable.sha256))
            }
            Err(why) => why,
        };
        self.set_aside(path, &why);
        None
    }

    fn set_aside(&mut self, path: &Path, why: &str) {
        let mut names =
            (1..).map(|number| path.with_added_extension(format!("{number}.{SET_ASIDE}")));
        let aside = names.find(|name| name.symlink_metadata().is_err()).expect("they are endless");
        self.warnings.push(match fs::rename(path, &aside) {
            Ok(()) => format!("a profile is set aside as {aside:?}: {why}"),
            Err(error) => {
                format!("the profile {path:?} is left out: {why}; it cannot be set aside: {error}")
            }
        });
    }

    /// One at a time, since there may be many.
    pub fn for_each(&mut self, mut visit: impl FnMut(Profile)) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)?.collect::<io::Result<Vec<_>>>()? {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            match path.extension().and_then(|extension| extension.to_str()) {
                Some(EXTENSION) => {
                    if let Some(profile) = self.read(&path) {
                        visit(profile);
                    }
                }
                _ if name.starts_with(UNFINISHED) => drop(fs::remove_file(path)),
                Some(SET_ASIDE) => {}
                _ if name.starts_with('.') || [PAUSED, SOCKET].contains(&&*name) => {}
                _ => self.warnings.push(format!("{path:?} is no profile, and is left alone")),
            }
        }
        Ok(())
    }

    pub fn is_paused(&self) -> bool {
        self.path.join(PAUSED).exists()
    }
}

impl ProfileStore for ProfileDir {
    fn list(&mut self) -> io::Result<Listing> {
        let mut listing = Listing { paused: self.is_paused(), ..Listing::default() };
        self.for_each(|profile| listing.profiles.push(profile.status())).map(|()| listing)
    }

    fn get(&mut self, sha256: &Sha256) -> Option<Profile> {
        self.read(&self.path_of(sha256))
    }

    fn put(&mut self, profile: &Profile) -> io::Result<()> {
        let mut file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(&self.path)?;
        file.write_all(&encode(profile)?)?;
        file.as_file().sync_data()?;
        let path = self.path_of(&profile.executable.sha256);
        file.persist(&path)?;
        self.stamps.extend(stamp(&path).map(|stamp| (path, stamp)));
        Ok(())
    }

    fn set_paused(&mut self, is_paused: bool) -> io::Result<()> {
        match (is_paused, self.is_paused()) {
            (true, false) => File::create_new(self.path.join(PAUSED)).map(drop),
            (false, true) => fs::remove_file(self.path.join(PAUSED)),
            (true, true) | (false, false) => Ok(()),
        }
    }
}
