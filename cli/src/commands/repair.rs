//! `repair`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use backtrail_api::orders::RecoverLogs;
use backtrail_catalog::Catalog;
use backtrail_graph::Graph;
use backtrail_graph::retention::{self, RepairReport};

use crate::args::Format;
use crate::new_store::NewStore;
use crate::store::{Location, Store};
use crate::{logs, output, progress, seal_key};

pub fn run(at: &Location, format: Format, directory: &Path) -> Result<()> {
    let damaged = at.folder()?;
    ensure!(
        at.cluster()?.is_none(),
        "repair is for a store in a directory; for a cluster, restore a backup into a store with another name"
    );
    ensure!(
        !NewStore::resolve(directory)?.starts_with(NewStore::resolve(damaged)?),
        "{directory:?} is inside the store, which repair leaves unchanged; name a directory elsewhere"
    );
    let new = NewStore::begin(directory)?;
    let repaired = progress::while_waiting("repairing", || {
        let scratch = tempfile::tempdir_in(new.path())?;
        let repaired = retention::repair(damaged, scratch.path(), new.path())?;
        save_catalog(damaged, scratch.path(), new.path())?;
        save_seal_key(damaged, new.path())?;
        drop(scratch);
        logs::copy(damaged, new.path())?;
        // The store's own logs bring back the recordings that the graph has lost.
        let recover = RecoverLogs(logs::folder(new.path())?);
        Store::Own(Graph::open(new.path())?).order(recover)?.into_iter().for_each(output::warn);
        anyhow::Ok(repaired)
    })?;
    new.finish()?;

    if repaired.has_unknown_losses {
        output::warn(
            "the list of the store's contents was damaged, so anything may be missing, and answers say so; check `hold list`",
        );
    }
    if repaired.has_lost_originals {
        output::warn("parts of the sealed originals are lost");
    }
    Ok(output::print(format, &repaired, |repaired| summary(repaired, directory))?)
}

fn summary(repaired: &RepairReport, directory: &Path) -> Vec<String> {
    let RepairReport { slices, edges, lost_slices, lost_journal_chunks, .. } = repaired;
    let mut lines = vec![format!("saved {slices} slice(s) with {edges} edges")];
    if lost_slices + lost_journal_chunks > 0 {
        lines.push(format!(
            "lost {lost_slices} slice(s) and {lost_journal_chunks} journal chunk(s), and `status` shows as gaps what the store's logs have not brought back"
        ));
    }
    lines.push(format!("use the new store with --data {directory:?}"));
    lines
}

/// SQLite writes beside a database even to read it, so it is given a copy of the files.
#[tokio::main(flavor = "current_thread")]
async fn save_catalog(damaged: &Path, scratch: &Path, target: &Path) -> Result<()> {
    if !Catalog::exists_in(damaged) {
        return Ok(());
    }
    Catalog::copy_files(damaged, scratch).context("cannot copy the catalog")?;
    match Catalog::copy(scratch, target).await {
        Err(error) if error.is_corruption() => output::warn(format_args!(
            "{error}; it is left out, so restore a backup or create the tokens again"
        )),
        copied => copied?,
    }
    Ok(())
}

fn save_seal_key(damaged: &Path, target: &Path) -> Result<()> {
    let path = damaged.join(seal_key::NAME);
    // A key that can be read and is not valid is damaged. Any other failure ends the repair.
    if fs::read(&path).is_ok()
        && let Err(error) = seal_key::open(damaged, Some(&path))
    {
        output::warn(format_args!("{error:#}; it is left out, so restore it from a backup"));
        return Ok(());
    }
    seal_key::copy(damaged, target)
}
