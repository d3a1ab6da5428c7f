//! Which nodes are routine, which only pass a flow on, and which are ways into the host or out of it.

use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::plot::{Actor, FlowRef, Plot, Role};
use crate::query::answer::EntryPoint;
use crate::query::condition::holds;
use crate::store::{EdgeIter, Reader};
use crate::text::{basename, join_path};
use crate::{Description, Direction, Kind, Op, Program, Result, Span};

/// Where programs, libraries and locales are installed.
const INSTALLED: [&str; 7] =
    ["/usr/", "/lib/", "/lib32/", "/lib64/", "/bin/", "/sbin/", "/nix/store/"];
const PACKAGE_FOLDERS: [&str; 3] = ["/site-packages/", "/dist-packages/", "/node_modules/"];
const SETTINGS: [&str; 3] = ["/etc/", "/proc/", "/sys/"];
/// A setting with one of these in its path is worth stealing.
const SECRETS: [&str; 9] =
    ["shadow", "key", "private", "secret", "credential", "password", "token", "sudoers", "environ"];
/// By their names without a version.
const INTERPRETERS: [&str; 13] = [
    "sh", "ash", "dash", "bash", "ksh", "zsh", "python", "perl", "php", "ruby", "node", "lua",
    "java",
];

pub(super) fn assign(plot: &mut Plot<'_>, reader: &Reader<'_>) -> Result<()> {
    mark_changed(plot, reader)?;
    for at in plot.graph.node_indices() {
        let is_routine = !plot[at].is_target && is_routine(plot, at);
        plot.graph[at].role = if is_routine { Role::Routine } else { Role::Plain };
    }
    for at in plot.graph.node_indices() {
        if plot[at].role == Role::Plain && !plot[at].is_target {
            plot.graph[at].role = passage(plot, at).unwrap_or(Role::Plain);
        }
        plot.graph[at].entry = entry(plot, at);
        plot.graph[at].is_exit = is_remote(plot, at) && plot.causes(at).any(|flow| !crosses(&flow));
    }
    Ok(())
}

fn op(flow: &FlowRef<'_>) -> Op {
    flow.weight().edge.op
}

fn crosses(flow: &FlowRef<'_>) -> bool {
    flow.weight().edge.crosses_hosts()
}

/// A file that is taken to be another has changed only if that one has.
fn mark_changed(plot: &mut Plot<'_>, reader: &Reader<'_>) -> Result<()> {
    let mut changed = Vec::new();
    for at in plot.graph.node_indices().filter(|&at| plot[at].kind() == Kind::File) {
        let (from, back) = ((plot[at].id.object, plot[at].places), Direction::Back);
        let is_change =
            |edge: &Result<crate::Edge>| !edge.as_ref().is_ok_and(|it| it.op == Op::Same);
        if plot.causes(at).any(|flow| op(&flow) != Op::Same)
            || EdgeIter::new(reader, from.0, from.1, back, back, Span::ALWAYS)
                .find(is_change)
                .transpose()?
                .is_some()
        {
            changed.push(at);
        }
    }
    while let Some(at) = changed.pop() {
        if !std::mem::replace(&mut plot.graph[at].is_changed, true) {
            let twins = plot.effects(at).filter(|flow| op(flow) == Op::Same);
            changed.extend(twins.map(|flow| flow.target()));
        }
    }
    Ok(())
}

/// The one node that all these are, if there is any.
fn only(mut nodes: impl Iterator<Item = NodeIndex>) -> Option<NodeIndex> {
    nodes.next().filter(|&first| nodes.all(|other| other == first))
}

fn is_routine(plot: &Plot<'_>, at: NodeIndex) -> bool {
    let actor = &plot[at];
    match actor.kind() {
        Kind::User => true,
        Kind::File | Kind::Directory => {
            let mut paths = actor.paths().peekable();
            let has_causes = plot.causes(at).any(|flow| op(&flow) != Op::Same);
            let is_of_system = |path| is_installed(path) || is_setting(plot, at, path);
            !actor.is_changed && !has_causes && paths.peek().is_some() && paths.all(is_of_system)
        }
        // With these, a process wakes itself.
        _ if is_nameless_channel(actor) => {
            let writer = only(plot.causes(at).map(|flow| flow.source()));
            let is_unused = plot.causes(at).all(|flow| op(&flow) == Op::Connect)
                && plot.effects(at).next().is_none();
            writer.is_some()
                && (is_unused || writer == only(plot.effects(at).map(|flow| flow.target())))
        }
        _ => false,
    }
}

fn is_nameless_channel(actor: &Actor<'_>) -> bool {
    match actor.description() {
        Some(Description::Unix { name }) => name.is_empty(),
        _ => matches!(actor.kind(), Kind::Pipe | Kind::Ipc) && actor.paths().next().is_none(),
    }
}

fn is_installed(path: &[u8]) -> bool {
    INSTALLED.iter().any(|start| path.starts_with(start.as_bytes()))
        || PACKAGE_FOLDERS.iter().any(|folder| holds(path, folder.as_bytes()))
        || (holds(path, b"/lib/") && holds(basename(path), b".so"))
}

