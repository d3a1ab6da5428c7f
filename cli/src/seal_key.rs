//! The secret key that a server's agents seal their logs for.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use backtrail_event::seal::SecretKey;

pub const NAME: &str = "seal.key";

/// The store's own is made on first use.
pub fn open(data: &Path, given: Option<&Path>) -> Result<SecretKey> {
    let own = data.join(NAME);
    if given.is_none() && !own.exists() {
        SecretKey::generate().save(&own).with_context(|| format!("cannot create {own:?}"))?;
    }
    let path = given.unwrap_or(&own);
    SecretKey::load(path).with_context(|| format!("cannot use the key {path:?}"))
}

/// Unless the other store has one.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.join(NAME).exists() && !to.join(NAME).exists() {
        verify(from)?;
        open(from, None)?.save(&to.join(NAME)).context("cannot copy the seal's key")?;
    }
    Ok(())
}

/// Fails if the store has a key that cannot be used.
pub fn verify(data: &Path) -> Result<()> {
    let path = data.join(NAME);
    match SecretKey::load(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.raw_os_error().is_some() => {
            Err(error).with_context(|| format!("cannot read {path:?}"))
        }
        Err(_) => bail!(
            "the key {path:?} is damaged; move it away, and `backtrail restore` brings back that of a backup"
        ),
        Ok(_) => Ok(()),
    }
}
