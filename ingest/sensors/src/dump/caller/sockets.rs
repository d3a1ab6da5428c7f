//! The calls that give a process its end of a connection. They show the addresses by which a reader
//! joins the two ends.
//!
//! A *dump* writes a recording as an audit log. A recording names each connection by a hash, its
//! *key*.

use backtrail_event::Key;

use super::Caller;
use crate::dump::call::{AuxRecord, Call, SyscallNumber};
use crate::dump::descriptor_table::Resource;
use crate::dump::socket::{Sockaddr, Socket, SocketType};
use crate::linux::AF_UNIX;

const LISTEN_BACKLOG: u64 = 128;

impl Caller<'_> {
    /// Writes a connect, and returns its descriptor. Returns `None` if the socket is not known.
    pub fn connect(&mut self, key: Key) -> Option<u64> {
        let Socket { local, remote, .. } = self.mark_connected(key)?;
        let descriptor =
            self.new_socket(Resource::Socket(key), remote.family(), SocketType::Stream);
        self.call(remote.call(SyscallNumber::Connect, descriptor));
        if !local.is_unix() {
            self.call(local.call(SyscallNumber::Getsockname, descriptor));
        }
        Some(descriptor)
    }

    /// Writes an accept, after creating a listener if the process has none for the address.
    pub fn accept(&mut self, key: Key) {
        let Some(Socket { local, remote, .. }) = self.mark_connected(key) else { return };
        let listener = self.process.descriptors.find(local.bound_socket());
        let listener = listener.unwrap_or_else(|| self.listen(&local, 0));
        let peer = if local.is_unix() { Sockaddr::unix(b"") } else { remote };
        let descriptor = self.allocate_descriptor(Resource::Socket(key));
        self.call(peer.call(SyscallNumber::Accept, listener).returning(descriptor));
        if !local.is_unix() {
            self.call(local.call(SyscallNumber::Getsockname, descriptor));
        }
    }

    pub fn socket_pair(&mut self, key: Key) {
        let ends = [Resource::Socket(key), Resource::PairReadEnd(key)];
        let descriptors = ends.map(|end| self.allocate_descriptor(end));
        let call =
            Call::new(SyscallNumber::Socketpair, &[AF_UNIX.into(), SocketType::Stream as u64]);
        self.call(call.with_aux(AuxRecord::FdPair(descriptors)));
    }

    /// Gives the process a descriptor for an IP socket that it was not seen to obtain. Returns
    /// `None` if there are no addresses that could identify the socket.
    pub fn recreate_socket(&mut self, key: Key) -> Option<u64> {
        let socket = self.host.sockets.get_mut(key).filter(|socket| !socket.local.is_unix())?;
        let Socket { socket_type, local, remote, is_connected } = socket.clone();
        if socket_type == SocketType::Stream && !is_connected {
            return self.connect(key);
        }
        let descriptor = self.new_socket(Resource::Socket(key), local.family(), socket_type);
        if socket_type == SocketType::Stream {
            // A second connect would be a second connection, so the process only asks for the ends.
            self.call(local.call(SyscallNumber::Getsockname, descriptor));
            self.call(remote.call(SyscallNumber::Getpeername, descriptor));
        } else if local.has_port() {
            self.call(local.call(SyscallNumber::Bind, descriptor));
        }
        Some(descriptor)
    }

    /// Writes a successful bind, and returns its descriptor.
    pub fn bind(&mut self, address: &Sockaddr, socket_type: SocketType) -> u64 {
        let descriptor = self.new_socket(address.bound_socket(), address.family(), socket_type);
        self.call(address.call(SyscallNumber::Bind, descriptor));
        descriptor
    }

    /// Writes a listen, after a bind if one is needed, and returns its descriptor.
    pub fn listen(&mut self, address: &Sockaddr, errno: u32) -> u64 {
        let bound = self.process.descriptors.find(address.bound_socket());
        let descriptor = bound.unwrap_or_else(|| self.bind(address, SocketType::Stream));
        self.call(
            Call::new(SyscallNumber::Listen, &[descriptor, LISTEN_BACKLOG]).with_errno(errno),
        );
        descriptor
    }

    /// Writes a bind or a connect that failed, on a socket that is created and closed around it.
    pub fn failed_call(
        &mut self,
        number: SyscallNumber,
        address: &Sockaddr,
        socket_type: SocketType,
        errno: u32,
    ) {
        let descriptor = self.new_socket(Resource::TemporarySocket, address.family(), socket_type);
        self.call(address.call(number, descriptor).with_errno(errno));
        self.close(Resource::TemporarySocket);
    }

    /// Notes that a connect or an accept is about to be written for a socket, and returns the
    /// socket.
    fn mark_connected(&mut self, key: Key) -> Option<Socket> {
        // The key may have belonged to a socket pair before.
        self.close(Resource::PairReadEnd(key));
        let socket = self.host.sockets.get_mut(key)?;
        socket.is_connected = true;
        Some(socket.clone())
    }

    /// Writes a `socket` call, and returns its descriptor.
    fn new_socket(&mut self, resource: Resource, family: u16, socket_type: SocketType) -> u64 {
        let descriptor = self.allocate_descriptor(resource);
        let call = Call::new(SyscallNumber::Socket, &[family.into(), socket_type as u64]);
        self.call(call.returning(descriptor));
        descriptor
    }
}
