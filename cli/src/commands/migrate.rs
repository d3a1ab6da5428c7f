//! `migrate`.

use anyhow::{Context, Result, ensure};
use backtrail_catalog::Catalog;
use backtrail_graph::Graph;
use backtrail_graph::retention::{self, MigrationReport};
use backtrail_ingest::intake::{checkpoint_offset, host_of_label};
use serde::Serialize;

use crate::args::Format;
use crate::store::Location;
use crate::{output, progress};

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    graph: MigrationReport,
    catalog_rows: u64,
}

pub fn run(at: &Location, format: Format) -> Result<()> {
    let (data, address) =
        (at.folder()?, at.cluster()?.context("name the cluster with --store-url")?);
    let has_catalog = Catalog::exists_in(data);
    ensure!(
        at.database_url.is_some() || !has_catalog,
        "name a PostgreSQL database with --database-url, for the store's tokens, agents and alerts"
    );
    drop(Graph::open_read_only(data)?);
    // For writing, so that no server can take an upload that the copy would lack.
    let from = Graph::open(data).context("stop the server first; its agents will spool")?;
    if has_catalog {
        from.lend_reserve(Catalog::BYTES_TO_OPEN);
        at.with_catalog(async |_| Ok(()))?;
    }
    let report = progress::while_waiting("copying", || {
        let to = Graph::connect(&address, true)?;
        let graph = retention::migrate(&from, &to, checkpoint_offset, host_of_label)?;
        // Last, since a server that knows of an agent takes its host.
        let move_catalog =
            async |to| Ok(Catalog::open(data, None).await?.copy_to_postgres(&to).await?);
        let catalog_rows = if has_catalog { at.with_catalog(move_catalog)? } else { 0 };
        anyhow::Ok(Report { graph, catalog_rows })
    })?;
    Ok(output::print(
        format,
        &report,
        |Report { graph: MigrationReport { copied, verified }, catalog_rows }| {
            vec![
                format!(
                    "copied {} slice(s) and {catalog_rows} row(s) of the catalog",
                    copied.slices
                ),
                format!(
                    "read back {} slice(s) with {} edges, which are all whole",
                    verified.slices, verified.edges
                ),
            ]
        },
    )?)
}
