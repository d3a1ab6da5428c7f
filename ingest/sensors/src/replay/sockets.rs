//! Sockets, and the connections that they make and take.

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;

use backtrail_event::{
    Action, ActionKind, ActionTarget, BootNs, Endpoints, EventKind, Inference, Key, KeyKind,
};
use serde::{Deserialize, Serialize};

use super::descriptors::{Object, Slot};
use super::files::inode_key;
use super::opens::O_CLOEXEC;
use super::pairing::{Door, End, Side};
use super::{Turn, key, key_of};
use crate::{AT_FDCWD, Address, CallDetail, NameType};

pub(super) const NOWHERE: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);
const AF_UNIX: u64 = 1;
const AF_INET: u64 = 2;
const AF_INET6: u64 = 10;
const SOCK_STREAM: u64 = 1;
const SOCK_SEQPACKET: u64 = 5;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Socket {
    pub id: Key,
    pub is_datagram: bool,
    pub is_unix: bool,
    /// For reading and for writing, once it is connected.
    pub keys: Option<[Key; 2]>,
    /// Its flows begin no earlier than its connection.
    pub since: BootNs,
    pub own: Option<Address>,
    pub door: Option<Door>,
    pub peer: Option<Address>,
}

pub(super) type Shared = Rc<RefCell<Socket>>;

pub(super) fn ip(address: &Option<Address>) -> Option<SocketAddr> {
    address.as_ref()?.ip()
}

