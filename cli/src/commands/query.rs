//! The commands that query the graph: `back`, `forward`, `path`, `story`, `search` and `show`. Each
//! builds the parameters that its REST route takes, and prints the reply.

use std::ffi::OsString;
use std::io;

use anyhow::Result;
use backtrail_api::Problem;
use backtrail_api::query::{
    BackParams, ForwardParams, PathParams, Query, SearchParams, ShowParams, StoryParams,
};
use backtrail_graph::query::{Answer, View};
use backtrail_graph::{Time, export};
use reqwest::StatusCode;

use super::targets::{pattern_parameters, resolve_symlinks, target_parameter};
use crate::args::{
    BackArgs, Format, ForwardArgs, PathArgs, ScopeArgs, SearchArgs, ShowArgs, StoryArgs, TraceArgs,
};
use crate::store::StoreOptions;
use crate::{output, progress, render};

/// A reply, with a note for each target that was found only by following symlinks.
struct NotedReply<R> {
    reply: R,
    notes: Vec<String>,
}

/// Runs the query that `with_targets` makes of the given targets.
///
/// If a target matches nothing in this machine's store, the query is tried once more with the
/// symlinks in the targets' paths resolved.
fn run_query<Q: Query, const N: usize>(
    options: &StoreOptions,
    scope: &ScopeArgs,
    arguments: [&OsString; N],
    with_targets: impl Fn([String; N]) -> Q,
) -> Result<NotedReply<Q::Reply>> {
    let mut targets = arguments.map(|_| String::new());
    for (target, argument) in targets.iter_mut().zip(arguments) {
        *target = target_parameter(argument)?;
    }
    let store = if scope.has_budget() {
        options.open_for_budgeted_query()?
    } else {
        options.open_for_queries()?
    };
    let query =
        |targets| progress::with_spinner("querying", || store.query(&with_targets(targets)));
    let first_error = match query(targets.clone()) {
        Ok(reply) => return Ok(NotedReply { reply, notes: Vec::new() }),
        Err(error) => error,
    };
    let status = first_error.downcast_ref().map(Problem::status_code);
    if status != Some(StatusCode::NOT_FOUND) || options.server_url.is_some() {
        return Err(first_error);
    }

    let mut notes = Vec::new();
    for target in &mut targets {
        if let Some(resolved) = resolve_symlinks(target) {
            notes.push(format!("{target} leads to {resolved} on this machine now"));
            *target = resolved;
        }
    }
    if notes.is_empty() {
        return Err(first_error);
    }
    match query(targets) {
        Ok(reply) => Ok(NotedReply { reply, notes }),
        // The first refusal is the one that names the target as the user has written it.
        Err(error) if error.is::<Problem>() => Err(first_error),
        Err(error) => Err(error),
    }
}

fn time_parameter(time: Option<Time>) -> Option<String> {
    time.map(|time| time.to_string())
}

/// Builds a query's parameters from the given fields and those of a [`ScopeArgs`]. This is a macro
/// because each query has a struct of its own, and they share only the fields' names.
macro_rules! scoped_params {
    ($params:ident { $($fields:tt)* }, $scope:expr) => {
        $params {
            $($fields)*,
            host: $scope.host.clone(),
            container: $scope.container.clone(),
            timeout: $scope.timeout.clone(),
            max_memory: $scope.max_memory.clone(),
        }
    };
}

/// Builds a trace's parameters from the given fields and those of a [`TraceArgs`]. The reply is
/// always asked for as JSON, and is exported by this process. The targets are left empty.
macro_rules! trace_params {
    ($params:ident { $($fields:tt)* }, $trace:expr, $format:expr) => {
        scoped_params!($params {
            $($fields)*,
            view: view(&$trace, $format),
            granularity: Some($trace.granularity),
            depth: $trace.depth,
            max_nodes: $trace.max_nodes,
            open: $trace.open.clone(),
            exclude: pattern_parameters(&$trace.exclude)?,
            format: None
        }, $trace.scope)
    };
}

/// Returns the view to ask for. The formats that people read default to the story.
fn view(trace: &TraceArgs, format: Format) -> Option<View> {
    let is_for_people = matches!(format, Format::Text | Format::Markdown);
    trace.view.or(is_for_people.then_some(View::Story))
}

