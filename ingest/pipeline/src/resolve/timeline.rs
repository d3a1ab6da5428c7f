//! Builds each process's *timeline*: the actions that it took or was refused, other than moving
//! data. Examples are a mount, a listen and an open that was denied.

use backtrail_event::{self as event, ActionKind, ActionTarget, KeyKind};
use backtrail_graph::text::{basename, split_stored_name, unix_socket_name};
use backtrail_graph::{Action, Description, Detail, Edge, Kind, ObjectId, Op, Span};
use nix::errno::Errno;

use super::Resolver;
use super::units::Actor;

/// The most timeline entries per process and event name, so that a flood of one event hides no
/// other. A limit is needed because a trace loads the whole timelines of its processes.
const MAX_ACTIONS_PER_EVENT: usize = 2_000;

/// Returns the name under which an action is stored in a timeline.
fn event_name(kind: ActionKind) -> &'static str {
    match kind {
        ActionKind::Open => "open",
        ActionKind::Exec => "exec",
        ActionKind::Connect => "connect",
        ActionKind::Bind => "bind",
        ActionKind::Listen => "listen",
        ActionKind::Mount => "mount",
        ActionKind::Unmount => "unmount",
        ActionKind::PivotRoot => "pivot-root",
        ActionKind::Chroot => "chroot",
        ActionKind::LoadModule => "load-module",
        ActionKind::UnloadModule => "unload-module",
        ActionKind::LoadBpf => "load-bpf",
        ActionKind::TakeDescriptor => "take-descriptor",
    }
}

impl Resolver {
    /// Adds an entry to the timeline of the process `id`. The last entry that fits says that later
    /// ones are left out.
    pub(super) fn add_to_timeline(&mut self, id: ObjectId, mut action: Action) {
        let count =
            self.processes.get_or_insert(id).action_counts.entry(action.event.clone()).or_default();
        *count += 1;
        if *count == MAX_ACTIONS_PER_EVENT {
            action.detail = b"(later ones are only in the log)".to_vec();
            action.object = None;
        }
        if *count <= MAX_ACTIONS_PER_EVENT {
            self.names.batch.add_fact(id, self.instant, Detail::Action(Box::new(action)));
        }
    }

    /// Adds an action to the actor's timeline. Code that is loaded into the kernel also becomes a
    /// node. An *actor* is a process, with the unit of work that its thread was in.
    pub(super) fn on_action(&mut self, actor: Actor, action: event::Action) {
        let event::Action { kind, errno, target } = action;
        let detail = self.action_detail(kind, target);
        if errno == 0 && matches!(kind, ActionKind::LoadModule | ActionKind::LoadBpf) {
            let time = self.instant;
            let prefix = if kind == ActionKind::LoadBpf { "BPF program " } else { "module " };
            let label = [prefix.as_bytes(), basename(&detail)].concat().trim_ascii_end().to_vec();
            let code = actor.process.child(Kind::Kernel, [time.0, 0]);
            let description = self.names.boot.described(Description::Labelled(label));
            self.names.batch.add_fact(code, time, description);
            self.add_flow(actor, Edge::new(actor.process, code, Op::Install, Span::instant(time)));
        }
        let error = (errno != 0).then(|| format!("{:?}", Errno::from_raw(errno as i32)));
        self.add_to_timeline(
            actor.process,
            Action { event: event_name(kind).to_owned(), detail, error, object: None },
        );
    }

    /// Returns the text that the timeline shows for an action's target.
    fn action_detail(&self, kind: ActionKind, target: ActionTarget) -> Vec<u8> {
        match target {
            // The root has changed by the time that the collector reads the path, so an absolute
            // path is shown as the caller gave it.
            ActionTarget::Named { name, .. }
                if matches!(kind, ActionKind::Chroot | ActionKind::PivotRoot)
                    && name.text.starts_with(b"/") =>
            {
                name.text
            }
            ActionTarget::Named { name, mut text } => {
                // A mount's source can be a URL with a password.
                self.redactor.apply(std::slice::from_mut(&mut text));
                let name = self.names.resolve(&name, false);
                let (_container, path) = split_stored_name(&name);
                let separator: &[u8] =
                    if text.is_empty() || path.is_empty() { b"" } else { b" on " };
                [&text, separator, path].concat()
            }
            ActionTarget::Address { kind: KeyKind::Tcp, address } => {
                format!("tcp {address}").into_bytes()
            }
            ActionTarget::Address { kind: KeyKind::Udp, address } => {
                format!("udp {address}").into_bytes()
            }
            ActionTarget::Address { address, .. } => address.to_string().into_bytes(),
            ActionTarget::Unix { name } => [b"unix:", &unix_socket_name(&name)[..]].concat(),
        }
    }
}
