//! The store's secret key. Agents seal their logs for its public half, and the server verifies them
//! with it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use backtrail_event::seal::SecretKey;

/// Returns the path of the store's key, which may not exist yet.
pub fn path(data_dir: &Path) -> PathBuf {
    data_dir.join("seal.key")
}

pub fn load(key_path: &Path) -> Result<SecretKey> {
    SecretKey::load(key_path).with_context(|| format!("cannot use the key {key_path:?}"))
}

/// Loads the store's key, and generates it first if the store has none.
pub(crate) fn load_or_generate(data_dir: &Path) -> Result<SecretKey> {
    let key_path = path(data_dir);
    if !key_path.exists() {
        let key = SecretKey::generate();
        key.save(&key_path).with_context(|| format!("cannot create {key_path:?}"))?;
    }
    load(&key_path)
}

/// Copies the key of one store to another, unless the second store has a key already.
pub fn copy(source_dir: &Path, target_dir: &Path) -> Result<()> {
    if path(source_dir).exists() && !path(target_dir).exists() {
        verify(source_dir)?;
        load(&path(source_dir))?.save(&path(target_dir)).context("cannot copy the seal's key")?;
    }
    Ok(())
}

/// Fails if the store has a key that cannot be used. A store without a key passes.
pub fn verify(data_dir: &Path) -> Result<()> {
    let key_path = path(data_dir);
    match SecretKey::load(&key_path) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.raw_os_error().is_some() => {
            Err(error).with_context(|| format!("cannot read {key_path:?}"))
        }
        Err(_) => bail!(
            "the key {key_path:?} is damaged; \
             move it away, and `backtrail restore` brings back that of a backup"
        ),
    }
}