impl Turn<'_> {
    fn new_socket(&mut self) -> Socket {
        let is_datagram = self.report.detail == Some(CallDetail::DatagramSocket);
        let own = self.report.local_address.map(Address::Ip);
        // A sensor that gives no descriptor tells sockets apart by their addresses.
        let id = match self.report.local_address.filter(|_| is_datagram) {
            Some(local) => key_of(KeyKind::Socket, format!("{} {local}", self.me.key).as_bytes()),
            None => self.host.new_key(KeyKind::Socket),
        };
        Socket { id, is_datagram, own, ..Socket::default() }
    }

    fn install(&mut self, descriptor: i32, socket: Socket, is_cloexec: bool) -> Shared {
        let socket = Rc::new(RefCell::new(socket));
        self.add(descriptor, Slot::both_ways(Object::Socket(socket.clone()), is_cloexec));
        socket
    }

    /// A call has shown that the descriptor is a socket, whatever the table says.
    pub(super) fn socket_at(&mut self, descriptor: i32) -> Shared {
        if let Some(Slot { object: Object::Socket(socket), .. }) = self.me.table.get(descriptor) {
            return socket.clone();
        }
        let socket = self.new_socket();
        self.install(descriptor, socket, false)
    }

    pub(super) fn socket(&mut self, [family, kind, protocol, _]: [u64; 4], descriptor: i32) {
        let is_datagram = !matches!(kind & 0xf, SOCK_STREAM | SOCK_SEQPACKET);
        let mut socket = Socket { is_datagram, is_unix: family == AF_UNIX, ..self.new_socket() };
        if !matches!(family, AF_UNIX | AF_INET | AF_INET6) {
            let number = (family << 16 | protocol & 0xffff) as u32;
            self.emit(EventKind::Channel { key: socket.id, number });
            socket.keys = Some([socket.id; 2]);
        }
        self.install(descriptor, socket, kind as u32 & O_CLOEXEC != 0);
    }

    pub(super) fn socket_pair(&mut self, descriptors: [i32; 2], is_cloexec: bool) {
        let key = self.host.new_key(KeyKind::Unix);
        self.emit(EventKind::Unix { key, name: Vec::new() });
        for descriptor in descriptors {
            let socket = Socket { is_unix: true, keys: Some([key; 2]), ..self.new_socket() };
            self.install(descriptor, socket, is_cloexec);
        }
    }

    /// The inode, where the report has it, is the same by whichever path the socket is reached.
    pub(super) fn door(&self, address: &Address) -> Option<Door> {
        let item = self.report.paths.iter().rfind(|item| item.name_type != NameType::Parent);
        match (address, item.and_then(|item| item.inode)) {
            (Address::Ip(address), _) => (address.port() != 0).then(|| address.port().into()),
            (Address::Unix(_), Some(inode)) => Some(inode_key(KeyKind::Unix, inode).0),
            (Address::Unix(name), _) if name.starts_with(&[0]) => {
                Some(key_of(KeyKind::Unix, name).0)
            }
            (Address::Unix(name), _) if name.is_empty() => None,
            (Address::Unix(name), _) => Some(self.path_key(&self.name(AT_FDCWD, name)).0),
            (Address::Other { .. }, _) => None,
        }
    }

    /// After a bind, or a call that asks for the address.
    pub(super) fn learn_own_address(&mut self, descriptor: i32) {
        let Some(address) = &self.report.address else { return };
        let (socket, door) = (self.socket_at(descriptor), self.door(address));
        let mut socket = socket.borrow_mut();
        socket.is_unix |= matches!(address, Address::Unix(_));
        if socket.door.is_none() && socket.peer.is_none() && socket.keys.is_none() {
            socket.door = door;
            if let Some(door) = door {
                self.host.pairing.open_door(door);
            }
        }
        socket.own = Some(address.clone());
    }

    /// For a connection that the log does not show being made.
    pub(super) fn learn_peer(&mut self, descriptor: i32) {
        let Some(peer) = ip(&self.report.address) else { return };
        let shared = self.socket_at(descriptor);
        let mut socket = shared.borrow_mut();
        if socket.keys.is_none() && !socket.is_datagram {
            self.host.coverage.has_unknown_descriptors = true;
            let key = key(KeyKind::Tcp, [socket.id.0]);
            (socket.peer, socket.keys) = (Some(Address::Ip(peer)), Some([key; 2]));
            self.emit(describe(key, &socket, &socket.peer));
        }
    }

    pub(super) fn bind(&mut self, descriptor: i32) {
        self.renew(descriptor, |socket| socket.door.is_some() || socket.peer.is_some());
        self.learn_own_address(descriptor);
        self.act_on_address(ActionKind::Bind, descriptor, self.report.address.clone(), 0);
    }

    pub(super) fn listen(&mut self, descriptor: i32) {
        let socket = self.socket_at(descriptor);
        let (door, own) = (socket.borrow().door, socket.borrow().own.clone());
        let entered = BootNs(self.report.time_ns);
        if let Some(door) = door {
            self.host.pairing.listen(door, entered);
        }
        self.act_on_address(ActionKind::Listen, descriptor, own, 0);
    }

    /// Where closes are not logged, the table may have an earlier socket, which the call cannot be of.
    fn renew(&mut self, descriptor: i32, is_stale: impl Fn(&Socket) -> bool) -> Shared {
        if is_stale(&self.socket_at(descriptor).borrow()) {
            self.replace(descriptor, None);
        }
        self.socket_at(descriptor)
    }

    pub(super) fn act_on_address(
        &mut self,
        act: ActionKind,
        descriptor: i32,
        address: Option<Address>,
        errno: u32,
    ) {
        let is_datagram = self.socket_at(descriptor).borrow().is_datagram;
        let subject = match address {
            Some(Address::Ip(address)) => ActionTarget::Address {
                kind: if is_datagram { KeyKind::Udp } else { KeyKind::Tcp },
                address,
            },
            Some(Address::Unix(name)) => ActionTarget::Unix { name },
            _ => return,
        };
        self.emit(EventKind::Action(Action { kind: act, errno, target: subject }.into()));
    }

    /// `is_second` if it may only be the end of a connect that was in progress.
    pub(super) fn connect(&mut self, descriptor: i32, is_second: bool) {
        let peer = &self.report.address;
        let is_connected = |socket: &Socket| socket.keys.is_some() && !socket.is_datagram;
        let is_done = |socket: &Socket| is_connected(socket) && is_second && socket.peer == *peer;
        if matches!(peer, None | Some(Address::Other { .. }))
            || is_done(&self.socket_at(descriptor).borrow())
        {
            return;
        }
        let shared = self.renew(descriptor, is_connected);
        let mut socket = shared.borrow_mut();
        socket.peer.clone_from(peer);
        socket.is_unix = matches!(peer, Some(Address::Unix(_)));
        match socket.is_datagram {
            true => socket.keys = self.datagram_keys(&socket, peer),
            false => self.join(&mut socket, peer.as_ref().and_then(|peer| self.door(peer)), false),
        }
        drop(socket);
        let is_cloexec = self.me.table.get(descriptor).is_some_and(|slot| slot.is_cloexec);
        self.hold(&Slot::both_ways(Object::Socket(shared), is_cloexec));
    }

    pub(super) fn accept(&mut self, listener: i32, descriptor: i32, is_cloexec: bool) {
        let listener = self.renew(listener, |socket| socket.keys.is_some());
        let (listener, peer) = (listener.borrow(), self.report.address.clone());
        let is_unix = listener.is_unix || matches!(peer, Some(Address::Unix(_)));
        let mut socket = Socket { is_unix, peer, own: listener.own.clone(), ..self.new_socket() };
        let door = listener.door.or(self.report.local_address.map(|local| local.port().into()));
        self.join(&mut socket, door, true);
        drop(listener);
        self.install(descriptor, socket, is_cloexec);
    }

    /// Where a sensor gives both ends, they are the key.
    pub(super) fn key_by_ends(&self) -> Option<Key> {
        let mut ends = [self.report.local_address?, ip(&self.report.address)?];
        ends.sort_unstable();
        Some(key_of(KeyKind::Tcp, format!("{ends:?}").as_bytes()))
    }

    fn join(&mut self, socket: &mut Socket, door: Option<Door>, is_accepted: bool) {
        let (now, by_ends) = (self.now(), self.key_by_ends());
        let kind = if socket.is_unix { KeyKind::Unix } else { KeyKind::Tcp };
        let own = End { key: by_ends.unwrap_or(key(kind, [socket.id.0])), door, time: now };
        let side = ip(&socket.peer).map_or(Side::Loopback, |peer| peer.ip().into());
        let side = if socket.is_unix { Side::Unix } else { side };
        let mut pairs = match is_accepted {
            _ if by_ends.is_some() => Default::default(),
            true => self.host.pairing.accept(side, own),
            false => self.host.pairing.connect(side, own, BootNs(self.report.time_ns)),
        };
        if pairs.sure.is_none() && by_ends.is_none() {
            let side = (socket.is_unix || socket.peer.is_some()).then_some(side);
            pairs.doubted.extend(self.host.pairing.across(side, own, is_accepted));
        }
        let End { key, time, .. } = pairs.sure.unwrap_or(own);
        // A connection begins with its connect, which had begun before an accept that ended first.
        socket.since = if pairs.sure.is_some() && !is_accepted { BootNs(time.0 - 1) } else { time };
        socket.keys = Some([key; 2]);
        let time = if is_accepted { now } else { socket.since };
        let event =
            if is_accepted { EventKind::Accept { key } } else { EventKind::Connect { key } };
        let name = if is_accepted { &socket.own } else { &socket.peer };
        for what in [describe(key, socket, name), event] {
            self.host.emit_at(time, self.me.key, what);
        }
        for other in pairs.doubted {
            self.host.infer([key, other], Inference::Same, [now; 2]);
        }
    }

    /// For a send or a receive on an `UNREPORTED_FD` descriptor.
    pub(super) fn untold_socket(&mut self) -> Shared {
        let peer = self.report.address.clone();
        let is_unix = matches!(peer, Some(Address::Unix(_)));
        let id = key_of(KeyKind::Tcp, format!("{} {peer:?}", self.me.key).as_bytes());
        let mut socket = Socket { is_unix, peer, ..self.new_socket() };
        if !socket.is_datagram || socket.own.is_none() {
            socket.id = id;
        }
        if !socket.is_datagram {
            let key = self.key_by_ends().unwrap_or(id);
            self.emit(describe(key, &socket, &socket.peer));
            (socket.keys, socket.since) = (Some([key; 2]), self.now());
        }
        Rc::new(RefCell::new(socket))
    }
}

fn describe(key: Key, socket: &Socket, name: &Option<Address>) -> EventKind {
    let [local, remote] = [&socket.own, &socket.peer].map(|end| ip(end).unwrap_or(NOWHERE));
    match name {
        Some(Address::Unix(name)) => EventKind::Unix { key, name: name.clone() },
        _ if socket.is_unix => EventKind::Unix { key, name: Vec::new() },
        _ => EventKind::Tcp { key, endpoints: Endpoints { local, remote }.into() },
    }
}
