//! Dispatches each system call by its effect: on descriptors, on data, or on the file system.
//!
//! `UNREPORTED_FD` stands for a descriptor whose number the sensor does not give.

use backtrail_event::{ActionKind, Change, EventKind, KeyKind, Range};

use super::EventHandler;
use crate::Syscall::*;
use crate::linux::*;
use crate::replay::state::Object;
use crate::{Call, CallDetail, UNREPORTED_FD};

impl EventHandler<'_> {
    pub(super) fn handle_call(&mut self, call: Call, child_ppid: Option<u32>) {
        let fd = call.args[0] as i32;
        match (call.syscall, call.result) {
            // A wait status has the exit code in its second byte.
            (ExitGroup, _) => self.exit((call.args[0] as u32 & 0xff) << 8),
            // The descriptor is gone even if the close fails.
            (Close, Some(result)) if result != -EBADF => self.close(fd),
            (Connect, Some(result)) => self.handle_connect(fd, result.wrapping_neg()),
            (_, Some(result)) if result == -EPERM || result == -EACCES => {
                self.handle_denied(call, -result as u32);
            }
            (Fork | Vfork | Clone | Clone3, Some(child_pid @ 1..)) => {
                self.fork(call, child_pid as u32, child_ppid);
            }
            (_, Some(result @ 0..)) => {
                self.handle_descriptor_call(call, result as i32);
                self.handle_data_call(call, result as u64);
                self.handle_file_system_call(call);
            }
            _ => {}
        }
    }

    fn handle_connect(&mut self, fd: i32, errno: i64) {
        match errno {
            0 => self.connect(fd, true),
            EINPROGRESS | EINTR => self.connect(fd, false),
            EISCONN | EALREADY => {}
            // Nearly every program tries the socket of a name service that is not there.
            ENOENT => {}
            _ => {
                let address = self.event.address.clone();
                self.emit_socket_action(ActionKind::Connect, fd, address, errno as u32);
            }
        }
    }

    /// Puts an open or an exec that was denied into the process's timeline.
    fn handle_denied(&mut self, call: Call, errno: u32) {
        let dir_fd = call.args[0] as i32;
        match call.syscall {
            Open | Creat => self.emit_path_action(ActionKind::Open, AT_FDCWD, errno),
            Openat | Openat2 => self.emit_path_action(ActionKind::Open, dir_fd, errno),
            Execve => self.emit_path_action(ActionKind::Exec, AT_FDCWD, errno),
            Execveat => self.emit_path_action(ActionKind::Exec, dir_fd, errno),
            _ => {}
        }
    }

    /// Applies a successful call that creates, changes or closes descriptors. `new_fd` is its
    /// result.
    fn handle_descriptor_call(&mut self, Call { syscall, args, .. }: Call, new_fd: i32) {
        let [a0, a1, a2, a3] = args.map(|arg| arg as u32);
        let fd = a0 as i32;
        let is_cloexec = |flags: u32| flags & O_CLOEXEC != 0;
        match (syscall, self.event.detail) {
            (Open | MqOpen, _) => self.open(AT_FDCWD, a1, new_fd),
            (Openat | OpenByHandleAt, _) => self.open(fd, a2, new_fd),
            (Openat2, Some(CallDetail::OpenFlags(flags))) => self.open(fd, flags, new_fd),
            (Openat2, _) => self.open(fd, O_RDWR, new_fd),
            (Creat, _) => self.open(AT_FDCWD, O_CREAT | O_WRONLY | O_TRUNC, new_fd),
            (MemfdCreate, _) => self.memfd_create(new_fd, a1 & MFD_CLOEXEC != 0),
            (Eventfd, _) => self.eventfd(new_fd),
            (CloseRange, _) => {
                let last = a1.min(i32::MAX as u32) as i32;
                for open_fd in self.process.descriptors.open_in(fd..=last) {
                    if a2 & CLOSE_RANGE_CLOEXEC == 0 {
                        self.close(open_fd);
                    } else {
                        self.process.descriptors.set_cloexec(open_fd, true);
                    }
                }
            }
            (Dup | Dup2, _) => self.duplicate(fd, new_fd, false),
            (Dup3, _) => self.duplicate(fd, new_fd, is_cloexec(a2)),
            (Fcntl, _) if matches!(a1, F_DUPFD | F_DUPFD_CLOEXEC) => {
                self.duplicate(fd, new_fd, a1 == F_DUPFD_CLOEXEC);
            }
            (Fcntl, _) if a1 == F_SETFD => {
                self.process.descriptors.set_cloexec(fd, a2 & FD_CLOEXEC != 0);
            }
            (Ioctl, _) if matches!(a1, FIOCLEX | FIONCLEX) => {
                self.process.descriptors.set_cloexec(fd, a1 == FIOCLEX);
            }
            (Pipe | Pipe2, Some(CallDetail::DescriptorPair([read_fd, write_fd]))) => {
                self.pipe(read_fd, write_fd, syscall == Pipe2 && is_cloexec(a1));
            }
            (Socketpair, Some(CallDetail::DescriptorPair(fds))) => {
                self.socket_pair(fds, is_cloexec(a1));
            }
            (Socket, _) => self.socket(a0, a1, a2, new_fd),
            (Bind, _) => self.bind(fd),
            (Listen, _) => self.listen(fd),
            (Getpeername, _) => self.learn_peer_address(fd),
            (Getsockname, _) => self.learn_local_address(fd),
            (Accept | Accept4, _) => self.accept(fd, new_fd, syscall == Accept4 && is_cloexec(a3)),
            _ => {}
        }
    }

    /// Applies a successful call that moves data, maps memory, or acts on another process.
    fn handle_data_call(&mut self, Call { syscall, args, .. }: Call, result: u64) {
        let [a0, a1, a2, _] = args.map(|arg| arg as i32);
        let returned = self.now();
        match syscall {
            Read | OtherRead if result > 0 => self.transfer_through_fd(a0, false),
            Write | OtherWrite if result > 0 => self.transfer_through_fd(a0, true),
            Send | Receive if result > 0 => self.send_or_receive(a0, syscall == Send),
            Sendfile if result > 0 => self.copy(a1, a0),
            Splice if result > 0 => self.copy(a0, a2),
            Tee if result > 0 => self.copy(a0, a1),
            Ioctl if a1 as u32 == FICLONE => self.copy(a2, a0),
            Ioctl if a1 as u32 == FICLONERANGE => self.copy_from_unknown_source(a0),
            Vmsplice if result > 0 => {
                let is_write = self.descriptor_in_use(a0).can_write;
                self.transfer_through_fd(a0, is_write);
            }
            Mmap => self.mmap(Range { start: result, len: args[1] }, args[2], args[3]),
            Munmap => {
                let range = Range { start: args[0], len: args[1] };
                self.emit(EventKind::Unmap { returned, range });
            }
            Msgsnd | Msgrcv => {
                let queue = Object::with_key(self.sysv_ipc_key(KeyKind::Queue, a0 as u32));
                self.transfer(&queue, syscall == Msgsnd);
            }
            Shmat => {
                let key = self.sysv_ipc_key(KeyKind::Segment, a0 as u32);
                let range = Range { start: result, len: 0 };
                let can_write = args[2] & SHM_RDONLY == 0;
                self.emit(EventKind::Map { key, returned, range, can_write });
            }
            // Signal 0 only asks whether the process exists.
            Kill if a1 != 0 => self.signal(a0),
            Tgkill if a2 != 0 => self.signal(a0),
            // The first argument is a descriptor, so only the sensor can name the target.
            PidfdSendSignal if a1 != 0 => {
                if let Some(CallDetail::TargetPid(pid)) = self.event.detail {
                    self.signal(pid as i32);
                }
            }
            ProcessVmWritev => self.write_to_process(a0),
            ProcessVmReadv if a0 != 0 => self.read_from_process(a0),
            // Request 0 is `PTRACE_TRACEME`, which has no target.
            Ptrace if a0 != 0 => {
                self.read_from_process(a1);
                self.write_to_process(a1);
            }
            _ => {}
        }
    }

    /// Applies a successful call that changes names, attributes, mounts or the kernel itself.
    fn handle_file_system_call(&mut self, Call { syscall, args, .. }: Call) {
        let [a0, a1, a2, _] = args.map(|arg| arg as i32);
        match syscall {
            Truncate => self.change_by_path(AT_FDCWD, Change::Truncate, args[1] == 0),
            Ftruncate => self.change_by_fd(a0, Change::Truncate, args[1] == 0),
            Chmod => self.change_by_path(AT_FDCWD, Change::Chmod, false),
            Chown => self.change_by_path(AT_FDCWD, Change::Chown, false),
            Setxattr => self.change_by_path(AT_FDCWD, Change::Attribute, false),
            Fchmodat => self.change_by_path(a0, Change::Chmod, false),
            Fchownat => self.change_by_path(a0, Change::Chown, false),
            Utimensat => self.change_by_path(a0, Change::Attribute, false),
            Fchmod => self.change_by_fd(a0, Change::Chmod, false),
            Fchown => self.change_by_fd(a0, Change::Chown, false),
            Fsetxattr => self.change_by_fd(a0, Change::Attribute, false),
            // A sensor may report both a rename call and the kernel hook inside it, which it marks
            // with `UNREPORTED_FD`. The hook counts only where the calls are not reported.
            Rename if a0 == UNREPORTED_FD && self.process.has_rename_syscall => {}
            Rename | Renameat => {
                self.process.has_rename_syscall |= a0 != UNREPORTED_FD;
                if syscall == Rename {
                    self.rename(AT_FDCWD, AT_FDCWD);
                } else {
                    self.rename(a0, a2);
                }
            }
            Link => self.link(AT_FDCWD, AT_FDCWD),
            Linkat => self.link(a0, a2),
            Symlink => self.create_node(AT_FDCWD, Change::Symlink),
            Symlinkat => self.create_node(a1, Change::Symlink),
            Mknod => self.create_node(AT_FDCWD, Change::Create),
            Mknodat => self.create_node(a0, Change::Create),
            Unlink => self.unlink(AT_FDCWD),
            Unlinkat => self.unlink(a0),
            Chdir => self.chdir(),
            Fchdir if a0 != UNREPORTED_FD => self.fchdir(a0),
            Mount => self.emit_path_action(ActionKind::Mount, AT_FDCWD, 0),
            Umount => self.emit_path_action(ActionKind::Unmount, AT_FDCWD, 0),
            PivotRoot => self.emit_path_action(ActionKind::PivotRoot, AT_FDCWD, 0),
            Chroot => self.emit_path_action(ActionKind::Chroot, AT_FDCWD, 0),
            DeleteModule => self.emit_path_action(ActionKind::UnloadModule, AT_FDCWD, 0),
            Bpf if args[0] == BPF_PROG_LOAD => {
                self.emit_path_action(ActionKind::LoadBpf, AT_FDCWD, 0)
            }
            InitModule | FinitModule => {
                if syscall == FinitModule {
                    self.transfer_through_fd(a0, false);
                }
                self.emit_path_action(ActionKind::LoadModule, AT_FDCWD, 0);
            }
            _ => {}
        }
    }
}
