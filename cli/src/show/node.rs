//! A node in a few words.

use backtrail_graph::query::{Attributes, Node};
use backtrail_graph::{Kind, narrative};

const MAX_COMMAND_CHARS: usize = 80;
const MAX_OTHER_NAMES: usize = 3;
const SHORT_ID_CHARS: usize = 12;

/// From RFC 3339 to the millisecond.
pub fn date_and_time(time: &str) -> String {
    time.get(..23).unwrap_or(time).replace('T', " ")
}

pub fn describe(node: &Node) -> String {
    match &node.attributes.sources[..] {
        [] => summary(node),
        sources => format!("{}  [{}]", summary(node), sources.join(", ")),
    }
}

fn summary(node: &Node) -> String {
    let Attributes { pid, path, .. } = &node.attributes;
    match (node.kind, pid, path) {
        (Kind::Process, Some(pid), _) => process(node, *pid),
        (Kind::Process, ..) => "process (its description was lost)".to_owned(),
        (Kind::Unit, Some(pid), _) => format!("[{pid}] {}", node.label),
        (Kind::User, ..) => format!("user {}", node.label),
        (Kind::Socket, ..) if node.attributes.protocol.is_none() => {
            format!("socket {}", node.label)
        }
        (Kind::Socket, ..) => format!("connection {}", node.label),
        (.., Some(path)) => file(&node.attributes, path),
        _ => node.label.clone(),
    }
}

/// Enough to find it where it is described.
pub fn brief(node: &Node) -> String {
    match (node.attributes.pid, &node.attributes.path) {
        (Some(pid), _) => format!("[{pid}] {}", node.label),
        (_, Some(path)) => path.clone(),
        _ => summary(node),
    }
}

fn process(node: &Node, pid: u32) -> String {
    let Attributes { user, uid, .. } = &node.attributes;
    let user = user.clone().or(uid.map(|uid| uid.to_string())).unwrap_or_default();
    let command = narrative::command_line(node, MAX_COMMAND_CHARS);
    let Attributes { login_user, container, older, .. } = &node.attributes;
    let mut remarks = Vec::from_iter(container.as_deref().map(in_container));
    remarks.extend(
        login_user
            .iter()
            .filter(|&login| *login != user)
            .map(|login| format!("logged in as {login}")),
    );
    remarks.extend(node.attributes.anomalous.then(|| "ANOMALOUS".to_owned()));
    remarks.extend(older.then(|| "older than the recording".to_owned()));
    with_remarks(&format!("[{}] {command}", format!("{pid} {user}").trim_end()), &remarks)
}

fn in_container(id: &str) -> String {
    let is_hash = id.bytes().all(|byte| byte.is_ascii_hexdigit());
    format!("in container {}", id.get(..SHORT_ID_CHARS).filter(|_| is_hash).unwrap_or(id))
}

fn with_remarks(text: &str, remarks: &[String]) -> String {
    if remarks.is_empty() { text.to_owned() } else { format!("{text} ({})", remarks.join("; ")) }
}

fn file(attributes: &Attributes, path: &str) -> String {
    let mut remarks = Vec::from_iter(attributes.container.as_deref().map(in_container));
    let others =
        Vec::from_iter(attributes.paths.iter().map(String::as_str).filter(|&other| other != path));
    if !others.is_empty() {
        let more = if others.len() > MAX_OTHER_NAMES { ", ..." } else { "" };
        remarks
            .push(format!("also {}{more}", others[..others.len().min(MAX_OTHER_NAMES)].join(", ")));
    }
    remarks.extend(attributes.target.iter().map(|target| format!("symlink to {target}")));
    remarks.extend(attributes.deleted.then(|| "deleted".to_owned()));
    remarks.extend(attributes.end.as_ref().map(|_| "later overwritten".to_owned()));
    with_remarks(path, &remarks)
}
