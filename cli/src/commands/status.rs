//! `backtrail status`, which says what the store holds.

use anyhow::Result;
use backtrail_api::query::StatusParams;
use backtrail_graph::query::Status;

use crate::args::Format;
use crate::store::{StoreOptions, is_missing_store};
use crate::{output, progress, render};

pub fn run(options: &StoreOptions, format: Format) -> Result<()> {
    let status = progress::with_spinner("counting", || read_status(options))?;
    let store_name = match (&options.server_url, &options.cluster_url) {
        (Some(url), _) => url.clone(),
        // A cluster's URL can have a password in it.
        (None, Some(_)) => "the cluster".to_owned(),
        (None, None) => options.data_dir.display().to_string(),
    };
    Ok(output::print(format, &status, |status| render::status::lines(&store_name, status))?)
}

/// Returns the store's status. A store that has not been created yet counts as an empty one.
pub fn read_status(options: &StoreOptions) -> Result<Status> {
    match options.open_for_queries() {
        Err(error) if is_missing_store(&error) => Ok(Status::default()),
        store => store?.query(&StatusParams {}),
    }
}
