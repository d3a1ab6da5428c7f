//! `backtrail migrate`, which copies a local graph to a cluster, and a SQLite catalog to PostgreSQL.

use anyhow::{Context, Result, ensure};
use backtrail_catalog::Catalog;
use backtrail_graph::Graph;
use backtrail_graph::maintenance::{self, MigrationReport};
use backtrail_ingest::intake::{checkpoint_offset, host_of_label};
use serde::Serialize;

use crate::args::Format;
use crate::store::StoreOptions;
use crate::{output, progress};

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    graph: MigrationReport,
    catalog_rows: u64,
}

pub fn run(options: &StoreOptions, format: Format) -> Result<()> {
    let data_dir = options.require_local()?;
    let cluster = options.cluster()?.context("name the cluster with --store-url")?;
    let has_catalog = Catalog::exists_in(data_dir);
    ensure!(
        options.database_url.is_some() || !has_catalog,
        "name a PostgreSQL database with --database-url, for the store's tokens, agents and alerts"
    );
    // The first opening fails if there is no store, where the second would create one. The second
    // takes the writer's lock, so that no server can accept an upload that the copy would lack.
    drop(Graph::open_read_only(data_dir)?);
    let source = Graph::open(data_dir).context("stop the server first; its agents will spool")?;
    if has_catalog {
        source.lend_reserve(Catalog::BYTES_TO_OPEN);
        // An unreachable database is reported now, and not after the graph has been copied.
        options.with_catalog(async |_| Ok(()))?;
    }

    let report = progress::with_spinner("copying", || {
        let target = Graph::connect(&cluster, true)?;
        let graph = maintenance::migrate(&source, &target, checkpoint_offset, host_of_label)?;
        // The catalog comes last, because a server that knows of an agent adopts its host.
        let copy_catalog = async |postgres| {
            let sqlite = Catalog::open(data_dir, None).await?;
            Ok(sqlite.copy_to_postgres(&postgres).await?)
        };
        let catalog_rows = if has_catalog { options.with_catalog(copy_catalog)? } else { 0 };
        anyhow::Ok(Report { graph, catalog_rows })
    })?;
    Ok(output::print(format, &report, summary)?)
}

fn summary(report: &Report) -> Vec<String> {
    let Report { graph: MigrationReport { copied, verified }, catalog_rows } = report;
    vec![
        format!("copied {} slice(s) and {catalog_rows} row(s) of the catalog", copied.slices),
        format!(
            "read back {} slice(s) with {} edges, which are all whole",
            verified.slices, verified.edges
        ),
    ]
}
