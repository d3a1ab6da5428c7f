//! `backtrail sessions`, which lists the recordings in the store, and `backtrail original`, which
//! downloads the sealed log of one.

use std::io;

use anyhow::{Context, Result};
use backtrail_api::paths;
use backtrail_api::query::SessionsParams;
use backtrail_graph::query::{Session, Sessions};
use serde_json::json;

use crate::args::{Format, OriginalArgs};
use crate::output;
use crate::output_file::OutputFile;
use crate::store::StoreOptions;

pub fn list(options: &StoreOptions, format: Format, host: Option<String>) -> Result<()> {
    let sessions = options.open_for_queries()?.query(&SessionsParams { host })?;
    Ok(output::print(format, &sessions, |Sessions { sessions, omitted }| {
        let mut lines: Vec<_> = sessions.iter().map(session_line).collect();
        if *omitted > 0 {
            lines.push(format!("{omitted} earlier ones are left out; narrow it with --host"));
        }
        lines
    })?)
}

fn session_line(session: &Session) -> String {
    let Session { host, start, end, state, source, fingerprint, .. } = session;
    let fingerprint = fingerprint.as_deref().unwrap_or("-");
    format!("{start} to {end}  {:9}  {fingerprint:32}  {source:18}  {host}", state.name())
}

pub fn download_original(
    options: &StoreOptions,
    format: Format,
    args: &OriginalArgs,
) -> Result<()> {
    let OriginalArgs { fingerprint, output: path, force } = args;
    let file = OutputFile::open(path, *force)?;
    let client = options.require_server()?;
    let mut log = client.download(&format!("{}/{fingerprint}", paths::ORIGINALS))?;
    let bytes = io::copy(&mut log, &mut &file)
        .with_context(|| format!("cannot fetch the log into {path:?}; try again"))?;
    file.commit().and_then(|()| file.sync()).with_context(|| format!("cannot write {path:?}"))?;
    Ok(output::print(format, &json!({"bytes": bytes}), |_| vec![format!("wrote {bytes} bytes")])?)
}
