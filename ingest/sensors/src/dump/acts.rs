//! The start and end of a process image, and what goes into its timeline.

use backtrail_event::{Act, BootNs, Deed, Image, Key, Kind, Name, Owner, Subject};

use super::call::{AT_FDCWD, Call, Detail, Item, Number};
use super::files::{absolute, join};
use super::process::{Actor, comm_of};
use super::sockets::{Address, Style};

/// As the C library's `fork` has them.
const CLONE_FLAGS: u64 = 0x120_0011;
const BPF_PROG_LOAD: u64 = 5;
const EXECUTABLE: u32 = 0o100_755;

impl Actor<'_> {
    pub fn fork(&mut self, child: Key, owner: Owner) {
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

    pub fn act(&mut self, &Deed { act, errno, ref subject }: &Deed) {
        let (address, style) = match subject {
            Subject::Named { name, text } => return self.act_on_name(act, errno, name, text),
            Subject::Address { kind: Kind::Udp, address } => {
                (Address::ip(*address), Style::Datagrams)
            }
            Subject::Address { address, .. } => (Address::ip(*address), Style::Stream),
            Subject::Unix { name } => (Address::unix(name), Style::Stream),
        };
        match act {
            Act::Listen => drop(self.listen(&address, errno)),
            Act::Bind if errno == 0 => drop(self.bind(&address, style)),
            Act::Bind => self.attempt(Number::Bind, &address, style, errno),
            _ => self.attempt(Number::Connect, &address, style, errno),
        }
    }

    fn act_on_name(&mut self, act: Act, errno: u32, name: &Name, text: &[u8]) {
        let unknown = |name: &[u8]| Item::named(name, 0).with_type("UNKNOWN");
        let is_named = !name.text.is_empty() || !name.folder.bytes.is_empty();
        let path = if is_named { absolute(name) } else { Vec::new() };
        let mut items = Vec::from_iter(is_named.then(|| unknown(&path)));
        let module = Detail::Module(if text.is_empty() { &path } else { text });
        let call = match act {
            Act::Open => Call::new(Number::Openat, &[AT_FDCWD]),
            Act::Exec => Call::new(Number::Execve, &[]),
            Act::Mount => {
                items.extend((!text.is_empty()).then(|| unknown(text)));
                Call::new(Number::Mount, &[])
            }
            Act::Unmount => Call::new(Number::Umount2, &[]),
            Act::PivotRoot => Call::new(Number::PivotRoot, &[]),
            Act::Chroot => Call::new(Number::Chroot, &[]),
            Act::LoadModule => Call::new(Number::InitModule, &[]).with(module),
            Act::UnloadModule => Call::new(Number::DeleteModule, &[]).with(module),
            Act::LoadBpf => Call::new(Number::Bpf, &[BPF_PROG_LOAD]),
            Act::TakeDescriptor => Call::new(Number::PidfdGetfd, &[]),
            Act::Connect | Act::Bind | Act::Listen => return,
        };
        self.call(call.ending_in(errno).on(items));
    }
}
