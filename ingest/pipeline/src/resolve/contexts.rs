//! Converts a process's *context* (its credentials, login session and cgroup) from the form in an
//! event to the form that the graph stores, which adds user names, the container and the pod.

use backtrail_event::{Context, Path};
use backtrail_graph::ProcessContext;
use foldhash::HashMap;

use super::names::path_bytes;
use crate::cgroup::{Placement, parse_placement};

/// A cgroup's path, and where that path says a process runs.
pub(super) struct Cgroup {
    pub path: Vec<u8>,
    pub placement: Placement,
}

impl Cgroup {
    fn parse(path: &Path) -> Self {
        Self { path: path_bytes(path), placement: parse_placement(&path.bytes) }
    }
}

/// Returns the more informative of a process's two cgroups. Where both cgroup v1 and v2 are mounted,
/// a runtime may use only v1. A container or pod that an external sensor has named takes precedence.
pub(super) fn effective_cgroup(context: &Context) -> Cgroup {
    let unified = Cgroup::parse(&context.cgroup);
    let legacy = Cgroup::parse(&context.legacy_cgroup);
    let prefers_legacy = unified.placement.container.is_none()
        && (legacy.placement.container.is_some() || unified.path == b"/");
    let mut cgroup = if prefers_legacy { legacy } else { unified };
    if !context.container.is_empty() {
        cgroup.placement.container = Some(context.container.clone());
    }
    if !context.pod.is_empty() {
        cgroup.placement.pod = Some(context.pod.clone());
    }
    cgroup
}

pub(super) fn stored_context(
    context: &Context,
    user_names: &HashMap<u32, Vec<u8>>,
) -> ProcessContext {
    let Context { uid, gid, capabilities, login_uid, session, .. } = *context;
    let cgroup = effective_cgroup(context);
    let Placement { container, pod, systemd_unit } = cgroup.placement;
    ProcessContext {
        uid,
        user: user_names.get(&uid).cloned(),
        gid,
        capabilities,
        login_uid,
        login_user: login_uid.and_then(|uid| user_names.get(&uid).cloned()),
        session,
        cgroup: cgroup.path,
        container,
        pod,
        systemd_unit,
    }
}
