//! The commands that only read the store.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, fs};

use anyhow::Result;
use backtrail_api::questions::{self, Question};
use backtrail_graph::query::{Answer, Status, Target, View};
use backtrail_graph::text::unescape;
use backtrail_graph::{Time, export};

use crate::args::{self, Common, Format};
use crate::store::{Location, fail};
use crate::{output, progress, show};

const NOT_FOUND: u16 = 404;

/// As a parameter, with any relative path made whole. Only what is not UTF-8 is escaped.
fn spell(target: Target) -> String {
    let folder = env::current_dir().unwrap_or_default().into_os_string().into_vec();
    let escaped = match target {
        Target::Text(_) => target.to_string(),
        _ => target.relative_to(&folder).to_string(),
    };
    unescape(escaped.as_bytes()).and_then(|raw| String::from_utf8(raw).ok()).unwrap_or(escaped)
}

/// Text with no form is a path here.
fn subject(text: &OsStr) -> Result<String> {
    Ok(spell(match Target::parse(text.as_bytes())? {
        Target::Text(path) => Target::File(path),
        target => target,
    }))
}

fn patterns(texts: &[OsString]) -> Result<Vec<String>> {
    let mut all = Vec::new();
    for text in texts {
        all.extend(Target::parse_search(text.as_bytes())?.into_iter().map(spell));
    }
    Ok(all)
}

/// The kernel's paths have no symlinks in them, and the user's may.
fn without_symlinks(target: &str) -> Option<String> {
    let real = |path: &[u8]| {
        let path = Path::new(OsStr::from_bytes(path));
        let in_real_folder =
            || Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
        Some(fs::canonicalize(path).ok().or_else(in_real_folder)?.into_os_string().into_vec())
    };
    let real = spell(match Target::parse(target.as_bytes()).ok()? {
        Target::File(path) => Target::File(real(&path)?),
        Target::Exe(path) if path.starts_with(b"/") => Target::Exe(real(&path)?),
        _ => return None,
    });
    (real != target).then_some(real)
}

fn text(time: Option<Time>) -> Option<String> {
    time.map(|time| time.to_string())
}

/// Asks about `targets`, and if one is not found, about where they lead on this machine now. Also
/// returns the notes that say so.
fn ask<Q: Question, const N: usize>(
    at: &Location,
    common: &Common,
    targets: [&OsString; N],
    question: impl Fn([String; N]) -> Q,
) -> Result<(Q::Reply, Vec<String>)> {
    let mut given = targets.map(|_| String::new());
    for (spelt, target) in given.iter_mut().zip(targets) {
        *spelt = subject(target)?;
    }
    let store = at.read(common.timeout.is_some() || common.max_memory.is_some())?;
    let ask = |targets| progress::while_waiting("asking", || store.ask(&question(targets)));
    let problem = match ask(given.clone())? {
        Ok(reply) => return Ok((reply, Vec::new())),
        Err(problem) => problem,
    };
    let (mut real, mut notes) = (given.clone(), Vec::new());
    for target in real.iter_mut().filter(|_| problem.status == NOT_FOUND && at.server.is_none()) {
        if let Some(other) = without_symlinks(target) {
            notes.push(format!("{target} leads to {other} on this machine now"));
            *target = other;
        }
    }
    let second = if notes.is_empty() { None } else { ask(real)?.ok() };
    second.map(|reply| (reply, notes)).ok_or_else(|| fail(problem))
}

fn print_answer(format: Format, (mut answer, notes): (Answer, Vec<String>)) -> Result<()> {
    answer.notes.extend(notes);
    let words = (answer.both_ways && format == Format::Text).then_some(export::Format::Text);
    Ok(match format.export().or(words) {
        Some(format) => export::write(format, &answer, &mut std::io::stdout().lock()),
        None => output::print(format, &answer, show::answer),
    }?)
}

