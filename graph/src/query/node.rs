//! Shows a node.

use foldhash::HashSet;

use super::answer::{Attributes, Node, NodeType};
use crate::object::{MAX_SHOWN_NAMES, Object};
use crate::text::{CUT_PATH_PREFIX, basename, escape, hex, split_stored_name, unix_socket_name};
use crate::{Description, Kind, NodeId, PLACEHOLDER_IDS, ProcessContext, Program, Time};

/// `host` stands in if the node's description was lost.
pub(super) fn show(object: &Object, id: NodeId, host: &str) -> Node {
    let view = object.view_of(id);
    let mut node = show_view(view, id, host);
    if let Some(imported) = view.imported_view() {
        add_imported(&mut node.attributes, imported, id);
        node.attributes.deleted |= view.was_deleted_after_recordings(id);
    }
    node
}

/// An import adds names to a recorded node, and a hash if the node has none.
fn add_imported(attributes: &mut Attributes, imported: &Object, id: NodeId) {
    let mut seen = HashSet::from_iter(attributes.paths.iter().cloned());
    let paths = imported.names_of(id).map(|name| escape(split_stored_name(&name.path).1));
    let mut paths = Vec::from_iter(paths.filter(|path| seen.insert(path.clone())));
    let omitted = (paths.len() + attributes.paths.len()).saturating_sub(MAX_SHOWN_NAMES);
    attributes.paths_omitted += omitted;
    attributes.paths.splice(..0, paths.drain(omitted..));
    if attributes.sha256.is_none() {
        attributes.sha256 =
            imported.content_hashes(imported.version_span(id)).last().map(|(_, it)| hex(it));
    }
}

fn show_view(object: &Object, id: NodeId, host: &str) -> Node {
    let kind = id.object.kind();
    let mut attributes = Attributes::default();
    add_times(&mut attributes, object, id);
    let mut label = add_names(&mut attributes, object, id);
    let description = object.description(id);
    match description.map(|(_, _, description)| description) {
        Some(Description::Process(program)) => label = Some(add_program(&mut attributes, program)),
        Some(&Description::File { inode }) => attributes.inode = inode,
        Some(Description::Symlink { target }) => attributes.target = Some(escape(target)),
        Some(Description::Tcp { local, remote }) => {
            let [local, remote] = [local, remote].map(|end| {
                (end.port() != 0 || !end.ip().is_unspecified()).then(|| end.to_string())
            });
            let [near, far] = [&local, &remote].map(|end| end.as_deref().unwrap_or("(unknown)"));
            label = Some(format!("{near} <-> {far}"));
            attributes.protocol = Some("tcp".to_owned());
            (attributes.local, attributes.remote) = (local, remote);
        }
        Some(Description::Login { service, address, user }) => {
            let from = address.map(|address| format!(" from {address}")).unwrap_or_default();
            label = Some(format!("{} login{from}", escape(service)));
            attributes.remote = address.map(|address| address.to_string());
            attributes.user = known(user);
        }
        Some(Description::Udp { local, remote }) => {
            let is_known = remote.port() != 0;
            attributes.protocol = Some("udp".to_owned());
            attributes.local = Some(local.to_string());
            attributes.remote = is_known.then(|| remote.to_string());
            label = Some(format!(
                "udp {local} <-> {}",
                attributes.remote.as_deref().unwrap_or("(unknown)")
            ));
        }
        Some(Description::Labelled(text)) => label = Some(escape(text)),
        Some(Description::Unix { name }) => {
            let name = Some(escape(&unix_socket_name(name))).filter(|name| !name.is_empty());
            label = Some(format!("unix:{}", name.as_deref().unwrap_or("(unnamed)")));
            attributes.protocol = Some("unix".to_owned());
            attributes.remote = name;
        }
        Some(Description::User { uid, name }) => {
            attributes.uid = number(*uid);
            attributes.user = name.as_deref().map(escape);
            label = attributes.user.clone().or_else(|| Some(uid.to_string()));
        }
        Some(Description::Unit { process, pid, exe, number, is_guessed }) => {
            let name = escape(basename(exe));
            label = Some(format!(
                "{name} unit {number}{}",
                if *is_guessed { " (guessed)" } else { "" }
            ));
            attributes.unit = Some(*number);
            attributes.process =
                Some(NodeId { object: *process, version_start: Time::MIN }.to_string());
            attributes.guessed = *is_guessed;
            attributes.pid = *pid;
            attributes.exe = Some(escape(exe));
        }
        Some(Description::Memory { address }) => {
            label =
                Some(address.map_or("memory at many addresses".to_owned(), |at| {
                    format!("memory at {at:#x}")
                }));
        }
        None => {}
    }
    if let Some(context) = object.contexts().next_back() {
        add_context(&mut attributes, context);
    }
    attributes.older = object.is_preexisting();
    attributes.anomalous = object.is_anomalous();
    attributes.sha256 =
        object.content_hashes(object.version_span(id)).last().map(|(_, sha256)| hex(sha256));
    let label = label.unwrap_or_else(|| match (kind, attributes.inode) {
        (Kind::Pipe, Some(inode)) => format!("pipe:[{inode}]"),
        _ => "(unnamed)".to_owned(),
    });
    Node {
        id: id.to_string(),
        node_type: match kind {
            Kind::Process | Kind::Unit => NodeType::Process,
            Kind::User => NodeType::Agent,
            _ => NodeType::Artifact,
        },
        kind,
        host: escape(description.map_or(host, |(_, host, _)| host).as_bytes()),
        label,
        via: None,
        folded: 0,
        entry: None,
        exit: false,
        attributes,
    }
}

