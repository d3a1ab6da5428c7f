//! What a process did, or was refused, other than move data.

use backtrail_event::{self as event, Act, Kind as KeyKind, Subject};
use backtrail_graph::text::{file_name, split_name, unix_name};
use backtrail_graph::{Deed, Description, Detail, Edge, Kind, ObjectId, Op, Span};
use nix::errno::Errno;

use super::Resolver;
use super::units::Actor;

/// Of each event, so that a flood of one hides no other. Each trace loads all those of its processes.
const MAX_DEEDS: usize = 2_000;

fn event_of(act: Act) -> &'static str {
    match act {
        Act::Open => "open",
        Act::Exec => "exec",
        Act::Connect => "connect",
        Act::Bind => "bind",
        Act::Listen => "listen",
        Act::Mount => "mount",
        Act::Unmount => "unmount",
        Act::PivotRoot => "pivot-root",
        Act::Chroot => "chroot",
        Act::LoadModule => "load-module",
        Act::UnloadModule => "unload-module",
        Act::LoadBpf => "load-bpf",
        Act::TakeDescriptor => "take-descriptor",
    }
}

impl Resolver {
    pub(super) fn note(&mut self, id: ObjectId, mut deed: Deed) {
        let count = self.processes.get(id).deeds.entry(deed.event.clone()).or_default();
        *count += 1;
        if *count == MAX_DEEDS {
            (deed.detail, deed.object) = (b"(later ones are only in the log)".to_vec(), None);
        }
        if *count <= MAX_DEEDS {
            self.names.out.fact(id, self.instant, Detail::Did(Box::new(deed)));
        }
    }

    pub(super) fn act(&mut self, actor: Actor, event::Deed { act, errno, subject }: event::Deed) {
        let detail = self.detail(act, subject);
        if errno == 0 && matches!(act, Act::LoadModule | Act::LoadBpf) {
            let (time, what) =
                (self.instant, if act == Act::LoadBpf { "BPF program " } else { "module " });
            let label = [what.as_bytes(), file_name(&detail)].concat().trim_ascii_end().to_vec();
            let code = actor.process.part(Kind::Kernel, [time.0, 0]);
            self.names.out.fact(
                code,
                time,
                self.names.origin.described(Description::Labelled(label)),
            );
            self.flow(actor, Edge::new(actor.process, code, Op::Install, Span::instant(time)));
        }
        let error = (errno != 0).then(|| format!("{:?}", Errno::from_raw(errno as i32)));
        self.note(
            actor.process,
            Deed { event: event_of(act).to_owned(), detail, error, object: None },
        );
    }

    fn detail(&self, act: Act, subject: Subject) -> Vec<u8> {
        match subject {
            // The root has changed by the time that the name is read.
            Subject::Named { name, .. }
                if matches!(act, Act::Chroot | Act::PivotRoot) && name.text.starts_with(b"/") =>
            {
                name.text
            }
            Subject::Named { name, mut text } => {
                // A mount's source can be a URL.
                self.redaction.apply(std::slice::from_mut(&mut text));
                let path = split_name(&self.names.resolve(&name, false)).1.to_vec();
                let between: &[u8] = if text.is_empty() || path.is_empty() { b"" } else { b" on " };
                [&text, between, &path].concat()
            }
            Subject::Address { kind: KeyKind::Tcp, address } => {
                format!("tcp {address}").into_bytes()
            }
            Subject::Address { kind: KeyKind::Udp, address } => {
                format!("udp {address}").into_bytes()
            }
            Subject::Address { address, .. } => address.to_string().into_bytes(),
            Subject::Unix { name } => [b"unix:", &unix_name(&name)[..]].concat(),
        }
    }
}
