//! What a process did, or was refused, other than move data.

use backtrail_event::{self as event, ActionKind, ActionTarget, KeyKind};
use backtrail_graph::text::{basename, split_stored_name, unix_socket_name};
use backtrail_graph::{Action, Description, Detail, Edge, Kind, ObjectId, Op, Span};
use nix::errno::Errno;

use super::Resolver;
use super::units::Actor;

/// Of each event, so that a flood of one hides no other. Each trace loads all those of its processes.
const MAX_ACTIONS_PER_EVENT: usize = 2_000;

fn event_name(act: ActionKind) -> &'static str {
    match act {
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
    pub(super) fn add_to_timeline(&mut self, id: ObjectId, mut deed: Action) {
        let count =
            self.processes.get_or_insert(id).action_counts.entry(deed.event.clone()).or_default();
        *count += 1;
        if *count == MAX_ACTIONS_PER_EVENT {
            (deed.detail, deed.object) = (b"(later ones are only in the log)".to_vec(), None);
        }
        if *count <= MAX_ACTIONS_PER_EVENT {
            self.names.batch.add_fact(id, self.instant, Detail::Action(Box::new(deed)));
        }
    }

    pub(super) fn on_action(
        &mut self,
        actor: Actor,
        event::Action { kind: act, errno, target: subject }: event::Action,
    ) {
        let detail = self.action_detail(act, subject);
        if errno == 0 && matches!(act, ActionKind::LoadModule | ActionKind::LoadBpf) {
            let (time, what) =
                (self.instant, if act == ActionKind::LoadBpf { "BPF program " } else { "module " });
            let label = [what.as_bytes(), basename(&detail)].concat().trim_ascii_end().to_vec();
            let code = actor.process.child(Kind::Kernel, [time.0, 0]);
            self.names.batch.add_fact(
                code,
                time,
                self.names.origin.described(Description::Labelled(label)),
            );
            self.add_flow(actor, Edge::new(actor.process, code, Op::Install, Span::instant(time)));
        }
        let error = (errno != 0).then(|| format!("{:?}", Errno::from_raw(errno as i32)));
        self.add_to_timeline(
            actor.process,
            Action { event: event_name(act).to_owned(), detail, error, object: None },
        );
    }

    fn action_detail(&self, act: ActionKind, subject: ActionTarget) -> Vec<u8> {
        match subject {
            // The root has changed by the time that the name is read.
            ActionTarget::Named { name, .. }
                if matches!(act, ActionKind::Chroot | ActionKind::PivotRoot)
                    && name.text.starts_with(b"/") =>
            {
                name.text
            }
            ActionTarget::Named { name, mut text } => {
                // A mount's source can be a URL.
                self.redactor.apply(std::slice::from_mut(&mut text));
                let path = split_stored_name(&self.names.resolve(&name, false)).1.to_vec();
                let between: &[u8] = if text.is_empty() || path.is_empty() { b"" } else { b" on " };
                [&text, between, &path].concat()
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
