use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use backtrail_graph::Graph;
use backtrail_ingest::{Error, Import, Imported};
use serde::Serialize;

use super::inspect::warn_of_faults;
use crate::args::Format;
use crate::{output, progress};

#[derive(Serialize)]
struct Report {
    file: String,
    host: String,
    records: u64,
    edges: u64,
    lost: u64,
    already_imported: bool,
    /// The byte offsets of what could not be read.
    damage: Vec<u64>,
}

/// Only a failure of the store is an error. The inner one is about the file.
pub fn one(graph: &Graph, file: &Path, how: &Import<'_>) -> Result<Result<Imported>> {
    match progress::while_reading(file, |input| how.run(graph, input)) {
        Ok(Ok(imported)) => {
            warn_of_faults(file, &imported.summary);
            Ok(Ok(imported))
        }
        Ok(Err(Error::Store(error))) => Err(error.into()),
        Ok(Err(Error::Log(error))) => Ok(Err(error).with_context(|| format!("{file:?}"))),
        Err(unreadable) => Ok(Err(unreadable)),
    }
}

/// A file that cannot be imported does not keep the others out.
pub fn run(data: &Path, format: Format, how: &Import<'_>, files: &[PathBuf]) -> Result<ExitCode> {
    let graph = Graph::open(data)?;
    let mut reports = Vec::new();
    for file in files {
        match one(&graph, file, how)? {
            Ok(Imported { host, edges, was_known, summary }) => reports.push(Report {
                file: file.to_string_lossy().into_owned(),
                host,
                records: summary.records,
                edges,
                lost: summary.lost,
                already_imported: was_known,
                damage: summary.damage.iter().map(|damage| damage.offset).collect(),
            }),
            Err(error) => output::warn(format_args!("{error:#}")),
        }
    }
    let line = |Report { file, host, records, edges, already_imported, .. }: &Report| {
        match already_imported {
            true => format!("{file}: already imported"),
            false => format!("{file}: {records} records from {host}, {edges} edges"),
        }
    };
    let result = serde_json::json!({ "imports": reports });
    output::print(format, &result, |_| reports.iter().map(line).collect())?;
    Ok(if reports.len() == files.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
