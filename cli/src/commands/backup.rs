//! `backtrail backup` and `backtrail restore`, which copy the graph, the catalog, the seal key and
//! the local logs from one store to another. Both check for damage before they copy.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use backtrail_api::admin::Restore;
use backtrail_api::data_dir::seal_key;
use backtrail_catalog::Catalog;
use backtrail_graph::maintenance::{self, CopyStats};
use backtrail_graph::{Error, Graph};

use crate::args::Format;
use crate::backup::{NewStore, catalog, log_copy, log_repair};
use crate::store::StoreOptions;
use crate::{output, progress};

const NOT_RESTORED: &str = "nothing was restored";

pub fn backup(options: &StoreOptions, format: Format, backup_dir: &Path) -> Result<()> {
    let data_dir = &options.data_dir;
    let graph = options.open_graph_read_only()?;
    let backup = NewStore::begin(backup_dir)?;
    let stats = progress::with_spinner("copying", || {
        graph.verify_checksums()?;
        let stats = maintenance::copy(&graph, &Graph::open(backup.path())?)?;
        backtrail_graph::remove_reserve(backup.path());
        catalog::copy(data_dir, backup.path())?;
        seal_key::copy(data_dir, backup.path())?;
        log_copy::copy_missing(data_dir, backup.path())?;
        anyhow::Ok(stats)
    })?;
    backup.finish()?;
    print_stats(format, &stats)
}

pub fn restore(options: &StoreOptions, format: Format, backup_dir: &Path) -> Result<()> {
    let data_dir = &options.data_dir;
    progress::with_spinner("checking", || {
        verify_backup(backup_dir)?;
        verify_store(options, backup_dir)?;
        // Opening the store imports its unfinished logs, so they are repaired first.
        log_repair::repair_all(backup_dir, data_dir)
    })?;
    let store = options.open_for_writing()?;
    let backup_dir = fs::canonicalize(backup_dir)?;
    let stats = progress::with_spinner("copying", || {
        log_copy::copy_missing(&backup_dir, data_dir)?;
        seal_key::copy(&backup_dir, data_dir)?;
        catalog::copy(&backup_dir, data_dir)?;
        store.execute(Restore { backup_dir })
    })?;
    print_stats(format, &stats)
}

fn verify_backup(backup_dir: &Path) -> Result<()> {
    match Graph::open_read_only(backup_dir) {
        Err(Error::NoStore(_)) => bail!(
            "there is no backup in {backup_dir:?}; name a directory that `backtrail backup` has made"
        ),
        opened => {
            opened.and_then(|graph| graph.verify_checksums()).context("cannot read the backup")
        }
    }
}

/// Fails if the store is not on this machine, or would be damaged after the restore. A restore skips
/// the slices, the catalog and the key that the store has, so it would leave their damage as it is.
fn verify_store(options: &StoreOptions, backup_dir: &Path) -> Result<()> {
    let data_dir = options.require_local()?;
    if options.cluster()?.is_none() {
        match Graph::open_read_only(data_dir) {
            Err(Error::NoStore(_)) => {}
            opened => opened.and_then(|graph| graph.verify_checksums()).context(NOT_RESTORED)?,
        }
    }
    // The store keeps its own catalog and key if it has them, and otherwise gets the backup's.
    let catalog_dir = if Catalog::exists_in(data_dir) { data_dir } else { backup_dir };
    let key_dir = if seal_key::path(data_dir).exists() { data_dir } else { backup_dir };
    catalog::verify(catalog_dir).context(NOT_RESTORED)?;
    seal_key::verify(key_dir).context(NOT_RESTORED)
}

fn print_stats(format: Format, stats: &CopyStats) -> Result<()> {
    let line = format!("copied {} slice(s) with {} edges", stats.slices, stats.edges);
    Ok(output::print(format, stats, |_| vec![line])?)
}