macro_rules! question {
    ($name:ident, $common:expr, { $($fields:tt)* }) => {
        questions::$name {
            $($fields)*,
            host: $common.host.clone(),
            container: $common.container.clone(),
            timeout: $common.timeout.clone(),
            max_memory: $common.max_memory.clone(),
        }
    };
}

macro_rules! trace {
    ($name:ident, $at:expr, $format:expr, $trace:expr, $targets:expr, |$spelt:pat_param| { $($fields:tt)* }) => {{
        let (trace, exclude) = (&$trace, patterns(&$trace.exclude)?);
        let view = trace.view.or(matches!($format, Format::Text | Format::Markdown).then_some(View::Story));
        let answer = ask($at, &trace.common, $targets, |$spelt| question!($name, trace.common, {
            $($fields)*,
            view,
            granularity: Some(trace.granularity),
            depth: trace.depth,
            max_nodes: trace.max_nodes,
            open: trace.open.clone(),
            exclude: exclude.clone(),
            format: None
        }))?;
        print_answer($format, answer)
    }};
}

pub fn back(at: &Location, format: Format, args: args::Back) -> Result<()> {
    trace!(Back, at, format, args.trace, [&args.target], |[target]| { target, at: text(args.at) })
}

pub fn forward(at: &Location, format: Format, args: args::Forward) -> Result<()> {
    trace!(Forward, at, format, args.trace, [&args.target], |[target]| { target, since: text(args.since), exact: Some(args.exact) })
}

pub fn path(at: &Location, format: Format, args: args::Path) -> Result<()> {
    trace!(Path, at, format, args.trace, [&args.from, &args.to], |[from, to]| {
        from, to, since: text(args.since), at: text(args.at)
    })
}

pub fn story(at: &Location, format: Format, args: args::Story) -> Result<()> {
    trace!(Story, at, format, args.trace, [&args.target], |[target]| { target, at: text(args.at) })
}

pub fn search(at: &Location, format: Format, args: args::Search) -> Result<()> {
    let (query, page) = (patterns(&args.query)?, args.page);
    let (found, _) = ask(at, &page.common, [], |[]| {
        question!(Search, page.common, {
            query: query.clone(),
            since: text(page.since),
            until: text(page.until),
            limit: Some(page.limit),
            cursor: page.cursor.clone(),
            format: None
        })
    })?;
    let is_all = page.cursor.is_none() && found.cursor.is_none();
    if format == Format::Text && found.nodes.is_empty() && is_all {
        output::warn("nothing matches");
    }
    let Some(export) = format.export() else {
        return Ok(output::print(format, &found, show::found)?);
    };
    show::after_found(&found).iter().for_each(output::warn);
    Ok(export::write_nodes(export, &found.nodes, &mut std::io::stdout().lock())?)
}

pub fn show(at: &Location, format: Format, args: args::Show) -> Result<()> {
    let page = &args.page;
    let (mut shown, notes) = ask(at, &page.common, [&args.target], |[target]| {
        question!(Show, page.common, {
            target,
            at: text(args.at),
            since: text(page.since),
            until: text(page.until),
            granularity: Some(args.granularity),
            limit: Some(page.limit),
            cursor: page.cursor.clone()
        })
    })?;
    shown.notes.extend(notes);
    Ok(output::print(format, &shown, show::shown)?)
}

/// A store that has not been made is an empty one.
pub fn read_status(at: &Location) -> Result<Status> {
    match at.read(false) {
        Err(error) if crate::store::is_missing(&error) => Ok(Status::default()),
        store => store?.ask(&questions::Status {})?.map_err(fail),
    }
}

pub fn status(at: &Location, format: Format) -> Result<()> {
    let status = progress::while_waiting("counting", || read_status(at))?;
    let name = at.server.clone().or(at.store_url.as_ref().map(|_| "the cluster".to_owned()));
    let name = name.unwrap_or_else(|| at.data.display().to_string());
    Ok(output::print(format, &status, |status| show::status(&name, status))?)
}
