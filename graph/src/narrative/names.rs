//! What a node is called in a sentence.

use super::Teller;
use crate::Kind;
use crate::query::{Attributes, Node};

const MAX_COMMAND_CHARS: usize = 200;
const MAX_LISTED: usize = 6;

pub(super) type Quote = fn(&str) -> String;

/// A process chooses its own first argument, so the name comes from the kernel.
pub fn command_line(node: &Node, max_chars: usize) -> String {
    let quoted = |argument: &String| {
        let is_plain = !argument.is_empty() && !argument.contains([' ', '\'', '*']);
        if is_plain {
            format!(" {argument}")
        } else {
            format!(" '{}'", argument.replace('\'', "'\\''"))
        }
    };
    let arguments = node.attributes.argv.iter().flatten().skip(1).map(quoted);
    let mut command = node.label.clone() + &arguments.collect::<String>();
    if let Some((cut, _)) = command.char_indices().nth(max_chars) {
        command.replace_range(cut.., "...");
    }
    command
}

pub fn node_name(node: &Node) -> String {
    quoted_name(node, str::to_owned)
}

fn quoted_name(node: &Node, quote: Quote) -> String {
    let Attributes { pid, path, remote, .. } = &node.attributes;
    match (node.kind, pid, path, remote) {
        (_, Some(pid), ..) => format!("{} (pid {pid})", quote(&node.label)),
        (Kind::User, ..) => format!("user {}", quote(&node.label)),
        (Kind::Socket, .., Some(remote)) => quote(remote),
        (_, _, Some(path), _) => quote(path),
        _ => quote(&node.label),
    }
}

/// "a, b and c", without doubles.
pub(super) fn list(items: impl Iterator<Item = String>) -> String {
    let mut seen = foldhash::HashSet::default();
    let mut items = Vec::from_iter(items.filter(|item| seen.insert(item.clone())));
    if items.len() > MAX_LISTED + 1 {
        let more = format!("{} more", items.len() - MAX_LISTED);
        items.splice(MAX_LISTED.., [more]);
    }
    match items.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}

impl Teller<'_> {
    pub(super) fn name(&self, node: &Node) -> String {
        quoted_name(node, self.quote) + &self.place(node)
    }

    fn place(&self, node: &Node) -> String {
        let mut place = String::new();
        if matches!(node.kind, Kind::Process | Kind::File) && self.names_hosts {
            place = format!(" on {}", (self.quote)(&node.host));
        }
        if node.is_only_imported() {
            place += " (imported)";
        }
        place
    }

    /// For a file, with the other names that it has had.
    pub(super) fn all_names(&self, node: &Node) -> String {
        let Attributes { path, paths, .. } = &node.attributes;
        let others = paths.iter().filter(|other| Some(*other) != path.as_ref());
        match list(others.map(|other| (self.quote)(other))) {
            others if others.is_empty() => self.name(node),
            others => format!("{} (once {others})", self.name(node)),
        }
    }

    pub(super) fn peer(&self, node: &Node) -> String {
        (self.quote)(node.attributes.remote.as_ref().unwrap_or(&node.label))
    }

    /// With its arguments and its user.
    pub(super) fn command(&self, node: &Node) -> String {
        let Attributes { pid: Some(pid), user, uid, .. } = &node.attributes else {
            return self.name(node);
        };
        let user = user.clone().or(uid.map(|uid| format!("user {uid}")));
        let has_changed = node.attributes.timeline.iter().any(|moment| moment.event == "user");
        let when = if has_changed { "in the end " } else { "" };
        let user =
            user.map(|user| format!(", {when}as {}", (self.quote)(&user))).unwrap_or_default();
        let command = (self.quote)(&command_line(node, MAX_COMMAND_CHARS));
        format!("{command} (pid {pid}{user}){}", self.place(node))
    }
}
