//! The directory that `backup` or `repair` fills. It gets its name only once it is whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

/// Dropping it before `finish` deletes what was written.
pub struct NewStore {
    unfinished: TempDir,
    directory: PathBuf,
    parent: PathBuf,
}

impl NewStore {
    /// Makes a path absolute, and follows the symlinks in the part of it that exists.
    pub fn resolve(directory: &Path) -> io::Result<PathBuf> {
        let absolute = path::absolute(directory)?;
        let resolved = absolute.ancestors().find_map(|ancestor| {
            let mut resolved = fs::canonicalize(ancestor).ok()?;
            resolved.extend(absolute.strip_prefix(ancestor).ok()?);
            Some(resolved)
        });
        Ok(resolved.unwrap_or(absolute))
    }

    pub fn begin(directory: &Path) -> Result<Self> {
        match fs::read_dir(directory).map(|mut entries| entries.next().is_none()) {
            Ok(true) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            _ => bail!("{directory:?} is there already; name a new or empty directory"),
        }
        let directory = Self::resolve(directory)?;
        let parent = directory.parent().context("name a directory below the root")?.to_owned();
        let unfinished = fs::create_dir_all(&parent)
            .and_then(|()| tempfile::Builder::new().prefix(".unfinished-store").tempdir_in(&parent))
            .with_context(|| format!("cannot write in {parent:?}"))?;
        Ok(Self { unfinished, directory, parent })
    }

    pub fn path(&self) -> &Path {
        self.unfinished.path()
    }

    pub fn finish(self) -> Result<()> {
        let Self { unfinished, directory, parent } = self;
        fs::rename(unfinished.path(), &directory)
            .and_then(|()| File::open(parent)?.sync_all())
            .with_context(|| format!("cannot make {directory:?}; name a new directory inside it"))
    }
}
