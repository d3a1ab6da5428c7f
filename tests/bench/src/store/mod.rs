//! Measures the store on generated logs of several sizes, beside PostgreSQL with the same edges.

mod alerts;
mod answer;
mod baseline;
pub mod cluster;
pub mod import;
mod probes;
mod race;
pub mod report;
mod server;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use self::baseline::{Baseline, Cluster, Tables};
use self::report::{Report, Size};
use self::server::Server;
use crate::generate::graph::Discard;
use crate::generate::{self, Contents, Recipe};
use crate::host::Host;

/// A smaller log has too few jobs.
const MIN_EDGES: u64 = 100_000;

#[derive(clap::Args)]
pub struct Options {
    /// The edges in each store; PostgreSQL gets the smallest
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "10000000,100000000")]
    #[arg(value_parser = clap::value_parser!(u64).range(MIN_EDGES..))]
    sizes: Vec<u64>,

    /// The binary to measure
    #[arg(long, value_name = "PATH", default_value = "backtrail")]
    backtrail: PathBuf,

    /// Work in this new or empty folder, and leave the logs and stores there
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

/// One size's log, once it is in a store.
struct Prepared {
    contents: Contents,
    generate_seconds: f64,
    import: import::Import,
    data: PathBuf,
}

pub fn run(options: &Options) -> Result<Report> {
    let mut sizes = options.sizes.clone();
    sizes.sort_unstable();
    sizes.dedup();
    let scratch = tempfile::Builder::new().prefix("backtrail-bench-").tempdir()?;
    let folder = options.keep.as_deref().map_or(Ok(scratch.path()), empty_folder)?;
    // First, so that a missing PostgreSQL shows at once.
    let cluster = Cluster::start(sizes[0])?;

    let mut tables = Tables::create(scratch.path())?;
    let mut stores = Vec::new();
    for (index, &edges) in sizes.iter().enumerate() {
        stores.push(prepare(options, folder, edges, (index == 0).then_some(&mut tables))?);
    }
    eprintln!("loading {} edges into PostgreSQL", sizes[0]);
    let (mut baseline, load) = Baseline::load(&cluster, tables, &stores[0].contents)?;
    settle(folder)?;

    stores.iter().try_for_each(|store| warm(&store.data.join("graph")))?;
    eprintln!("tracing");
    let start = |store: &Prepared| Server::start(&options.backtrail, &store.data);
    let servers = stores.iter().map(start).collect::<Result<Vec<_>>>()?;
    let jobs = Vec::from_iter(stores.iter().map(|store| &store.contents.jobs[..]));
    let (traces, baseline_traces) = race::run(&servers, &jobs, &mut baseline)?;
    let mut sizes = Vec::new();
    for ((store, server), traces) in stores.into_iter().zip(servers).zip(traces) {
        let Prepared { contents, generate_seconds, import, data } = store;
        let rss_after_traces = server.peak_rss();
        sizes.push(Size {
            forward: probes::forward(&server, &contents)?,
            searches: probes::searches(&server, &contents)?,
            rss_after_traces,
            rss_at_end: server.peak_rss(),
            alerts: alerts::run(server, &options.backtrail, &data, &contents.jobs)?,
            contents: Contents { jobs: Vec::new(), ..contents },
            generate_seconds,
            import,
            traces,
        });
    }
    Ok(Report::new(Host::detect()?, sizes, load, baseline_traces))
}

fn prepare(
    options: &Options,
    folder: &Path,
    edges: u64,
    tables: Option<&mut Tables>,
) -> Result<Prepared> {
    eprintln!("generating {edges} edges");
    let (log, data) = (folder.join(format!("{edges}.btl")), folder.join(edges.to_string()));
    let (recipe, start) = (Recipe::new(edges), Instant::now());
    let contents = match tables {
        Some(tables) => generate::to_file(&recipe, &log, tables)?,
        None => generate::to_file(&recipe, &log, &mut Discard)?,
    };
    let generate_seconds = start.elapsed().as_secs_f64();
    settle(folder)?;

    eprintln!("importing {} records", contents.records);
    let import = import::measure(&options.backtrail, &data, &log, &contents)?;
    if options.keep.is_none() {
        fs::remove_file(&log)?;
    }
    Ok(Prepared { contents, generate_seconds, import, data })
}

/// A store that was there already would make its import a no-op.
fn empty_folder(path: &Path) -> Result<&Path> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {path:?}"))?;
    ensure!(fs::read_dir(path)?.next().is_none(), "{path:?} is not empty; keep in another folder");
    Ok(path)
}

/// Keeps one stage's writes from slowing the next.
fn settle(folder: &Path) -> Result<()> {
    Ok(nix::unistd::syncfs(File::open(folder)?)?)
}

/// Reads a store into the page cache, as the baseline's tables are in its buffers.
fn warm(folder: &Path) -> Result<()> {
    for entry in std::fs::read_dir(folder)? {
        std::io::copy(&mut File::open(entry?.path())?, &mut std::io::sink())?;
    }
    Ok(())
}
