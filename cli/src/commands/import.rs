use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use backtrail_api::Problem;
use backtrail_api::imports::{Finish, Import, Imported};
use backtrail_catalog::{self as catalog, Catalog};
use backtrail_event::{Header, LogReader};
use backtrail_graph::text::escape;
use serde::Serialize;

use super::inspect::warn_of_faults;
use crate::args::Format;
use crate::store::{Location, Store, fail};
use crate::{logs, output, progress, show};

const UNKNOWN_FORMAT: u16 = 415;
const SERVER_ERROR: u16 = 500;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NoLog(String);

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
            imported.warnings.iter().for_each(|it| output::warn(format_args!("{file:?}: {it}")));
            Ok(Ok(imported))
        }
        Err(problem) if problem.status >= SERVER_ERROR => Err(fail(problem)),
        Err(problem) if problem.status == UNKNOWN_FORMAT => {
            Ok(Err(NoLog(format!("{file:?}: {}", problem.detail)).into()))
        }
        Err(problem) => Ok(Err(anyhow!("{file:?}: {}", problem.detail))),
    }
}

/// `None` for what is no log, or cannot be read twice.
fn header(file: &Path) -> Option<Header> {
    let file = File::open(Some(file).filter(|file| file.is_file())?).ok()?;
    Some(LogReader::new(file).ok()?.header().clone())
}

/// The files in a folder and below it. Links to folders are not followed.
fn list(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    let unreadable = || format!("cannot list {folder:?}; run with sudo, or import a copy");
    for entry in fs::read_dir(folder).with_context(unreadable)? {
        let entry = entry.with_context(unreadable)?;
        match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            true => list(&entry.path(), found)?,
            false => found.extend(Some(entry.path()).filter(|path| path.is_file())),
        }
    }
    Ok(())
}

/// Each with whether it may turn out to be no log: it is empty, or was not itself named.
fn files_of(paths: Vec<PathBuf>) -> Result<Vec<(PathBuf, bool)>> {
    let mut files = Vec::new();
    for path in paths {
        let mut found = Vec::new();
        if path.is_dir() {
            list(&path, &mut found)?;
            ensure!(!found.is_empty(), "{path:?} has no files; name a log, or a folder of logs");
            found.sort();
        } else {
            let is_empty = path.metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
            files.push((path, is_empty));
        }
        files.extend(found.into_iter().map(|file| (file, true)));
    }
    // A renamed folder takes along only the names that the store has by then.
    files.sort_by_cached_key(|(file, _)| header(file).map(|header| header.wall_ns));
    Ok(files)
}

/// A server logs the imports that go through it. Without one they are logged here, if the store has a catalog.
fn log_requests<'a>(at: &Location, files: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    if at.database_url.is_none() && !Catalog::exists_in(&at.data) {
        return Ok(());
    }
    let requests = files.map(|file| catalog::LoggedRequest {
        time: catalog::unique_now(),
        name: "(owner)".to_owned(),
        token: String::new(),
        address: None,
        method: "POST".to_owned(),
        path: format!("{}?file={}", Import::ROUTE, escape(file.as_os_str().as_encoded_bytes())),
        allowed: true,
    });
    let requests = Vec::from_iter(requests);
    at.with_catalog(async |catalog| Ok(catalog.log_requests(&requests).await?))
}

/// A file that cannot be imported does not keep the others out.
pub fn run(at: &Location, format: Format, how: &Import, paths: Vec<PathBuf>) -> Result<ExitCode> {
    how.options().map_err(fail)?;
    let (files, store) = (files_of(paths)?, at.fill()?);
    if matches!(store, Store::Own(_)) {
        log_requests(at, files.iter().map(|(file, _)| file))?;
    }
    let (mut reports, mut has_failed) = (Vec::new(), false);
    for (file, is_optional) in &files {
        // A log that the store has recorded itself stays the same source.
        let is_collected =
            at.server.is_none() && how.host.is_none() && logs::is_own(&at.data, file);
        match one(file, |log| store.import(&Import { is_collected, ..how.clone() }, log))? {
            Ok(imported) => {
                reports.push(Report { file: file.to_string_lossy().into_owned(), imported })
            }
            Err(error) => {
                has_failed |= !(*is_optional && error.is::<NoLog>());
                output::warn(format_args!("{error:#}"));
            }
        }
    }
    let rebuilt = progress::while_waiting("building the graph", || store.order(Finish))?;
    reports.iter_mut().for_each(|report| report.imported.count_edges(&rebuilt));
    let result = serde_json::json!({ "imports": reports, "rebuilt": rebuilt });
    let lines = reports.iter().flat_map(|report| show::imported(&report.file, &report.imported));
    output::print(format, &result, |_| lines.chain(rebuilt.iter().map(show::rebuilt)).collect())?;
    Ok(if has_failed || reports.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
