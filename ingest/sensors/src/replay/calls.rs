//! What each call does.

use backtrail_event::{ActionKind, Change, EventKind, KeyKind, Range};

use super::Turn;
use super::descriptors::{Object, Slot};
use super::opens::{O_CLOEXEC, O_CREAT, O_RDWR, O_TRUNC, O_WRONLY};
use crate::Syscall::*;
use crate::{AT_FDCWD, Call, CallDetail, UNREPORTED_FD};

const EPERM: i64 = 1;
const ENOENT: i64 = 2;
const EINTR: i64 = 4;
const EBADF: i64 = 9;
const EACCES: i64 = 13;
const EISCONN: i64 = 106;
const EALREADY: i64 = 114;
const EINPROGRESS: i64 = 115;
const F_DUPFD: u32 = 0;
const F_SETFD: u32 = 2;
const F_DUPFD_CLOEXEC: u32 = 1030;
const FICLONE: u32 = 0x4004_9409;
const FICLONERANGE: u32 = 0x4020_940d;
const FIONCLEX: u32 = 0x5450;
const FIOCLEX: u32 = 0x5451;
const CLOSE_RANGE_CLOEXEC: u64 = 4;
const SHM_RDONLY: u64 = 0o10000;
const BPF_PROG_LOAD: u64 = 5;

