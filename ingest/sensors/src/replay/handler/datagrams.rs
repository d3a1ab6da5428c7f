//! Derives the keys of datagram sockets, which have one node for each peer and direction.
//!
//! A *key* is the hash by which Backtrail's events refer to a process or an object.

use backtrail_event::{Endpoints, EventKind, Key, KeyKind};

use super::EventHandler;
use super::sockets::UNKNOWN_ENDPOINT;
use crate::Address;
use crate::replay::keys::{key_from_bytes, key_from_numbers};
use crate::replay::state::Socket;

impl EventHandler<'_> {
    /// Returns the key of the datagrams that `socket` sends to `peer` or receives from it, and
    /// emits the key's description.
    pub(super) fn datagram_key(
        &mut self,
        socket: &Socket,
        peer: Option<&Address>,
        is_sent: bool,
    ) -> Key {
        if socket.is_unix || matches!(peer, Some(Address::Unix(_))) {
            return self.unix_datagram_key(socket, peer, is_sent);
        }
        let local = socket.local_ip().unwrap_or(UNKNOWN_ENDPOINT);
        let remote = peer.and_then(Address::as_ip).unwrap_or(UNKNOWN_ENDPOINT);
        let identity = format!("{} {is_sent} {remote}", socket.id);
        let key = key_from_bytes(KeyKind::Udp, identity.as_bytes());
        self.emit(EventKind::Udp {
            key,
            is_sent,
            is_connected: socket.peer.is_some(),
            endpoints: Endpoints { local, remote }.into(),
            network_namespace: 0,
        });
        key
    }

    /// The key comes from the receiver's name, so that its senders share a node with it.
    fn unix_datagram_key(&mut self, socket: &Socket, peer: Option<&Address>, is_sent: bool) -> Key {
        let receiver = if is_sent { peer } else { socket.local.as_ref() };
        let receiver_id =
            if is_sent { peer.and_then(|peer| self.listener_id(peer)) } else { socket.listener };
        let key = key_from_numbers(KeyKind::Datagrams, [receiver_id.unwrap_or(socket.id.0)]);
        let name = match receiver {
            Some(Address::Unix(name)) => name.clone(),
            _ => Vec::new(),
        };
        self.emit(EventKind::Unix { key, name });
        key
    }
}
