//! Checks, copies and salvages a store's SQLite catalog. Each function blocks, and runs the
//! catalog's async code on a runtime of its own.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use backtrail_catalog::Catalog;

use crate::output;

/// Fails if the store has a catalog that is damaged.
#[tokio::main(flavor = "current_thread")]
pub async fn verify(data_dir: &Path) -> Result<()> {
    Catalog::verify(data_dir).await.map_err(|error| with_remedy(data_dir, error))
}

/// Copies the catalog of one store to another. If the second has one already, this only warns.
#[tokio::main(flavor = "current_thread")]
pub async fn copy(source_dir: &Path, target_dir: &Path) -> Result<()> {
    if !Catalog::exists_in(source_dir) {
        return Ok(());
    }
    if Catalog::exists_in(target_dir) {
        output::warn(
            "the store has a catalog already, so the backup's tokens, alerts and notes are left out",
        );
        return Ok(());
    }
    Catalog::copy(source_dir, target_dir).await.map_err(|error| with_remedy(source_dir, error))
}

/// Copies the catalog of a damaged store, or leaves it out with a warning if it is damaged too.
///
/// SQLite writes beside a database even to read it, and the damaged store must stay unchanged. So
/// the catalog's files are first copied to `scratch_dir`.
#[tokio::main(flavor = "current_thread")]
pub async fn salvage(damaged_dir: &Path, scratch_dir: &Path, target_dir: &Path) -> Result<()> {
    if !Catalog::exists_in(damaged_dir) {
        return Ok(());
    }
    Catalog::copy_files(damaged_dir, scratch_dir).context("cannot copy the catalog")?;
    match Catalog::copy(scratch_dir, target_dir).await {
        Err(error) if error.is_corruption() => output::warn(format_args!(
            "{error}; it is left out, so restore a backup or create the tokens again"
        )),
        result => result?,
    }
    Ok(())
}

fn with_remedy(data_dir: &Path, error: backtrail_catalog::Error) -> anyhow::Error {
    if error.is_corruption() {
        anyhow!("in {data_dir:?}, {error}; {}", Catalog::CORRUPTION_REMEDY)
    } else {
        error.into()
    }
}
