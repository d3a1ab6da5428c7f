//! Sockets without connections have a node for each peer and direction.

use backtrail_event::{Endpoints, EventKind, Key, KeyKind};

use super::sockets::{NOWHERE, Socket, ip};
use super::{Turn, key, key_of};
use crate::Address;

impl Turn<'_> {
    /// For a socket that has been connected to `peer`.
    pub(super) fn datagram_keys(
        &mut self,
        socket: &Socket,
        peer: &Option<Address>,
    ) -> Option<[Key; 2]> {
        Some([false, true].map(|is_sent| self.datagram_key(socket, peer, is_sent)))
    }

    pub(super) fn datagram_key(
        &mut self,
        socket: &Socket,
        peer: &Option<Address>,
        is_sent: bool,
    ) -> Key {
        if socket.is_unix || matches!(peer, Some(Address::Unix(_))) {
            // Senders and their receiver meet at its name.
            let (address, door) = match is_sent {
                true => (peer, peer.as_ref().and_then(|peer| self.door(peer))),
                false => (&socket.own, socket.door),
            };
            let key = key(KeyKind::Datagrams, [door.unwrap_or(socket.id.0)]);
            let name =
                if let Some(Address::Unix(name)) = address { name.clone() } else { Vec::new() };
            self.emit(EventKind::Unix { key, name });
            return key;
        }
        let [local, remote] = [&socket.own, peer].map(|end| ip(end).unwrap_or(NOWHERE));
        let key = key_of(KeyKind::Udp, format!("{} {is_sent} {remote}", socket.id).as_bytes());
        let (ends, is_connected) = (Endpoints { local, remote }.into(), socket.peer.is_some());
        self.emit(EventKind::Udp {
            key,
            is_sent,
            is_connected,
            endpoints: ends,
            network_namespace: 0,
        });
        key
    }
}
