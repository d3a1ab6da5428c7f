//! The sockets of a recording, with their addresses in the kernel's layout.

use std::net::{IpAddr, SocketAddr};

use backtrail_event::Endpoints;
use xxhash_rust::xxh3::xxh3_64;

use super::call::{AuxRecord, Call, SyscallNumber};
use super::descriptor_table::Resource;
use crate::linux::{AF_INET, AF_INET6, AF_UNIX};

const MAX_UNIX_NAME_LEN: usize = 108;

/// A socket's type, with the value that `socket` takes for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SocketType {
    Stream = 1,
    Datagram = 2,
}

/// The bytes of a `struct sockaddr` on a little-endian host.
#[derive(Clone)]
pub(super) struct Sockaddr {
    bytes: Vec<u8>,
}

impl Sockaddr {
    pub fn ip(address: SocketAddr) -> Self {
        let port = address.port().to_be_bytes();
        let bytes = match address.ip() {
            IpAddr::V4(ip) => [&AF_INET.to_le_bytes(), &port, &ip.octets()[..], &[0; 8]].concat(),
            IpAddr::V6(ip) => {
                [&AF_INET6.to_le_bytes(), &port, &[0; 4][..], &ip.octets(), &[0; 4]].concat()
            }
        };
        Self { bytes }
    }

    pub fn unix(name: &[u8]) -> Self {
        let mut name = name[..name.len().min(MAX_UNIX_NAME_LEN)].to_vec();
        // A path ends at its first zero byte, and programs leave garbage after that.
        if name.first().is_some_and(|&first| first != 0) {
            name.truncate(memchr::memchr(0, &name).unwrap_or(name.len()));
            name.push(0);
        }
        Self { bytes: [&AF_UNIX.to_le_bytes(), &name[..]].concat() }
    }

    pub fn family(&self) -> u16 {
        self.bytes[0].into()
    }

    pub fn is_unix(&self) -> bool {
        self.family() == AF_UNIX
    }

    pub fn has_port(&self) -> bool {
        !self.is_unix() && self.port_bytes() != [0, 0]
    }

    fn port_bytes(&self) -> &[u8] {
        &self.bytes[2..4]
    }

    /// Identifies the socket that is bound to this address. An IP socket goes by its port alone,
    /// since a listener may be bound to all addresses.
    pub fn bound_socket(&self) -> Resource {
        Resource::BoundSocket(xxh3_64(if self.is_unix() { &self.bytes } else { self.port_bytes() }))
    }

    pub fn aux_record(&self) -> AuxRecord<'_> {
        AuxRecord::Sockaddr(&self.bytes)
    }

    /// Returns a call such as `connect`, which takes a descriptor and this address.
    pub fn call(&self, number: SyscallNumber, descriptor: u64) -> Call<'_> {
        Call::new(number, &[descriptor, 0, self.bytes.len() as u64]).with_aux(self.aux_record())
    }
}

/// A socket as it was last described. Both ends of a Unix connection have the listener's name.
#[derive(Clone)]
pub(super) struct Socket {
    pub socket_type: SocketType,
    pub local: Sockaddr,
    pub remote: Sockaddr,
    /// Whether a connect or an accept has been written for this socket.
    pub is_connected: bool,
}

impl Socket {
    pub fn ip(socket_type: SocketType, endpoints: &Endpoints) -> Self {
        Self {
            socket_type,
            local: Sockaddr::ip(endpoints.local),
            remote: Sockaddr::ip(endpoints.remote),
            is_connected: false,
        }
    }

    pub fn unix(name: &[u8]) -> Self {
        Self {
            socket_type: SocketType::Stream,
            local: Sockaddr::unix(name),
            remote: Sockaddr::unix(name),
            is_connected: false,
        }
    }
}
