//! Calls that move data, or reach into another process.

use backtrail_event::{BootNs, Key, KeyKind, Range};

use super::call::{Call, Detail, Number};
use super::descriptors::{Access, Held};
use super::process::Actor;
use super::sockets::Style;

/// Neither is recorded, and 0 would say that nothing flowed.
const BYTES: u64 = 1;
const SIGUSR1: u64 = 10;
const PTRACE_ATTACH: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flow {
    Read(Key),
    Write(Key),
    Copy { from: Key, to: Key },
    Signal(Key),
    Trace(Key),
}

impl Flow {
    /// In an asynchronous request, the process's memory is one side.
    pub fn copy(from: Key, to: Key) -> Self {
        match (from.kind(), to.kind()) {
            (None, _) => Self::Write(to),
            (_, None) => Self::Read(from),
            _ => Self::Copy { from, to },
        }
    }
}

impl Actor<'_> {
    pub fn flow(&mut self, flow: Flow) {
        match flow {
            Flow::Read(key) => self.transfer(key, Access::Read),
            Flow::Write(key) => self.transfer(key, Access::Write),
            // `sendfile` has no place for a datagram's address.
            Flow::Copy { from, to }
                if [from, to].iter().any(|it| it.kind() == Some(KeyKind::Udp)) =>
            {
                self.transfer(from, Access::Read);
                self.transfer(to, Access::Write);
            }
            Flow::Copy { from, to } => {
                let from = self.descriptor(from, Access::Read);
                let to = self.descriptor(to, Access::Write);
                self.call(Call::new(Number::Sendfile, &[to, from, 0, BYTES]).returning(BYTES));
            }
            Flow::Signal(key) => self.reach(key, |pid| Call::new(Number::Kill, &[pid, SIGUSR1])),
            Flow::Trace(key) => {
                self.reach(key, |pid| Call::new(Number::Ptrace, &[PTRACE_ATTACH, pid]));
            }
        }
    }

    /// An audit event is an instant, so a flow that lasts is written again when it ends, unless
    /// nothing has happened in between.
    pub fn end_flows(&mut self, by: BootNs) {
        while let Some(first) = self.process.lasting.first_entry().filter(|it| it.key().0 <= by) {
            let ((_, flow), began) = first.remove_entry();
            let is_closed = matches!(flow, Flow::Read(key) | Flow::Write(key)
                if key.kind() == Some(KeyKind::Tcp) && self.held_socket(key, Access::Read).is_none());
            if began != self.host.records.serial() && !is_closed {
                self.flow(flow);
            }
        }
    }

    pub fn map(&mut self, key: Key, range: Range, can_write: bool) {
        // PROT_READ | PROT_WRITE and MAP_SHARED, or PROT_READ and MAP_PRIVATE.
        let (access, protection, flags) =
            if can_write { (Access::Both, 3, 1) } else { (Access::Read, 1, 2) };
        let descriptor = self.descriptor(key, access);
        let call = Call::new(Number::Mmap, &[0, range.len.max(1), protection, flags]);
        self.call(call.returning(range.start).with(Detail::Mapped { descriptor, flags }));
    }

    fn transfer(&mut self, key: Key, access: Access) {
        let pick = |read, write| if access == Access::Read { read } else { write };
        if key.kind() == Some(KeyKind::Process) {
            let number = pick(Number::ProcessVmReadv, Number::ProcessVmWritev);
            return self.reach(key, |pid| Call::new(number, &[pid]).returning(BYTES));
        }
        let args = [self.descriptor(key, access), 0, BYTES];
        let datagrams = self.host.sockets.get(key).filter(|it| it.style == Style::Datagrams);
        let call = match datagrams {
            Some(socket) => Call {
                detail: socket.remote.as_peer(),
                ..Call::new(pick(Number::Recvfrom, Number::Sendto), &args)
            },
            None => Call::new(pick(Number::Read, Number::Write), &args),
        };
        self.host.records.call(&self.process.identity, &call.returning(BYTES));
    }

    fn reach(&mut self, key: Key, call: impl FnOnce(u64) -> Call<'static>) {
        if let Some(target) = self.host.processes.peek(key).map(|target| &target.identity) {
            let call = call(target.pid.into()).with(Detail::Target(target));
            self.host.records.call(&self.process.identity, &call);
        }
    }

    fn descriptor(&mut self, key: Key, access: Access) -> u64 {
        let socket = match key.kind() {
            Some(KeyKind::Tcp | KeyKind::Udp | KeyKind::Unix) => {
                self.held_socket(key, access).or_else(|| self.adopt(key))
            }
            _ => None,
        };
        socket.unwrap_or_else(|| self.file(key, access))
    }

    fn held_socket(&mut self, key: Key, access: Access) -> Option<u64> {
        let table = &mut self.process.descriptors;
        let other_end = table.find(Held::OtherEnd(key)).filter(|_| access == Access::Read);
        other_end.or(table.find(Held::Socket(key)))
    }
}
