//! The phrases by which sentences name nodes, commands and lists.

use crate::Kind;
use crate::query::{Attributes, Node};

/// How many items a list names before it says how many more there are.
const MAX_LISTED_ITEMS: usize = 6;

/// A function that is applied to all recorded text in a sentence, for example to put it in a code span.
pub(super) type Quote = fn(&str) -> String;

/// Returns a process's command line with shell quoting, cut to `max_chars` characters.
///
/// The node's label replaces the first argument, which alone could be false.
pub fn command_line(node: &Node, max_chars: usize) -> String {
    let mut command = node.label.clone();
    for argument in arguments(&node.attributes) {
        command.push(' ');
        if argument.is_empty() || argument.contains([' ', '\'', '*']) {
            command += &format!("'{}'", argument.replace('\'', "'\\''"));
        } else {
            command += argument;
        }
    }
    if let Some((cut, _)) = command.char_indices().nth(max_chars) {
        command.replace_range(cut.., "...");
    }
    command
}

/// Returns the arguments that followed the program's name when it was invoked.
fn arguments(Attributes { argv, script, .. }: &Attributes) -> &[String] {
    let argv = argv.as_deref().unwrap_or_default();
    // The kernel puts a script's interpreter, and at most one option for that, before the script's path.
    let is_script = |&index: &usize| match (script, argv.get(index)) {
        (Some(script), Some(word)) => script.rsplit('/').next() == word.rsplit('/').next(),
        _ => false,
    };
    let name_index = (1..=2).find(is_script).unwrap_or(0);
    argv.get(name_index + 1..).unwrap_or_default()
}

/// Returns what a sentence calls a node, such as `curl (pid 41)`, a path or a remote address.
pub fn node_name(node: &Node) -> String {
    quoted_node_name(node, str::to_owned)
}

pub(super) fn quoted_node_name(node: &Node, quote: Quote) -> String {
    let Attributes { pid, path, remote, .. } = &node.attributes;
    match (node.kind, pid, path, remote) {
        (_, Some(pid), ..) => format!("{} (pid {pid})", quote(&node.label)),
        (Kind::User, ..) => format!("user {}", quote(&node.label)),
        (Kind::Socket, .., Some(remote)) => quote(remote),
        (_, _, Some(path), _) => quote(path),
        _ => quote(&node.label),
    }
}

/// Joins items as in "a, b and c", without duplicates. A long list ends as in "and 3 more".
pub(super) fn join_list(items: impl Iterator<Item = String>) -> String {
    let mut seen = foldhash::HashSet::default();
    let mut items: Vec<_> = items.filter(|item| seen.insert(item.clone())).collect();
    // One further item is named, since that is no longer than "1 more".
    if items.len() > MAX_LISTED_ITEMS + 1 {
        let omitted = items.len() - MAX_LISTED_ITEMS;
        items.truncate(MAX_LISTED_ITEMS);
        items.push(format!("{omitted} more"));
    }
    match items.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}
