//! `backtrail prune`, which applies retention once, and `backtrail hold`, which exempts data from it.

use anyhow::{Result, ensure};
use backtrail_api::STORE_TOO_LARGE;
use backtrail_api::admin::ReleaseHold;
use backtrail_api::data_dir::log_pruning;
use backtrail_graph::Hold;
use backtrail_graph::retention::{PruneReport, RetentionPolicy};
use indicatif::HumanBytes;
use serde_json::json;

use super::status::read_status;
use crate::args::{Format, HoldAction};
use crate::store::StoreOptions;
use crate::{output, progress, render};

pub fn prune(options: &StoreOptions, format: Format, policy: RetentionPolicy) -> Result<()> {
    ensure!(policy != RetentionPolicy::default(), "say what to drop, with --max-age or --max-size");
    let store = options.open_existing_for_writing()?;
    let report = progress::with_spinner("pruning", || store.execute(policy))?;
    log_pruning::free_space(&options.data_dir, &report.prunable_logs)?;
    if report.is_too_large {
        output::warn(STORE_TOO_LARGE);
    }
    Ok(output::print(format, &report, |PruneReport { slices, edges, bytes, .. }| {
        vec![format!(
            "dropped {slices} slice(s) with {edges} edges; {} are left",
            HumanBytes(*bytes)
        )]
    })?)
}

pub fn hold(options: &StoreOptions, format: Format, action: HoldAction) -> Result<()> {
    match action {
        HoldAction::Add { host, since, until, reason } => {
            let new_hold = Hold::new(host, since, until, reason.unwrap_or_default());
            let hold = options.open_existing_for_writing()?.execute(new_hold)?;
            warn_if_already_pruned(options, &hold)?;
            print_hold(format, "added", &hold)
        }
        HoldAction::List => list_holds(options, format),
        HoldAction::Release { id } => {
            let hold = options.open_existing_for_writing()?.execute(ReleaseHold { id })?;
            print_hold(format, "released", &hold)
        }
    }
}

fn list_holds(options: &StoreOptions, format: Format) -> Result<()> {
    let holds = read_status(options)?.holds;
    if format == Format::Text && holds.is_empty() {
        output::warn("there are no holds");
    }
    let json = json!({ "holds": holds });
    Ok(output::print(format, &json, |_| holds.iter().map(render::status::hold).collect())?)
}

/// Warns if the hold begins before the time up to which retention has dropped its host's data.
fn warn_if_already_pruned(options: &StoreOptions, hold: &Hold) -> Result<()> {
    let host = read_status(options)?.hosts.into_iter().find(|host| host.host == hold.host);
    // Both times are RFC 3339 in UTC, so they can be compared as text.
    if let Some(horizon) = host.and_then(|host| host.horizon)
        && hold.span().start.to_string() <= horizon
    {
        output::warn(format_args!(
            "retention has dropped data up to {horizon} already; restore it from a backup"
        ));
    }
    Ok(())
}

fn print_hold(format: Format, verb: &str, hold: &Hold) -> Result<()> {
    Ok(output::print(format, hold, |hold| vec![format!("{verb} {}", render::status::hold(hold))])?)
}