impl Turn<'_> {
    pub(super) fn call(&mut self, call: Call, parent_of_child: Option<u32>) {
        let first = call.args[0] as i32;
        match (call.syscall, call.result) {
            (ExitGroup, _) => self.exit((first as u32 & 0xff) << 8),
            // The descriptor is gone even if the close fails.
            (Close, Some(result)) if result != -EBADF => self.replace(first, None),
            (Connect, Some(result)) => match result.wrapping_neg() {
                0 => self.connect(first, true),
                EINPROGRESS | EINTR => self.connect(first, false),
                EISCONN | EALREADY => {}
                // Nearly every program tries the socket of a name service that is not there.
                ENOENT => {}
                errno => {
                    self.act_on_address(
                        ActionKind::Connect,
                        first,
                        self.report.address.clone(),
                        errno as u32,
                    );
                }
            },
            (_, Some(result)) if result == -EPERM || result == -EACCES => {
                self.refuse(call, -result as u32);
            }
            (Fork | Vfork | Clone | Clone3, Some(child @ 1..)) => {
                self.fork(call, child as u32, parent_of_child);
            }
            (_, Some(result @ 0..)) => {
                self.on_descriptors(call, result as i32);
                self.on_data(call, result as u64);
                self.on_names(call);
            }
            _ => {}
        }
    }

    fn refuse(&mut self, call: Call, errno: u32) {
        match call.syscall {
            Open | Creat => self.act_on_name(ActionKind::Open, AT_FDCWD, errno),
            Openat | Openat2 => self.act_on_name(ActionKind::Open, call.args[0] as i32, errno),
            Execve => self.act_on_name(ActionKind::Exec, AT_FDCWD, errno),
            Execveat => self.act_on_name(ActionKind::Exec, call.args[0] as i32, errno),
            _ => {}
        }
    }

    fn on_descriptors(&mut self, Call { syscall, args, .. }: Call, result: i32) {
        let ([_, b, c, d], first) = (args.map(|arg| arg as u32), args[0] as i32);
        let is_cloexec = |flags: u32| flags & O_CLOEXEC != 0;
        match (syscall, self.report.detail) {
            (Open | MqOpen, _) => self.open(AT_FDCWD, b, result),
            (Openat | OpenByHandleAt, _) => self.open(first, c, result),
            (Openat2, Some(CallDetail::OpenFlags(flags))) => self.open(first, flags, result),
            (Openat2, _) => self.open(first, O_RDWR, result),
            (Creat, _) => self.open(AT_FDCWD, O_CREAT | O_WRONLY | O_TRUNC, result),
            (MemfdCreate, _) => {
                let inode = self.report.paths.first().and_then(|item| item.inode);
                let object = Object::keyed(self.unnamed_file("(memfd)", inode));
                self.add(result, Slot::both_ways(object, b & 1 != 0));
            }
            (Eventfd, _) => {
                let key = self.host.new_key(KeyKind::Eventfd);
                self.emit(EventKind::Channel { key, number: 0 });
                self.add(result, Slot::both_ways(Object::keyed(key), false));
            }
            (CloseRange, _) => {
                for descriptor in self.me.table.open_in(first..=b.min(i32::MAX as u32) as i32) {
                    match args[2] & CLOSE_RANGE_CLOEXEC {
                        0 => self.replace(descriptor, None),
                        _ => self.me.table.set_cloexec(descriptor, true),
                    }
                }
            }
            (Dup | Dup2, _) => self.duplicate(first, result, false),
            (Dup3, _) => self.duplicate(first, result, is_cloexec(c)),
            (Fcntl, _) if matches!(b, F_DUPFD | F_DUPFD_CLOEXEC) => {
                self.duplicate(first, result, b == F_DUPFD_CLOEXEC);
            }
            (Fcntl, _) if b == F_SETFD => self.me.table.set_cloexec(first, c & 1 != 0),
            (Ioctl, _) if matches!(b, FIOCLEX | FIONCLEX) => {
                self.me.table.set_cloexec(first, b == FIOCLEX);
            }
            (Pipe | Pipe2, Some(CallDetail::DescriptorPair(pair))) => {
                self.pipe(pair, syscall == Pipe2 && is_cloexec(b));
            }
            (Socketpair, Some(CallDetail::DescriptorPair(pair))) => {
                self.socket_pair(pair, is_cloexec(b))
            }
            (Socket, _) => self.socket(args.map(|arg| (arg as u32).into()), result),
            (Bind, _) => self.bind(first),
            (Listen, _) => self.listen(first),
            (Getpeername, _) => self.learn_peer(first),
            (Getsockname, _) => self.learn_own_address(first),
            (Accept | Accept4, _) => {
                self.accept(first, result, syscall == Accept4 && is_cloexec(d))
            }
            _ => {}
        }
    }

    fn on_data(&mut self, Call { syscall, args, .. }: Call, result: u64) {
        let ([first, second, third, _], now) = (args.map(|arg| arg as i32), self.now());
        match syscall {
            Read | OtherRead if result > 0 => self.transfer_at(first, false),
            Write | OtherWrite if result > 0 => self.transfer_at(first, true),
            Send | Receive if result > 0 => self.message(first, syscall == Send),
            Sendfile if result > 0 => self.copy(second, first),
            Splice if result > 0 => self.copy(first, third),
            Tee if result > 0 => self.copy(first, second),
            Ioctl if second as u32 == FICLONE => self.copy(third, first),
            Ioctl if second as u32 == FICLONERANGE => self.copy_from_any(first),
            Vmsplice if result > 0 => {
                let is_written = self.slot(first).can_write;
                self.transfer_at(first, is_written);
            }
            Mmap => self.map(args, result),
            Munmap => {
                self.emit(EventKind::Unmap {
                    returned: now,
                    range: Range { start: args[0], len: args[1] },
                });
            }
            Msgsnd | Msgrcv => {
                let queue = Object::keyed(self.ipc(KeyKind::Queue, args[0]));
                self.transfer(&queue, syscall == Msgsnd);
            }
            Shmat => {
                let (key, range) =
                    (self.ipc(KeyKind::Segment, args[0]), Range { start: result, len: 0 });
                self.emit(EventKind::Map {
                    key,
                    returned: now,
                    range,
                    can_write: args[2] & SHM_RDONLY == 0,
                });
            }
            Kill if second != 0 => self.reach(args[0], true),
            // Its first argument is a descriptor, so only the sensor can name the target.
            PidfdSendSignal if second != 0 => {
                if let Some(CallDetail::TargetPid(pid)) = self.report.detail {
                    self.reach(pid.into(), true);
                }
            }
            Tgkill if third != 0 => self.reach(args[0], true),
            ProcessVmWritev => self.reach(args[0], false),
            Ptrace | ProcessVmReadv if first != 0 => {
                let pid = args[usize::from(syscall == Ptrace)];
                let Some(key) = self.other_process(pid) else { return };
                self.emit(EventKind::Read { key, until: now, is_busy: false });
                if syscall == Ptrace {
                    self.reach(pid, false);
                }
            }
            _ => {}
        }
    }

    fn reach(&mut self, pid: u64, is_signal: bool) {
        if let Some(key) = self.other_process(pid) {
            self.emit(EventKind::SignalOrPtrace { key, is_signal, busy_until: None });
        }
    }

    fn on_names(&mut self, Call { syscall, args, .. }: Call) {
        let [first, second, third, _] = args.map(|arg| arg as i32);
        let open = |turn: &mut Self, change| turn.change_open(first, change, false);
        match syscall {
            Truncate => self.change(AT_FDCWD, Change::Truncate, args[1] == 0),
            Ftruncate => self.change_open(first, Change::Truncate, args[1] == 0),
            Chmod => self.change(AT_FDCWD, Change::Chmod, false),
            Chown => self.change(AT_FDCWD, Change::Chown, false),
            Setxattr => self.change(AT_FDCWD, Change::Attribute, false),
            Fchmodat => self.change(first, Change::Chmod, false),
            Fchownat => self.change(first, Change::Chown, false),
            Utimensat => self.change(first, Change::Attribute, false),
            Fchmod => open(self, Change::Chmod),
            Fchown => open(self, Change::Chown),
            Fsetxattr => open(self, Change::Attribute),
            // A sensor may report a call, and then what it did inside the kernel.
            Rename if first == UNREPORTED_FD && self.me.has_renamed => {}
            Rename | Renameat => {
                self.me.has_renamed |= first != UNREPORTED_FD;
                self.rename(if syscall == Rename { [AT_FDCWD; 2] } else { [first, third] });
            }
            Link => self.link([AT_FDCWD; 2]),
            Linkat => self.link([first, third]),
            Symlink => self.make(AT_FDCWD, Change::Symlink),
            Symlinkat => self.make(second, Change::Symlink),
            Mknod => self.make(AT_FDCWD, Change::Create),
            Mknodat => self.make(first, Change::Create),
            Unlink => self.unlink(AT_FDCWD),
            Unlinkat => self.unlink(first),
            Chdir => self.change_folder(),
            Fchdir if first != UNREPORTED_FD => {
                self.me.cwd = self.name(first, b"").dir.bytes[..].into()
            }
            Mount => self.act_on_name(ActionKind::Mount, AT_FDCWD, 0),
            Umount => self.act_on_name(ActionKind::Unmount, AT_FDCWD, 0),
            PivotRoot => self.act_on_name(ActionKind::PivotRoot, AT_FDCWD, 0),
            Chroot => self.act_on_name(ActionKind::Chroot, AT_FDCWD, 0),
            DeleteModule => self.act_on_name(ActionKind::UnloadModule, AT_FDCWD, 0),
            Bpf if args[0] == BPF_PROG_LOAD => self.act_on_name(ActionKind::LoadBpf, AT_FDCWD, 0),
            InitModule | FinitModule => {
                if syscall == FinitModule {
                    self.transfer_at(first, false);
                }
                self.act_on_name(ActionKind::LoadModule, AT_FDCWD, 0);
            }
            _ => {}
        }
    }
}