fn known(text: &[u8]) -> Option<String> {
    (!text.is_empty()).then(|| escape(text))
}

fn number(id: u32) -> Option<u32> {
    (!PLACEHOLDER_IDS.contains(&id)).then_some(id)
}

fn add_times(attributes: &mut Attributes, object: &Object, id: NodeId) {
    let activity = object.active_span(id);
    attributes.start = (activity.start != Time::MIN).then(|| activity.start.to_string());
    attributes.end = (activity.end != Time::MAX).then(|| activity.end.to_string());
    match object.ended().and_then(|(_, status)| status) {
        Some(status) if status & 0x7f == 0 => attributes.exit_code = Some(status >> 8 & 0xff),
        status => attributes.signal = status.map(|status| status & 0x7f),
    }
}

/// Returns the label that the names give.
fn add_names(attributes: &mut Attributes, object: &Object, id: NodeId) -> Option<String> {
    let mut seen = HashSet::default();
    let paths = object.names_of(id).map(|name| split_stored_name(&name.path).1);
    let is_alone = object.all_names().len() == 1;
    let paths = Vec::from_iter(paths.filter(|path| is_alone || seen.insert(*path)));
    attributes.paths_omitted = paths.len().saturating_sub(MAX_SHOWN_NAMES);
    attributes.paths = paths[attributes.paths_omitted..].iter().map(|path| escape(path)).collect();
    // The host can see a container's file too, deep in the runtime's folders.
    let last = object.names_of(id).max_by_key(|name| (name.held.end, name.path.contains(&0)))?;
    let (container, path) = split_stored_name(&last.path);
    attributes.path = Some(escape(path));
    attributes.path_cut = path.starts_with(CUT_PATH_PREFIX);
    let is_shared = object
        .names_of(id)
        .any(|name| name.path != last.path && split_stored_name(&name.path).1 == path);
    attributes.container = Some(escape(container)).filter(|id| !id.is_empty() && !is_shared);
    attributes.deleted = last.held.end < object.version_span(id).end;
    Some(escape(basename(path)))
}

/// Returns the label.
fn add_program(attributes: &mut Attributes, program: &Program) -> String {
    attributes.pid = Some(program.pid);
    attributes.container_pid = program.inner_pid;
    attributes.uid = number(program.uid);
    attributes.user = program.user.as_deref().map(escape);
    attributes.exe = known(&program.exe);
    attributes.script = program.script.as_deref().map(escape);
    attributes.argv = Some(program.argv.iter().map(|argument| escape(argument)).collect());
    attributes.argv_cut = program.is_argv_truncated;
    attributes.cwd = known(&program.cwd);
    let mut names = program.script.iter().chain([&program.exe]).chain(program.argv.first());
    names.find_map(|name| known(basename(name))).unwrap_or_else(|| "(unknown)".to_owned())
}

fn add_context(attributes: &mut Attributes, context: &ProcessContext) {
    let text = |text: &Option<String>| text.as_ref().map(|text| escape(text.as_bytes()));
    attributes.uid = number(context.uid);
    attributes.user = context.user.as_deref().map(escape);
    attributes.gid = number(context.gid);
    attributes.capabilities =
        (context.capabilities != u64::MAX).then(|| format!("{:x}", context.capabilities));
    attributes.login_uid = context.login_uid.and_then(number);
    attributes.login_user = context.login_user.as_deref().map(escape);
    attributes.session = context.session;
    attributes.cgroup = known(&context.cgroup);
    attributes.container = text(&context.container);
    attributes.pod = text(&context.pod);
    attributes.systemd_unit = text(&context.systemd_unit);
}
