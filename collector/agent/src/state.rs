//! The agent's state directory, which one agent at a time locks, and the identity stored in it.
//!
//! The directory holds `identity.json`, the `spool` directory, and `audit.json` if the agent
//! follows an audit log. A JSON file is replaced whole, so a crash leaves the old one or the new one.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const IDENTITY_FILE: &str = "identity.json";

pub struct StateDir {
    pub path: PathBuf,
    /// The open directory, which holds the lock.
    lock: File,
}

/// The agent's credential, and what the agent remembers of its server between runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Identity {
    /// The token that the agent authenticates with.
    pub secret: String,
    /// The name that the server gave the host, or `None` until the server is known to have accepted
    /// the secret.
    pub host: Option<String>,
    /// The secret of the machine that this one is a clone of, until the clone has enrolled itself.
    #[serde(rename = "parent")]
    pub parent_secret: Option<String>,
    /// The hash of the token that the agent enrolled with. Only another token makes it enrol again.
    #[serde(rename = "token")]
    pub enrolment_token_hash: Option<String>,
    /// The server's public key for seals.
    pub seal_to: Option<String>,
    /// The ids of the agent's recent runs, oldest first.
    pub runs: Vec<String>,
    /// The last run that the server has heard of. It is never dropped from `runs`.
    pub greeted_run: Option<String>,
}

pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    hex::encode(bytes)
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces a file atomically and durably. Only its owner can read the new file.
pub fn save_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(dir)?.sync_all()
}

/// Returns `None` if the file does not exist.
pub fn load_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(serde_json::from_slice(&bytes)?)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

impl StateDir {
    /// Creates the directory if it is missing, and locks it.
    pub fn open(path: &Path) -> Result<Self> {
        let lock = create_private_dir(path).and_then(|()| File::open(path)).with_context(|| {
            format!("cannot use {path:?}; run with sudo, or give another --state")
        })?;
        lock.try_lock().map_err(|_| {
            anyhow!("another agent has {path:?}; stop that, or give another --state")
        })?;
        Ok(Self { path: path.to_owned(), lock })
    }

    /// Returns the directory's device and inode numbers, which differ for a copy of it.
    pub fn file_id(&self) -> io::Result<String> {
        let metadata = self.lock.metadata()?;
        Ok(format!("{:x}.{:x}", metadata.dev(), metadata.ino()))
    }

    pub fn load_identity(&self) -> Result<Option<Identity>> {
        let path = self.path.join(IDENTITY_FILE);
        load_json(&path)
            .with_context(|| format!("cannot read {path:?}; delete it, and enrol again"))
    }

    pub fn save_identity(&self, identity: &Identity) -> io::Result<()> {
        save_json(&self.path.join(IDENTITY_FILE), identity)
    }
}
