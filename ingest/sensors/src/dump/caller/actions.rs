//! The calls for forks, execs and exits, and for the actions in a process's timeline, such as a
//! mount or a refused open.
//!
//! A *dump* writes a recording as an audit log. A *key* identifies a recorded process or object,
//! and an *image* is a process between two execs.

use backtrail_event::{
    Action, ActionKind, ActionTarget, BootNs, Image, Key, KeyKind, PathArg, ProcessIds,
};

use super::Caller;
use crate::dump::call::{AT_FDCWD, AuxRecord, Call, PathRecord, SyscallNumber};
use crate::dump::identity::comm_from_path;
use crate::dump::paths::{join, resolve_path_arg};
use crate::dump::socket::{Sockaddr, SocketType};
use crate::linux::{BPF_PROG_LOAD, S_IFREG};

/// The flags with which the C library's `fork` calls `clone`. They are `CLONE_CHILD_SETTID`,
/// `CLONE_CHILD_CLEARTID` and `SIGCHLD`.
const FORK_CLONE_FLAGS: u64 = 0x120_0011;
const EXECUTABLE_MODE: u32 = S_IFREG | 0o755;

impl Caller<'_> {
    pub fn fork(&mut self, child: Key, ids: ProcessIds) {
        self.call(Call::new(SyscallNumber::Clone, &[FORK_CLONE_FLAGS]).returning(ids.pid.into()));
        self.host.processes.insert(child, self.process.fork(ids));
    }

    /// Writes an exec. The caller is the new image, and takes over from the image `previous`.
    pub fn exec(&mut self, image: &Image, previous: Option<Key>, script: Option<&[u8]>) {
        if let Some(mut old) = previous.and_then(|key| self.host.processes.remove(key)) {
            Caller { host: self.host, process: &mut old }.end_flows(BootNs(u64::MAX));
            let identity = &mut self.process.identity;
            identity.ppid = old.identity.ppid;
            identity.credentials = identity.credentials.or(old.identity.credentials);
            self.process.descriptors = old.descriptors;
            self.process.descriptors.close_on_exec();
        }
        let identity = &mut self.process.identity;
        let files = &mut self.host.files;
        let mut paths = Vec::new();
        if let Some(script) = script {
            let script = join(&identity.cwd, script);
            identity.comm = comm_from_path(&script);
            paths.push(files.path_record_named(&script, files.key_at(&script)));
        }
        paths.push(files.path_record_named(&identity.exe, Some(image.exe)));
        for path in &mut paths {
            path.mode = EXECUTABLE_MODE;
        }
        let call = Call::new(SyscallNumber::Execve, &[]);
        self.call(call.with_aux(AuxRecord::Execve(&image.argv)).with_paths(paths));
    }

    /// Writes an exit. Death by a signal gets the exit code that a shell would show.
    pub fn exit(&mut self, wait_status: u32) {
        self.end_flows(BootNs(u64::MAX));
        // A wait status has the signal in its low seven bits, and the exit code in its second byte.
        let code = match wait_status & 0x7f {
            0 => wait_status >> 8 & 0xff,
            signal => 128 + signal,
        };
        self.call(Call { exit: None, ..Call::new(SyscallNumber::ExitGroup, &[code.into()]) });
    }

    pub fn write_action(&mut self, action: &Action) {
        match &action.target {
            ActionTarget::Named { name, text } => self.write_path_action(action, name, text),
            ActionTarget::Address { kind: KeyKind::Udp, address } => {
                self.write_socket_action(action, &Sockaddr::ip(*address), SocketType::Datagram);
            }
            ActionTarget::Address { address, .. } => {
                self.write_socket_action(action, &Sockaddr::ip(*address), SocketType::Stream);
            }
            ActionTarget::Unix { name } => {
                self.write_socket_action(action, &Sockaddr::unix(name), SocketType::Stream);
            }
        }
    }

    fn write_socket_action(
        &mut self,
        action: &Action,
        address: &Sockaddr,
        socket_type: SocketType,
    ) {
        let errno = action.errno;
        match action.kind {
            ActionKind::Listen => {
                self.listen(address, errno);
            }
            ActionKind::Bind if errno == 0 => {
                self.bind(address, socket_type);
            }
            ActionKind::Bind => self.failed_call(SyscallNumber::Bind, address, socket_type, errno),
            _ => self.failed_call(SyscallNumber::Connect, address, socket_type, errno),
        }
    }

    /// `text` is a mount's source or a module's name. Both it and `name` may be empty.
    fn write_path_action(&mut self, action: &Action, name: &PathArg, text: &[u8]) {
        let mut path = Vec::new();
        let mut paths = Vec::new();
        if !name.text.is_empty() || !name.dir.bytes.is_empty() {
            path = resolve_path_arg(name);
            paths.push(PathRecord::unresolved(&path));
        }
        let module = AuxRecord::KernModule(if text.is_empty() { &path } else { text });
        let call = match action.kind {
            ActionKind::Open => Call::new(SyscallNumber::Openat, &[AT_FDCWD]),
            ActionKind::Exec => Call::new(SyscallNumber::Execve, &[]),
            ActionKind::Mount => {
                if !text.is_empty() {
                    paths.push(PathRecord::unresolved(text));
                }
                Call::new(SyscallNumber::Mount, &[])
            }
            ActionKind::Unmount => Call::new(SyscallNumber::Umount2, &[]),
            ActionKind::PivotRoot => Call::new(SyscallNumber::PivotRoot, &[]),
            ActionKind::Chroot => Call::new(SyscallNumber::Chroot, &[]),
            ActionKind::LoadModule => Call::new(SyscallNumber::InitModule, &[]).with_aux(module),
            ActionKind::UnloadModule => {
                Call::new(SyscallNumber::DeleteModule, &[]).with_aux(module)
            }
            ActionKind::LoadBpf => Call::new(SyscallNumber::Bpf, &[BPF_PROG_LOAD]),
            ActionKind::TakeDescriptor => Call::new(SyscallNumber::PidfdGetfd, &[]),
            ActionKind::Connect | ActionKind::Bind | ActionKind::Listen => return,
        };
        self.call(call.with_errno(action.errno).with_paths(paths));
    }
}
