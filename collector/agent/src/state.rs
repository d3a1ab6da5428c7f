//! The state folder, which one agent at a time has, and who that agent is.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const IDENTITY: &str = "identity.json";

pub struct State {
    pub folder: PathBuf,
    lock: File,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Identity {
    pub secret: String,
    /// The name that the server gave it. `None` until that is known to have taken the secret.
    pub host: Option<String>,
    /// The secret of the machine that this one is a clone of, until it has its own.
    pub parent: Option<String>,
    /// The hash of the token that it enrolled with. It enrols again only with another.
    pub token: Option<String>,
    /// The server's public key for seals.
    pub seal_to: Option<String>,
    /// The latest last.
    pub runs: Vec<String>,
    /// The last that the server has heard of. It stays among `runs`.
    pub greeted_run: Option<String>,
}

pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    hex::encode(bytes)
}

pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// All or nothing, and only for its owner to read.
pub fn save(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

pub fn load<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
    }
}

impl State {
    pub fn open(folder: &Path) -> Result<Self> {
        let lock = make_folder(folder).and_then(|()| File::open(folder));
        let lock = lock.with_context(|| {
            format!("cannot use {folder:?}; run with sudo, or give another --state")
        })?;
        lock.try_lock().map_err(|_| {
            anyhow!("another agent has {folder:?}; stop that, or give another --state")
        })?;
        Ok(Self { folder: folder.to_owned(), lock })
    }

    /// Differs for a copy of the folder.
    pub fn place(&self) -> io::Result<String> {
        self.lock.metadata().map(|found| format!("{:x}.{:x}", found.dev(), found.ino()))
    }

    pub fn identity(&self) -> Result<Option<Identity>> {
        let path = self.folder.join(IDENTITY);
        load(&path).with_context(|| format!("cannot read {path:?}; delete it, and enrol again"))
    }

    pub fn save(&self, identity: &Identity) -> io::Result<()> {
        save(&self.folder.join(IDENTITY), identity)
    }
}