/// Libraries look settings up for a program. One that it was told to read is its input.
fn is_setting(plot: &Plot<'_>, at: NodeIndex, path: &[u8]) -> bool {
    let mut readers = plot.effects(at).filter_map(|flow| plot[flow.target()].object.program());
    SETTINGS.iter().any(|start| path.starts_with(start.as_bytes()))
        && !SECRETS.iter().any(|word| holds(path, word.as_bytes()))
        && !readers.any(|program| is_named_by(program, path))
}

/// An argument, taken as a path.
fn meant(program: &Program, word: &[u8]) -> Vec<u8> {
    join_path(if word.starts_with(b"/") { b"" } else { &program.cwd }, word)
}

/// Whether an argument has the path in it, or is a folder above it.
pub(super) fn is_named_by(program: &Program, path: &[u8]) -> bool {
    program.argv.iter().skip(1).filter(|word| !word.is_empty()).any(|word| {
        let rest = path.strip_prefix(&meant(program, word)[..]);
        rest.is_some_and(|rest| rest.first().is_none_or(|&next| next == b'/')) || holds(word, path)
    })
}

fn passage(plot: &Plot<'_>, at: NodeIndex) -> Option<Role> {
    let causes = plot.causes(at).filter(|flow| plot[flow.source()].role != Role::Routine);
    let cause = only(causes.clone().map(|flow| flow.source()))?;
    let is_process = |other: NodeIndex| plot[other].kind() == Kind::Process;
    if plot[at].kind() == Kind::Pipe && is_nameless_channel(&plot[at]) {
        let reader = only(plot.effects(at).map(|flow| flow.target()))?;
        return (is_process(cause) && is_process(reader)).then_some(Role::Pipe);
    }
    // A shell's child makes the files of its redirections before it runs the command.
    let starts = |flow: FlowRef<'_>| matches!(op(&flow), Op::Fork | Op::Exec);
    let prepares =
        |flow: FlowRef<'_>| starts(flow) || matches!(op(&flow), Op::Create | Op::Truncate);
    // A thin log shows a new program as started by its parent, with no fork between.
    let command = |at: NodeIndex| plot[at].object.program().map(|it| (&it.exe, &it.argv));
    let is_fork = is_process(at)
        && !plot[at].object.is_anomalous()
        && command(at) == command(cause)
        && causes.clone().all(|flow| op(&flow) == Op::Fork)
        && plot.effects(at).any(starts)
        && plot.effects(at).all(prepares)
        && !plot[at].object.process_facts().any(|fact| fact.detail.is_refusal());
    is_fork.then_some(Role::Fork)
}

/// A connection by IP, unless both its ends were recorded at one address.
fn is_remote(plot: &Plot<'_>, at: NodeIndex) -> bool {
    match plot[at].description() {
        Some(Description::Tcp { local, remote }) if local.ip() == remote.ip() => {
            !(plot.causes(at).any(|flow| op(&flow) == Op::Connect)
                && plot.effects(at).any(|flow| op(&flow) == Op::Accept))
        }
        Some(Description::Tcp { .. } | Description::Udp { .. }) => true,
        _ => false,
    }
}

fn entry(plot: &Plot<'_>, at: NodeIndex) -> Option<EntryPoint> {
    let actor = &plot[at];
    let is_run = |flow: FlowRef<'_>| {
        let program = plot[flow.target()].object.program();
        op(&flow) == Op::Exec
            || (op(&flow) == Op::Map && actor.paths().any(|path| holds(basename(path), b".so")))
            || program.is_some_and(|program| actor.paths().any(|path| interprets(program, path)))
    };
    // Going forward, what comes back from a connection is an answer.
    let is_cause = |flow: FlowRef<'_>| {
        (actor.is_target || flow.weight().side == Direction::Back)
            && !crosses(&flow)
            && !is_last_word(plot, &flow)
    };
    match actor.kind() {
        Kind::Login => Some(EntryPoint::Login),
        Kind::File if actor.is_changed && plot.effects(at).any(is_run) => {
            Some(EntryPoint::Executable)
        }
        Kind::Socket if is_remote(plot, at) && plot.effects(at).any(is_cause) => {
            Some(EntryPoint::Remote)
        }
        _ => None,
    }
}

/// The answer to a connection that a process opened, after which it affects nothing else.
fn is_last_word(plot: &Plot<'_>, answer: &FlowRef<'_>) -> bool {
    let (socket, process) = (answer.source(), answer.target());
    let has_effects =
        !plot[process].is_target || plot.roots.iter().any(|root| root.side == Direction::Forward);
    let is_before = |flow: FlowRef<'_>| flow.weight().span.end < answer.weight().span.start;
    has_effects
        && plot.causes(socket).any(|flow| op(&flow) == Op::Connect && flow.source() == process)
        && plot.effects(process).all(|flow| flow.target() == socket || is_before(flow))
}

fn interprets(program: &Program, path: &[u8]) -> bool {
    let name = basename(&program.exe);
    let name = &name[..name.iter().position(u8::is_ascii_digit).unwrap_or(name.len())];
    let script = program.argv.iter().skip(1).find(|word| !word.starts_with(b"-"));
    INTERPRETERS.iter().any(|known| known.as_bytes() == name)
        && script.is_some_and(|script| meant(program, script) == path)
}
