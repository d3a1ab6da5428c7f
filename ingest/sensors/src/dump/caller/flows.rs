//! The calls that move data, map memory, or signal or trace another process.
//!
//! A *dump* writes a recording as an audit log. A recording names each object by a hash, its *key*.

use backtrail_event::{BootNs, Key, KeyKind, Range};

use super::Caller;
use crate::dump::call::{AuxRecord, Call, SyscallNumber};
use crate::dump::descriptor_table::{Access, Resource};
use crate::dump::process::{Flow, OngoingFlow};
use crate::dump::socket::SocketType;
use crate::linux::{MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE, PTRACE_ATTACH, SIGUSR1};

/// A recording has no byte counts, and 0 would say that nothing flowed.
const BYTE_COUNT: u64 = 1;

impl Caller<'_> {
    pub fn write_flow(&mut self, flow: Flow) {
        let is_udp = |key: Key| key.kind() == Some(KeyKind::Udp);
        match flow {
            Flow::Read(key) => self.transfer(key, Access::Read),
            Flow::Write(key) => self.transfer(key, Access::Write),
            // `sendfile` has no place for a datagram's address.
            Flow::Copy { from, to } if is_udp(from) || is_udp(to) => {
                self.transfer(from, Access::Read);
                self.transfer(to, Access::Write);
            }
            Flow::Copy { from, to } => {
                let source = self.descriptor(from, Access::Read);
                let destination = self.descriptor(to, Access::Write);
                let args = [destination, source, 0, BYTE_COUNT];
                self.call(Call::new(SyscallNumber::Sendfile, &args).returning(BYTE_COUNT));
            }
            // A recording does not say which signal it was, and 0 would only probe the process.
            Flow::Signal(key) => {
                self.call_on_process(key, |pid| Call::new(SyscallNumber::Kill, &[pid, SIGUSR1]));
            }
            Flow::Ptrace(key) => self.call_on_process(key, |pid| {
                Call::new(SyscallNumber::Ptrace, &[PTRACE_ATTACH, pid])
            }),
        }
    }

    /// Ends the ongoing flows that end by `time`.
    ///
    /// An audit event is an instant, so a flow that lasts is written again when it ends. That is
    /// left out if nothing has happened in between, or if its TCP connection has been closed.
    pub fn end_flows(&mut self, time: BootNs) {
        while let Some(entry) = self.process.ongoing_flows.first_entry()
            && entry.key().end <= time
        {
            let (OngoingFlow { flow, .. }, first_serial) = entry.remove_entry();
            let is_closed = match flow {
                Flow::Read(key) | Flow::Write(key) if key.kind() == Some(KeyKind::Tcp) => {
                    self.find_socket(key, Access::Read).is_none()
                }
                _ => false,
            };
            if first_serial != self.host.records.last_serial() && !is_closed {
                self.write_flow(flow);
            }
        }
    }

    pub fn map(&mut self, key: Key, range: Range, can_write: bool) {
        let access = if can_write { Access::ReadWrite } else { Access::Read };
        let protection = if can_write { PROT_READ | PROT_WRITE } else { PROT_READ };
        let flags = if can_write { MAP_SHARED } else { MAP_PRIVATE };
        let descriptor = self.descriptor(key, access);
        let call = Call::new(SyscallNumber::Mmap, &[0, range.len.max(1), protection, flags]);
        self.call(call.returning(range.start).with_aux(AuxRecord::Mmap { descriptor, flags }));
    }

    /// Writes one read or write, with the call that suits the object.
    fn transfer(&mut self, key: Key, access: Access) {
        use SyscallNumber::{ProcessVmReadv, ProcessVmWritev, Read, Recvfrom, Sendto, Write};
        let is_read = access == Access::Read;
        if key.kind() == Some(KeyKind::Process) {
            let number = if is_read { ProcessVmReadv } else { ProcessVmWritev };
            self.call_on_process(key, |pid| Call::new(number, &[pid]).returning(BYTE_COUNT));
            return;
        }
        let args = [self.descriptor(key, access), 0, BYTE_COUNT];
        let call = match self.host.sockets.get_mut(key) {
            Some(socket) if socket.socket_type == SocketType::Datagram => {
                let call = Call::new(if is_read { Recvfrom } else { Sendto }, &args);
                // A peer without a port is not known.
                let peer = &socket.remote;
                if peer.has_port() { call.with_aux(peer.aux_record()) } else { call }
            }
            _ => Call::new(if is_read { Read } else { Write }, &args),
        };
        self.host.records.add_call(&self.process.identity, &call.returning(BYTE_COUNT));
    }

    /// Writes the call that `build` makes from the pid of `target`, if that process is known.
    fn call_on_process(&mut self, target: Key, build: impl FnOnce(u64) -> Call<'static>) {
        if let Some(target) = self.host.processes.peek(target).map(|process| &process.identity) {
            let call = build(target.pid.into()).with_aux(AuxRecord::ObjPid(target));
            self.host.records.add_call(&self.process.identity, &call);
        }
    }

    /// Returns a descriptor for any object. A socket that has no usable addresses is opened as a
    /// file.
    fn descriptor(&mut self, key: Key, access: Access) -> u64 {
        let socket = match key.kind() {
            Some(KeyKind::Tcp | KeyKind::Udp | KeyKind::Unix) => {
                self.find_socket(key, access).or_else(|| self.recreate_socket(key))
            }
            _ => None,
        };
        socket.unwrap_or_else(|| self.file_descriptor(key, access))
    }

    fn find_socket(&mut self, key: Key, access: Access) -> Option<u64> {
        // Both lookups always run, so that both ends of a pair count as used.
        let read_end = self.process.descriptors.find(Resource::PairReadEnd(key));
        let socket = self.process.descriptors.find(Resource::Socket(key));
        if access == Access::Read { read_end.or(socket) } else { socket }
    }
}
