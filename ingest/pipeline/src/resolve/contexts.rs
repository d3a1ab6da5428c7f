//! A process's credentials, login, namespaces and cgroup, and how they change.

use std::sync::Arc;

use backtrail_event::Context;
use backtrail_graph::{Action, ObjectId};
use foldhash::HashMap;

use super::Resolver;
use super::names::path_bytes;
use crate::cgroup::{Placement, parse_placement};

const NAMESPACES: [&str; 6] = ["mnt", "net", "pid", "user", "ipc", "uts"];

/// Where both versions of cgroups are mounted, a runtime may use only the older.
fn effective_cgroup(context: &Context) -> (Vec<u8>, Placement) {
    let [unified, legacy] = [&context.cgroup, &context.legacy_cgroup]
        .map(|path| (path_bytes(path), parse_placement(&path.bytes)));
    let says_more =
        unified.1.container.is_none() && (legacy.1.container.is_some() || unified.0 == b"/");
    let (path, mut placement) = if says_more { legacy } else { unified };
    let told = |name: &String| Some(name.clone()).filter(|name| !name.is_empty());
    placement.container = told(&context.container).or(placement.container);
    placement.pod = told(&context.pod).or(placement.pod);
    (path, placement)
}

pub(super) fn stored_context(
    context: &Context,
    user_names: &HashMap<u32, Vec<u8>>,
) -> backtrail_graph::ProcessContext {
    let Context { uid, gid, capabilities, login_uid, session, .. } = *context;
    let (cgroup, Placement { container, pod, systemd_unit }) = effective_cgroup(context);
    let (user, login_user) =
        (user_names.get(&uid).cloned(), login_uid.and_then(|uid| user_names.get(&uid).cloned()));
    backtrail_graph::ProcessContext {
        uid,
        user,
        gid,
        capabilities,
        login_uid,
        login_user,
        session,
        cgroup,
        container,
        pod,
        systemd_unit,
    }
}

/// The timeline's entries for a change.
fn changes(old: &Context, new: &Context) -> impl Iterator<Item = Action> {
    let change = |event: &str, show: &dyn Fn(&Context) -> Vec<u8>| {
        let (old, new) = (show(old), show(new));
        (old != new).then(|| Action {
            event: event.to_owned(),
            detail: [&old[..], b" -> ", &new].concat(),
            ..Action::default()
        })
    };
    let user =
        |c: &Context| format!("uid {} euid {} egid {}", c.real_uid, c.uid, c.gid).into_bytes();
    let login = |c: &Context| match (c.login_uid, c.session) {
        (Some(uid), Some(session)) => format!("uid {uid} session {session}").into_bytes(),
        _ => b"none".to_vec(),
    };
    let namespaces = |c: &Context| {
        let changed = (0..NAMESPACES.len()).filter(|&at| old.namespaces[at] != new.namespaces[at]);
        Vec::from_iter(changed.map(|at| format!("{}:[{}]", NAMESPACES[at], c.namespaces[at])))
            .join(" ")
            .into_bytes()
    };
    [
        change("user", &user),
        change("capabilities", &|c| format!("{:x}", c.capabilities).into_bytes()),
        change("login", &login),
        change("namespaces", &namespaces),
        change("cgroup", &|c| effective_cgroup(c).0),
    ]
    .into_iter()
    .flatten()
}

impl Resolver {
    /// A context is recorded again in each window.
    pub(super) fn set_context(&mut self, id: ObjectId, context: Arc<Context>) {
        let process = self.processes.get_or_insert(id);
        if process.context.as_ref() == Some(&context) {
            return;
        }
        process.container = effective_cgroup(&context).1.container.unwrap_or_default().into_bytes();
        let old = process.context.replace(context.clone());
        self.new_contexts.push(id);
        if let Some(old) = old {
            self.note_changes(id, &old, &context);
        }
    }

    /// An exec keeps the context, unless the new image has just shown another.
    pub(super) fn inherit_context(&mut self, id: ObjectId, previous: ObjectId) {
        let Some(old) = self.processes.get_or_insert(previous).context.clone() else { return };
        match self.processes.get_or_insert(id).context.clone() {
            Some(new) => self.note_changes(id, &old, &new),
            None => self.set_context(id, old),
        }
    }

    fn note_changes(&mut self, id: ObjectId, old: &Context, new: &Context) {
        changes(old, new).for_each(|deed| self.add_to_timeline(id, deed));
        if old.uid != new.uid {
            self.processes.run_as(
                id,
                new.uid,
                self.instant,
                &self.names.origin,
                &mut self.names.batch,
            );
        }
    }
}
