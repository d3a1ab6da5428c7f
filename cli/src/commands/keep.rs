//! `prune`, `hold`, `backup` and `restore`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use backtrail_api::orders::{Release, Restore};
use backtrail_catalog::Catalog;
use backtrail_graph::retention::{self, CopyStats, Hold, RetentionPolicy};
use backtrail_graph::{Error, Graph};
use serde_json::json;

use super::ask::read_status;
use crate::args::{self, Format};
use crate::new_store::NewStore;
use crate::store::Location;
use crate::{log_mending, logs, output, progress, seal_key, show, spent};

pub const TOO_LARGE: &str = "the store is over --max-size, and the rest is held, imported (see --drop-imports) or still alive";
const NOT_RESTORED: &str = "nothing was restored";

pub fn prune(at: &Location, format: Format, retention: RetentionPolicy) -> Result<()> {
    ensure!(
        retention != RetentionPolicy::default(),
        "say what to drop, with --max-age or --max-size"
    );
    let store = at.change()?;
    let pruned = progress::while_waiting("pruning", || store.order(retention))?;
    spent::free(&at.data, &pruned.prunable_logs)?;
    if pruned.is_too_large {
        output::warn(TOO_LARGE);
    }
    Ok(output::print(format, &pruned, |pruned| {
        let retention::PruneReport { slices, edges, bytes, .. } = pruned;
        let left = indicatif::HumanBytes(*bytes);
        vec![format!("dropped {slices} slice(s) with {edges} edges; {left} are left")]
    })?)
}

pub fn hold(at: &Location, format: Format, args: args::Hold) -> Result<()> {
    let (hold, verb) = match args {
        args::Hold::List => {
            let holds = read_status(at)?.holds;
            if format == Format::Text && holds.is_empty() {
                output::warn("there are no holds");
            }
            let lines = |_: &_| holds.iter().map(show::hold).collect();
            return Ok(output::print(format, &json!({ "holds": holds }), lines)?);
        }
        args::Hold::Release { id } => (at.change()?.order(Release(id))?, "released"),
        args::Hold::Add { host, since, until, reason } => {
            let hold =
                at.change()?.order(Hold::new(host, since, until, reason.unwrap_or_default()))?;
            let horizon = read_status(at)?
                .hosts
                .into_iter()
                .find(|h| h.host == hold.host)
                .and_then(|h| h.horizon);
            if let Some(horizon) =
                horizon.filter(|horizon| hold.span().start.to_string() <= *horizon)
            {
                output::warn(format_args!(
                    "retention has dropped data up to {horizon} already; restore it from a backup"
                ));
            }
            (hold, "added")
        }
    };
    Ok(output::print(format, &hold, |hold| vec![format!("{verb} {}", show::hold(hold))])?)
}

pub fn backup(at: &Location, format: Format, folder: &Path) -> Result<()> {
    let from = at.open_read_only()?;
    let new = NewStore::begin(folder)?;
    let copied = progress::while_waiting("copying", || {
        from.verify_checksums()?;
        let copied = retention::copy(&from, &Graph::open(new.path())?)?;
        backtrail_graph::remove_reserve(new.path());
        copy_catalog(&at.data, new.path())?;
        seal_key::copy(&at.data, new.path())?;
        logs::copy(&at.data, new.path()).map(|()| copied)
    })?;
    new.finish()?;
    report(format, &copied)
}

/// A restore skips the slices, the catalog and the key that the store has, so it would leave their damage as it is.
fn verify_before_restore(at: &Location, backup: &Path) -> Result<()> {
    match Graph::open_read_only(backup) {
        Err(Error::NoStore(_)) => {
            bail!(
                "there is no backup in {backup:?}; name a folder that `backtrail backup` has made"
            )
        }
        opened => opened.and_then(|it| it.verify_checksums()).context("cannot read the backup")?,
    }
    let data = at.folder()?;
    if at.cluster()?.is_none() {
        match Graph::open_read_only(data) {
            Err(Error::NoStore(_)) => {}
            opened => opened.and_then(|it| it.verify_checksums()).context(NOT_RESTORED)?,
        }
    }
    // Of the store's and the backup's, the one that the store is going to have is checked.
    let catalog_owner = if Catalog::exists_in(data) { data } else { backup };
    let key_owner = if data.join(seal_key::NAME).exists() { data } else { backup };
    verify_catalog(catalog_owner).and_then(|()| seal_key::verify(key_owner)).context(NOT_RESTORED)
}

#[tokio::main(flavor = "current_thread")]
async fn verify_catalog(data: &Path) -> Result<()> {
    Catalog::verify(data).await.map_err(|error| explain_catalog(data, error))
}

fn explain_catalog(data: &Path, error: backtrail_catalog::Error) -> anyhow::Error {
    if error.is_corruption() {
        anyhow!("in {data:?}, {error}; {}", Catalog::CORRUPTION_REMEDY)
    } else {
        error.into()
    }
}

pub fn restore(at: &Location, format: Format, folder: &Path) -> Result<()> {
    progress::while_waiting("checking", || {
        verify_before_restore(at, folder)?;
        // Opening the store imports its unfinished logs, so they are mended first.
        log_mending::mend_all(folder, &at.data)
    })?;
    let (store, folder) = (at.write()?, fs::canonicalize(folder)?);
    let copied = progress::while_waiting("copying", || {
        logs::copy(&folder, &at.data)?;
        seal_key::copy(&folder, &at.data)?;
        copy_catalog(&folder, &at.data)?;
        store.order(Restore(folder.clone()))
    })?;
    report(format, &copied)
}

#[tokio::main(flavor = "current_thread")]
async fn copy_catalog(from: &Path, to: &Path) -> Result<()> {
    if Catalog::exists_in(from) && Catalog::exists_in(to) {
        output::warn(
            "the store has a catalog already, so the backup's tokens, alerts and notes are left out",
        );
    } else if Catalog::exists_in(from) {
        Catalog::copy(from, to).await.map_err(|error| explain_catalog(from, error))?;
    }
    Ok(())
}

fn report(format: Format, copied: &CopyStats) -> Result<()> {
    let line = format!("copied {} slice(s) with {} edges", copied.slices, copied.edges);
    Ok(output::print(format, copied, |_| vec![line])?)
}