fn print_answer(format: Format, noted: NotedReply<Answer>) -> Result<()> {
    let NotedReply { reply: mut answer, notes } = noted;
    answer.notes.extend(notes);
    // An answer in both directions is no tree, so its text is the narrative.
    let is_narrative = answer.both_ways && format == Format::Text;
    let export_format = if is_narrative { Some(export::Format::Text) } else { format.export() };
    match export_format {
        Some(format) => export::write(format, &answer, &mut io::stdout().lock())?,
        None => output::print(format, &answer, render::answer::lines)?,
    }
    Ok(())
}

pub fn back(options: &StoreOptions, format: Format, args: &BackArgs) -> Result<()> {
    let at = time_parameter(args.at);
    let params = trace_params!(BackParams { target: String::new(), at }, args.trace, format);
    let with_target = |[target]: [String; 1]| BackParams { target, ..params.clone() };
    print_answer(format, run_query(options, &args.trace.scope, [&args.target], with_target)?)
}

pub fn forward(options: &StoreOptions, format: Format, args: &ForwardArgs) -> Result<()> {
    let since = time_parameter(args.since);
    let exact = Some(args.exact);
    let params =
        trace_params!(ForwardParams { target: String::new(), since, exact }, args.trace, format);
    let with_target = |[target]: [String; 1]| ForwardParams { target, ..params.clone() };
    print_answer(format, run_query(options, &args.trace.scope, [&args.target], with_target)?)
}

pub fn path(options: &StoreOptions, format: Format, args: &PathArgs) -> Result<()> {
    let since = time_parameter(args.since);
    let at = time_parameter(args.at);
    let params = trace_params!(
        PathParams { from: String::new(), to: String::new(), since, at },
        args.trace,
        format
    );
    let with_ends = |[from, to]: [String; 2]| PathParams { from, to, ..params.clone() };
    print_answer(format, run_query(options, &args.trace.scope, [&args.from, &args.to], with_ends)?)
}

pub fn story(options: &StoreOptions, format: Format, args: &StoryArgs) -> Result<()> {
    let at = time_parameter(args.at);
    let params = trace_params!(StoryParams { target: String::new(), at }, args.trace, format);
    let with_target = |[target]: [String; 1]| StoryParams { target, ..params.clone() };
    print_answer(format, run_query(options, &args.trace.scope, [&args.target], with_target)?)
}

pub fn search(options: &StoreOptions, format: Format, args: &SearchArgs) -> Result<()> {
    let page = &args.page;
    let params = scoped_params!(
        SearchParams {
            query: pattern_parameters(&args.query)?,
            since: time_parameter(page.since),
            until: time_parameter(page.until),
            limit: Some(page.limit),
            cursor: page.cursor.clone(),
            format: None
        },
        page.scope
    );
    let results = run_query(options, &page.scope, [], |[]| params.clone())?.reply;
    let is_only_page = page.cursor.is_none() && results.cursor.is_none();
    if format == Format::Text && results.nodes.is_empty() && is_only_page {
        output::warn("nothing matches");
    }
    let Some(export_format) = format.export() else {
        return Ok(output::print(format, &results, render::search::lines)?);
    };
    // An export has only nodes, so the cursor and the gaps go to standard error.
    render::search::footer(&results).iter().for_each(output::warn);
    Ok(export::write_nodes(export_format, &results.nodes, &mut io::stdout().lock())?)
}

pub fn show(options: &StoreOptions, format: Format, args: &ShowArgs) -> Result<()> {
    let page = &args.page;
    let with_target = |[target]: [String; 1]| {
        scoped_params!(
            ShowParams {
                target,
                at: time_parameter(args.at),
                since: time_parameter(page.since),
                until: time_parameter(page.until),
                granularity: Some(args.granularity),
                limit: Some(page.limit),
                cursor: page.cursor.clone()
            },
            page.scope
        )
    };
    let NotedReply { reply: mut details, notes } =
        run_query(options, &page.scope, [&args.target], with_target)?;
    details.notes.extend(notes);
    Ok(output::print(format, &details, render::node_details::lines)?)
}
