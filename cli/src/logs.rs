//! Log files.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

/// Where a store keeps the logs that were recorded into it.
pub fn folder(data: &Path) -> Result<PathBuf> {
    let logs = data.join("logs");
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&logs);
    made.with_context(|| format!("cannot make {logs:?}")).map(|()| logs)
}

pub fn list(data: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(data.join("logs")).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|end| end == "btl"))
}

/// The parts of a log from `start` on that retention has not made holes of.
pub fn extents(log: &File, mut start: u64) -> io::Result<Vec<Range<u64>>> {
    let mut extents = Vec::new();
    loop {
        let data = match lseek(log, start as i64, Whence::SeekData) {
            Err(Errno::ENXIO) => return Ok(extents),
            found => found?,
        };
        start = lseek(log, data, Whence::SeekHole)? as u64;
        extents.push(data as u64..start);
    }
}

/// Copies those that the other store lacks. Each gets its name only once it is whole.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    for log in list(from) {
        let (folder, name) = (folder(to)?, log.file_name().unwrap_or_default());
        let copy = || -> io::Result<()> {
            let mut unfinished = tempfile::NamedTempFile::new_in(&folder)?;
            let mut file = File::open(&log)?;
            for Range { start, end } in extents(&file, 0)? {
                file.seek(SeekFrom::Start(start))?;
                unfinished.seek(SeekFrom::Start(start))?;
                io::copy(&mut (&file).take(end - start), unfinished.as_file_mut())?;
            }
            unfinished.persist(folder.join(name))?.sync_all()
        };
        // Retention may have taken it meanwhile.
        if !folder.join(name).exists() {
            copy()
                .or_else(|error| if log.exists() { Err(error) } else { Ok(()) })
                .with_context(|| format!("cannot copy {log:?}"))?;
        }
    }
    Ok(())
}

/// A log holds raw command lines, so only its owner may read it.
pub fn create(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    if file.metadata()?.is_file() {
        // Some filesystems have no modes.
        let _ = file.set_permissions(Permissions::from_mode(0o600));
    }
    Ok(file)
}

/// Makes a log that is read while it is written. The disk is the buffer, so a slow reader loses nothing.
pub fn create_followed(path: &Path) -> io::Result<(Leader, Follower)> {
    let (ring, bell) = mpsc::sync_channel(1);
    Ok((Leader { file: create(path)?, ring }, Follower { file: File::open(path)?, bell }))
}

pub struct Leader {
    pub file: File,
    ring: SyncSender<()>,
}

impl Write for Leader {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.file.write(bytes)?;
        let _ = self.ring.try_send(());
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Comes to an end only when its leader is dropped.
pub struct Follower {
    file: File,
    bell: Receiver<()>,
}

impl Read for Follower {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.file.read(buffer)? {
                0 if self.bell.recv().is_ok() => {}
                0 => return self.file.read(buffer),
                len => return Ok(len),
            }
        }
    }
}
