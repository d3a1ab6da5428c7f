//! The directory that `backup` or `repair` writes a store into. It is written under a temporary
//! name, and gets its own only once it is whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

/// A store that is being written. Dropping it before `finish` deletes what has been written.
pub struct NewStore {
    unfinished: TempDir,
    final_path: PathBuf,
    parent_dir: PathBuf,
}

impl NewStore {
    /// Makes a path absolute, and follows the symlinks in the part of it that exists.
    pub fn resolve(dir: &Path) -> io::Result<PathBuf> {
        let absolute = path::absolute(dir)?;
        let resolved = absolute.ancestors().find_map(|ancestor| {
            let mut resolved = fs::canonicalize(ancestor).ok()?;
            resolved.extend(absolute.strip_prefix(ancestor).ok()?);
            Some(resolved)
        });
        Ok(resolved.unwrap_or(absolute))
    }

    /// Creates a temporary directory beside `dir`, which must be empty or must not exist.
    pub fn begin(dir: &Path) -> Result<Self> {
        let is_unused = match fs::read_dir(dir) {
            Ok(mut entries) => entries.next().is_none(),
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        if !is_unused {
            bail!("{dir:?} is there already; name a new or empty directory");
        }
        let final_path = Self::resolve(dir)?;
        let parent_dir = final_path.parent().context("name a directory below the root")?.to_owned();
        let unfinished = fs::create_dir_all(&parent_dir)
            .and_then(|()| {
                tempfile::Builder::new().prefix(".unfinished-store").tempdir_in(&parent_dir)
            })
            .with_context(|| format!("cannot write in {parent_dir:?}"))?;
        Ok(Self { unfinished, final_path, parent_dir })
    }

    /// Returns the temporary directory to write into.
    pub fn path(&self) -> &Path {
        self.unfinished.path()
    }

    /// Gives the directory its final name, durably.
    pub fn finish(self) -> Result<()> {
        let Self { unfinished, final_path, parent_dir } = self;
        fs::rename(unfinished.path(), &final_path)
            .and_then(|()| File::open(parent_dir)?.sync_all())
            .with_context(|| format!("cannot make {final_path:?}; name a new directory inside it"))
    }
}
