//! The commands that only read the store.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, fs};

use anyhow::Result;
use backtrail_graph::query::{self, Search, Status, Target, Trace, View};
use backtrail_graph::{Direction, Error, Graph, Time};

use crate::args::{self, Format};
use crate::{output, progress, show};

fn working_folder() -> Vec<u8> {
    env::current_dir().unwrap_or_default().into_os_string().into_vec()
}

/// The kernel's paths have no symlinks in them, and the user's may.
fn without_symlinks(target: &Target) -> Option<Target> {
    let real = |path: &[u8]| {
        let path = Path::new(OsStr::from_bytes(path));
        let in_real_folder =
            || Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
        Some(fs::canonicalize(path).ok().or_else(in_real_folder)?.into_os_string().into_vec())
    };
    let real = match target {
        Target::File(path) => Target::File(real(path)?),
        Target::Exe(path) if path.starts_with(b"/") => Target::Exe(real(path)?),
        _ => return None,
    };
    (real != *target).then_some(real)
}

pub fn trace(
    data: &Path,
    format: Format,
    direction: Direction,
    args: args::Trace,
    time: Option<Time>,
) -> Result<()> {
    let question = Trace {
        direction,
        target: Target::parse(args.target.as_bytes())?.under(&working_folder()),
        host: args.host,
        container: args.container,
        time,
        view: args.view.unwrap_or(if format == Format::Text { View::Story } else { View::Full }),
        granularity: args.granularity,
        depth: args.depth,
        max_nodes: args.max_nodes,
    };
    let graph = Graph::open_read_only(data)?;
    let answer = progress::while_waiting("tracing", || match query::trace(&graph, &question) {
        Err(error @ Error::NoMatch(_)) => {
            let Some(target) = without_symlinks(&question.target) else { return Err(error) };
            let note = format!("{} leads to {target} on this machine now", question.target);
            let mut answer = query::trace(&graph, &Trace { target, ..question }).or(Err(error))?;
            answer.notes.push(note);
            Ok(answer)
        }
        answer => answer,
    })?;
    Ok(output::print(format, &answer, show::answer)?)
}

pub fn search(data: &Path, format: Format, args: args::Search) -> Result<()> {
    let target = match Target::parse(args.query.as_bytes())? {
        text @ Target::Text(_) => text,
        target => target.under(&working_folder()),
    };
    let question = Search {
        target,
        host: args.host,
        container: args.container,
        limit: args.limit as usize,
        cursor: args.cursor,
    };
    let graph = Graph::open_read_only(data)?;
    let found = progress::while_waiting("searching", || query::search(&graph, &question))?;
    Ok(output::print(format, &found, show::found)?)
}

pub fn status(data: &Path, format: Format) -> Result<()> {
    let status = match Graph::open_read_only(data) {
        Err(Error::NoStore(_)) => Status::default(),
        graph => progress::while_waiting("counting", || query::status(&graph?))?,
    };
    Ok(output::print(format, &status, |status| show::status(data, status))?)
}
