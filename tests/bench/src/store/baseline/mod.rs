//! The baseline of the `store` benchmark: the same graph in PostgreSQL, traced with one recursive
//! query.

mod server;
mod tables;

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use postgres::{Client, NoTls, Row, Statement};
use serde::Serialize;

pub use self::server::PostgresServer;
pub use self::tables::Tables;
use super::answer::{Answer, Description};
use crate::generate::Contents;
use crate::interrupt::{self, POLL_INTERVAL};

const SIZES_QUERY: &str = "SELECT (SELECT count(*) FROM edges), \
    split_part(current_setting('server_version'), ' ', 1), \
    pg_total_relation_size('nodes') + pg_total_relation_size('edges')";

/// What loading the graph into PostgreSQL took.
#[derive(Serialize)]
pub struct Load {
    pub version: String,
    /// The time from when the rows are ready until the tables are indexed and analyzed.
    pub seconds: f64,
    pub bytes: u64,
    pub bytes_per_edge: f64,
}

/// A connection to the loaded database, with the trace query prepared.
pub struct Baseline {
    client: Client,
    back: Statement,
}

impl Baseline {
    pub fn load(
        server: &PostgresServer,
        tables: Tables,
        contents: &Contents,
    ) -> Result<(Self, Load)> {
        let mut client = server.connect()?;
        let start = Instant::now();
        until_interrupted(&mut client, |client| fill(client, tables))
            .context("cannot load the graph into PostgreSQL")?;
        let seconds = start.elapsed().as_secs_f64();

        let sizes = client.query_one(SIZES_QUERY, &[])?;
        let [edges, bytes] = [0, 2].map(|column| sizes.get::<_, i64>(column).cast_unsigned());
        ensure!(edges == contents.edges, "PostgreSQL has {edges} of {} edges", contents.edges);
        client.batch_execute(include_str!("session.sql"))?;
        let back = client.prepare(include_str!("back.sql"))?;
        let bytes_per_edge = bytes as f64 / edges as f64;
        Ok((Self { client, back }, Load { version: sizes.get(1), seconds, bytes, bytes_per_edge }))
    }

    /// Traces a file backwards. The time runs until the last row has come, and leaves out decoding,
    /// as Backtrail's time does.
    pub fn back(&mut self, path: &str) -> Result<(Answer, Duration)> {
        let start = Instant::now();
        let rows = self.client.query(&self.back, &[&path])?;
        let time = start.elapsed();
        let nodes = rows.iter().map(|row| (row.get("id"), description(row))).collect();
        Ok((Answer::new(nodes, rows.iter().flat_map(incoming_edges).collect())?, time))
    }
}

fn fill(client: &mut Client, tables: Tables) -> Result<()> {
    let mut transaction = client.transaction()?;
    transaction.batch_execute(include_str!("schema.sql"))?;
    for (table, mut rows) in tables.into_files()? {
        let mut copy = transaction.copy_in(&format!("COPY {table} FROM STDIN (FREEZE)"))?;
        io::copy(&mut rows, &mut copy)?;
        copy.finish()?;
    }
    transaction.batch_execute(include_str!("indexes.sql"))?;
    transaction.commit()?;
    client.batch_execute("VACUUM (FREEZE, ANALYZE) nodes, edges")?;
    Ok(client.batch_execute("CHECKPOINT")?)
}

/// Runs `work`, and cancels its queries if the benchmark is interrupted. Ctrl-C does not reach the
/// server, and building an index takes long.
fn until_interrupted(
    client: &mut Client,
    work: impl FnOnce(&mut Client) -> Result<()>,
) -> Result<()> {
    let token = client.cancel_token();
    // Dropping `working` tells the watcher that the work has ended.
    let (working, done) = mpsc::channel::<()>();
    let watcher = thread::spawn(move || {
        while done.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if interrupt::check().is_err() {
                let _ = token.cancel_query(NoTls);
            }
        }
    });
    let result = work(client);
    drop(working);
    let _ = watcher.join();
    interrupt::check().and(result)
}

fn description(row: &Row) -> Description {
    Description {
        kind: row.get("kind"),
        label: row.get("label"),
        path: row.get("path"),
        pid: row.get("pid"),
        exe: row.get("exe"),
        argv: row.get("argv"),
        start: row.get("start_ns"),
        end: row.get("end_ns"),
    }
}

/// Returns the cause, effect and op of each edge into the row's node.
fn incoming_edges(row: &Row) -> impl Iterator<Item = (i32, i32, String)> {
    let effect = row.get("id");
    let causes = row.get::<_, Option<Vec<i32>>>("causes").unwrap_or_default();
    let ops = row.get::<_, Option<Vec<String>>>("ops").unwrap_or_default();
    causes.into_iter().zip(ops).map(move |(cause, op)| (cause, effect, op))
}
