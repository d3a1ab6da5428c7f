//! `backtrail repair`, which salvages what is intact in a damaged store into a new one. The damaged
//! store is only read.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use backtrail_api::admin::RecoverLogs;
use backtrail_api::data_dir::{logs, seal_key};
use backtrail_graph::Graph;
use backtrail_graph::maintenance::{self, RepairReport};

use crate::args::Format;
use crate::backup::{NewStore, catalog, log_copy};
use crate::store::{Store, StoreOptions};
use crate::{output, progress};

pub fn run(options: &StoreOptions, format: Format, new_dir: &Path) -> Result<()> {
    let damaged_dir = options.require_local()?;
    ensure!(
        options.cluster()?.is_none(),
        "repair is for a store in a directory; \
         for a cluster, restore a backup into a store with another name"
    );
    ensure!(
        !NewStore::resolve(new_dir)?.starts_with(NewStore::resolve(damaged_dir)?),
        "{new_dir:?} is inside the store, which repair leaves unchanged; name a directory elsewhere"
    );
    let new_store = NewStore::begin(new_dir)?;
    let report = progress::with_spinner("repairing", || salvage(damaged_dir, new_store.path()))?;
    new_store.finish()?;

    if report.has_unknown_losses {
        output::warn(
            "the list of the store's contents was damaged, \
             so anything may be missing, and answers say so; check `hold list`",
        );
    }
    if report.has_lost_originals {
        output::warn("parts of the sealed originals are lost");
    }
    Ok(output::print(format, &report, |report| summary(report, new_dir))?)
}

fn salvage(damaged_dir: &Path, target_dir: &Path) -> Result<RepairReport> {
    let scratch = tempfile::tempdir_in(target_dir)?;
    let report = maintenance::repair(damaged_dir, scratch.path(), target_dir)?;
    catalog::salvage(damaged_dir, scratch.path(), target_dir)?;
    salvage_seal_key(damaged_dir, target_dir)?;
    drop(scratch);

    // The store's local logs bring back the recordings that the graph has lost.
    log_copy::copy_missing(damaged_dir, target_dir)?;
    let recover = RecoverLogs { logs_dir: logs::create_dir(target_dir)? };
    let failures = Store::Direct(Graph::open(target_dir)?).execute(recover)?;
    failures.into_iter().for_each(output::warn);
    Ok(report)
}

/// Copies the seal key. A key that can be read but is not valid is left out with a warning, and any
/// other failure ends the repair.
fn salvage_seal_key(damaged_dir: &Path, target_dir: &Path) -> Result<()> {
    let key_path = seal_key::path(damaged_dir);
    if fs::read(&key_path).is_ok()
        && let Err(error) = seal_key::load(&key_path)
    {
        output::warn(format_args!("{error:#}; it is left out, so restore it from a backup"));
        return Ok(());
    }
    seal_key::copy(damaged_dir, target_dir)
}

fn summary(report: &RepairReport, new_dir: &Path) -> Vec<String> {
    let RepairReport { slices, edges, lost_slices, lost_journal_chunks, .. } = report;
    let mut lines = vec![format!("saved {slices} slice(s) with {edges} edges")];
    if lost_slices + lost_journal_chunks > 0 {
        lines.push(format!(
            "lost {lost_slices} slice(s) and {lost_journal_chunks} journal chunk(s), \
             and `status` shows as gaps what the store's logs have not brought back"
        ));
    }
    lines.push(format!("use the new store with --data {new_dir:?}"));
    lines
}
