//! Calls that give a process its end of a connection, with the addresses by which ends are joined.

use std::net::{IpAddr, SocketAddr};

use backtrail_event::{Endpoints, Key};
use xxhash_rust::xxh3::xxh3_64;

use super::call::{Call, Detail, Number};
use super::descriptors::Held;
use super::process::Actor;

const AF_UNIX: u8 = 1;
const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const MAX_UNIX_NAME_LEN: usize = 108;
const BACKLOG: u64 = 128;

/// With the values of `socket`'s types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Stream = 1,
    Datagrams = 2,
}

/// A `struct sockaddr`.
#[derive(Clone)]
pub(super) struct Address(Vec<u8>);

impl Address {
    pub fn ip(address: SocketAddr) -> Self {
        let port = address.port().to_be_bytes();
        Self(match address.ip() {
            IpAddr::V4(ip) => [&[AF_INET, 0], &port, &ip.octets()[..], &[0; 8]].concat(),
            IpAddr::V6(ip) => [&[AF_INET6, 0], &port, &[0; 4][..], &ip.octets(), &[0; 4]].concat(),
        })
    }

    pub fn unix(name: &[u8]) -> Self {
        let mut name = name[..name.len().min(MAX_UNIX_NAME_LEN)].to_vec();
        // A path ends at its first zero, and callers leave anything after that.
        if name.first().is_some_and(|&first| first != 0) {
            name.truncate(memchr::memchr(0, &name).unwrap_or(name.len()));
            name.push(0);
        }
        Self([&[AF_UNIX, 0], &name[..]].concat())
    }

    fn is_unix(&self) -> bool {
        self.0[0] == AF_UNIX
    }

    fn has_port(&self) -> bool {
        !self.is_unix() && self.0[2..4] != [0, 0]
    }

    /// By the port alone, since a listener may take any address.
    fn as_bound(&self) -> Held {
        Held::Bound(xxh3_64(if self.is_unix() { &self.0 } else { &self.0[2..4] }))
    }

    pub fn call(&self, number: Number, descriptor: u64) -> Call<'_> {
        Call::new(number, &[descriptor, 0, self.0.len() as u64]).with(Detail::Address(&self.0))
    }

    /// For a datagram, if it is known where that went or came from.
    pub fn as_peer(&self) -> Option<Detail<'_>> {
        self.has_port().then_some(Detail::Address(&self.0))
    }
}

/// As it was last described. Both ends of a Unix connection have the listener's name.
#[derive(Clone)]
pub(super) struct Socket {
    pub style: Style,
    local: Address,
    pub remote: Address,
    /// A connect or an accept has been written for it.
    pub is_opened: bool,
}

impl Socket {
    pub fn ip(style: Style, ends: &Endpoints) -> Self {
        let (local, remote) = (Address::ip(ends.local), Address::ip(ends.remote));
        Self { style, local, remote, is_opened: false }
    }

    pub fn unix(name: &[u8]) -> Self {
        let (local, remote) = (Address::unix(name), Address::unix(name));
        Self { style: Style::Stream, local, remote, is_opened: false }
    }

    pub fn opened_if(self, is_opened: bool) -> Self {
        Self { is_opened, ..self }
    }
}

impl Actor<'_> {
    pub fn connect(&mut self, key: Key) -> Option<u64> {
        let Socket { local, remote, .. } = self.open_connection(key)?;
        let descriptor = self.socket(Held::Socket(key), &remote, Style::Stream);
        self.call(remote.call(Number::Connect, descriptor));
        if !local.is_unix() {
            self.call(local.call(Number::Getsockname, descriptor));
        }
        Some(descriptor)
    }

    pub fn accept(&mut self, key: Key) {
        let Some(Socket { local, remote, .. }) = self.open_connection(key) else { return };
        let listener = self.process.descriptors.find(local.as_bound());
        let listener = listener.unwrap_or_else(|| self.listen(&local, 0));
        let peer = if local.is_unix() { Address::unix(b"") } else { remote };
        let descriptor = self.allot(Held::Socket(key));
        self.call(peer.call(Number::Accept, listener).returning(descriptor));
        if !local.is_unix() {
            self.call(local.call(Number::Getsockname, descriptor));
        }
    }

    pub fn pair(&mut self, key: Key) {
        let ends = [Held::Socket(key), Held::OtherEnd(key)].map(|end| self.allot(end));
        let args = [AF_UNIX.into(), Style::Stream as u64];
        self.call(Call::new(Number::Socketpair, &args).with(Detail::Pair(ends)));
    }

    /// For a socket that the process was not seen to get. `None` if no addresses can stand for it.
    pub fn adopt(&mut self, key: Key) -> Option<u64> {
        let socket = self.host.sockets.get(key).filter(|socket| !socket.local.is_unix())?;
        let Socket { style, local, remote, is_opened } = socket.clone();
        if style == Style::Stream && !is_opened {
            return self.connect(key);
        }
        let descriptor = self.socket(Held::Socket(key), &local, style);
        if style == Style::Stream {
            // A second connect would be a second connection.
            self.call(local.call(Number::Getsockname, descriptor));
            self.call(remote.call(Number::Getpeername, descriptor));
        } else if local.has_port() {
            self.call(local.call(Number::Bind, descriptor));
        }
        Some(descriptor)
    }

    pub fn bind(&mut self, address: &Address, style: Style) -> u64 {
        let descriptor = self.socket(address.as_bound(), address, style);
        self.call(address.call(Number::Bind, descriptor));
        descriptor
    }

    pub fn listen(&mut self, address: &Address, errno: u32) -> u64 {
        let bound = self.process.descriptors.find(address.as_bound());
        let descriptor = bound.unwrap_or_else(|| self.bind(address, Style::Stream));
        self.call(Call::new(Number::Listen, &[descriptor, BACKLOG]).ending_in(errno));
        descriptor
    }

    pub fn attempt(&mut self, number: Number, address: &Address, style: Style, errno: u32) {
        let descriptor = self.socket(Held::Spare, address, style);
        self.call(address.call(number, descriptor).ending_in(errno));
        self.close(Held::Spare);
    }

    fn open_connection(&mut self, key: Key) -> Option<Socket> {
        // The key may have been a pair's before.
        self.close(Held::OtherEnd(key));
        let socket = self.host.sockets.get(key)?;
        socket.is_opened = true;
        Some(socket.clone())
    }

    fn socket(&mut self, held: Held, like: &Address, style: Style) -> u64 {
        let (descriptor, args) = (self.allot(held), [like.0[0].into(), style as u64]);
        self.call(Call::new(Number::Socket, &args).returning(descriptor));
        descriptor
    }
}
