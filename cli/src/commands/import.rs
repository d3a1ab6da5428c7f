use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use backtrail_api::Problem;
use backtrail_api::orders::{Import, Imported};
use backtrail_event::{Header, LogReader};
use serde::Serialize;

use super::inspect::warn_of_faults;
use crate::args::Format;
use crate::store::{Location, fail};
use crate::{output, progress};

const SERVER_ERROR: u16 = 500;

#[derive(Serialize)]
struct Report {
    file: String,
    #[serde(flatten)]
    imported: Imported,
}

/// Only a failure of the store is an error. The inner one is about the file.
pub fn one(
    file: &Path,
    import: impl FnOnce(progress::Input) -> Result<Result<Imported, Problem>>,
) -> Result<Result<Imported>> {
    let input = match progress::reading(file) {
        Ok(input) => input,
        Err(unreadable) => return Ok(Err(unreadable)),
    };
    match import(input)? {
        Ok(imported) => {
            warn_of_faults(file, &imported.faults, imported.lost);
            Ok(Ok(imported))
        }
        Err(problem) if problem.status >= SERVER_ERROR => Err(fail(problem)),
        Err(problem) => Ok(Err(anyhow!("{file:?}: {}", problem.detail))),
    }
}

/// `None` for what is no log, or cannot be read twice.
pub fn header(file: &Path) -> Option<Header> {
    let file = File::open(Some(file).filter(|file| file.is_file())?).ok()?;
    Some(LogReader::new(file).ok()?.header().clone())
}

/// A file that cannot be imported does not keep the others out.
pub fn run(
    at: &Location,
    format: Format,
    how: &Import,
    mut files: Vec<PathBuf>,
) -> Result<ExitCode> {
    let (store, mut reports) = (at.write()?, Vec::new());
    // A renamed folder takes along only the names that the store has by then.
    files.sort_by_cached_key(|file| header(file).map(|header| header.wall_ns));
    for file in &files {
        match one(file, |log| store.import(how, log))? {
            Ok(imported) => {
                reports.push(Report { file: file.to_string_lossy().into_owned(), imported })
            }
            Err(error) => output::warn(format_args!("{error:#}")),
        }
    }
    let line = |Report { file, imported }: &Report| match imported {
        Imported { already_imported: true, .. } => format!("{file}: already imported"),
        Imported { records, host, edges, .. } => {
            format!("{file}: {records} records from {host}, {edges} edges")
        }
    };
    let result = serde_json::json!({ "imports": reports });
    output::print(format, &result, |_| reports.iter().map(line).collect())?;
    Ok(if reports.len() == files.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
