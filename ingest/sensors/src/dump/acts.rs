//! The start and end of a process image, and what goes into its timeline.

use backtrail_event::{
    Action, ActionKind, ActionTarget, BootNs, Image, Key, KeyKind, PathArg, ProcessIds,
};

use super::call::{AT_FDCWD, Call, Detail, Item, Number};
use super::files::{absolute, join};
use super::process::{Actor, comm_of};
use super::sockets::{Address, Style};

/// As the C library's `fork` has them.
const CLONE_FLAGS: u64 = 0x120_0011;
const BPF_PROG_LOAD: u64 = 5;
const EXECUTABLE: u32 = 0o100_755;

impl Actor<'_> {
    pub fn fork(&mut self, child: Key, owner: ProcessIds) {
        self.call(Call::new(Number::Clone, &[CLONE_FLAGS]).returning(owner.pid.into()));
        self.host.processes.insert(child, self.process.fork(owner));
    }

    pub fn exec(&mut self, image: &Image, previous: Option<Key>, script: Option<&[u8]>) {
        if let Some(mut old) = previous.and_then(|key| self.host.processes.remove(key)) {
            Actor { host: self.host, process: &mut old }.end_flows(BootNs(u64::MAX));
            let identity = &mut self.process.identity;
            identity.ppid = old.identity.ppid;
            identity.context = identity.context.or(old.identity.context);
            self.process.descriptors = old.descriptors;
            self.process.descriptors.exec();
        }
        let (identity, files) = (&mut self.process.identity, &mut self.host.files);
        let mut items = Vec::new();
        if let Some(script) = script.map(|script| join(&identity.cwd, script)) {
            identity.comm = comm_of(&script);
            items.push(files.item_at(&script, files.holder(&script)));
        }
        items.push(files.item_at(&identity.exe, Some(image.exe)));
        items.iter_mut().for_each(|item| item.mode = EXECUTABLE);
        self.call(Call::new(Number::Execve, &[]).with(Detail::Arguments(&image.argv)).on(items));
    }

    /// Death by a signal has the status that a shell would show.
    pub fn exit(&mut self, status: u32) {
        self.end_flows(BootNs(u64::MAX));
        let code = match status & 0x7f {
            0 => status >> 8 & 0xff,
            signal => 128 + signal,
        };
        self.call(Call { exit: None, ..Call::new(Number::ExitGroup, &[code.into()]) });
    }

    pub fn act(&mut self, &Action { kind: act, errno, target: ref subject }: &Action) {
        let (address, style) = match subject {
            ActionTarget::Named { name, text } => return self.act_on_name(act, errno, name, text),
            ActionTarget::Address { kind: KeyKind::Udp, address } => {
                (Address::ip(*address), Style::Datagrams)
            }
            ActionTarget::Address { address, .. } => (Address::ip(*address), Style::Stream),
            ActionTarget::Unix { name } => (Address::unix(name), Style::Stream),
        };
        match act {
            ActionKind::Listen => drop(self.listen(&address, errno)),
            ActionKind::Bind if errno == 0 => drop(self.bind(&address, style)),
            ActionKind::Bind => self.attempt(Number::Bind, &address, style, errno),
            _ => self.attempt(Number::Connect, &address, style, errno),
        }
    }

    fn act_on_name(&mut self, act: ActionKind, errno: u32, name: &PathArg, text: &[u8]) {
        let unknown = |name: &[u8]| Item::named(name, 0).with_type("UNKNOWN");
        let is_named = !name.text.is_empty() || !name.dir.bytes.is_empty();
        let path = if is_named { absolute(name) } else { Vec::new() };
        let mut items = Vec::from_iter(is_named.then(|| unknown(&path)));
        let module = Detail::Module(if text.is_empty() { &path } else { text });
        let call = match act {
            ActionKind::Open => Call::new(Number::Openat, &[AT_FDCWD]),
            ActionKind::Exec => Call::new(Number::Execve, &[]),
            ActionKind::Mount => {
                items.extend((!text.is_empty()).then(|| unknown(text)));
                Call::new(Number::Mount, &[])
            }
            ActionKind::Unmount => Call::new(Number::Umount2, &[]),
            ActionKind::PivotRoot => Call::new(Number::PivotRoot, &[]),
            ActionKind::Chroot => Call::new(Number::Chroot, &[]),
            ActionKind::LoadModule => Call::new(Number::InitModule, &[]).with(module),
            ActionKind::UnloadModule => Call::new(Number::DeleteModule, &[]).with(module),
            ActionKind::LoadBpf => Call::new(Number::Bpf, &[BPF_PROG_LOAD]),
            ActionKind::TakeDescriptor => Call::new(Number::PidfdGetfd, &[]),
            ActionKind::Connect | ActionKind::Bind | ActionKind::Listen => return,
        };
        self.call(call.ending_in(errno).on(items));
    }
}
