//! Connections: which side of one a process is on, who is at the other end, and which connections an
//! address has had.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use foldhash::HashMap;

use super::evidence::{Evidence, SECOND_NS, elapsed_ns};
use crate::linux::{FIRST_EPHEMERAL_PORT, INFRASTRUCTURE_TCP_PORTS, INFRASTRUCTURE_UDP_PORTS};
use crate::query::cross_host::PeerFinder;
use crate::query::locality::is_external_connection;
use crate::store::terms::{Index, address_term};
use crate::{Description, Direction, Edge, NodeId, ObjectId, Op, Result, Time};

/// A connection's connect and its accept are among this many of its first edges.
const OPENING_EDGES: usize = 8;
/// Of an address's connections, this many of the first and of the last are looked at.
pub(super) const MAX_CONTACTS: usize = 64;

/// A process's part in a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Server,
    Client,
    /// The process has the server's end from the parent that accepted the connection for it.
    Heir,
    /// The socket has no server, as with a socket pair or Unix datagrams.
    Peer,
}

pub(super) struct Connection {
    pub node: NodeId,
    /// The local and the remote end of a TCP connection or a UDP flow.
    pub addresses: Option<(SocketAddr, SocketAddr)>,
    pub is_udp: bool,
    pub is_unnamed: bool,
    /// Whether nothing shows that the other end is on this host.
    is_external: bool,
    /// Whether the other end is taken for the site's server of names, time or logs.
    is_infrastructure: bool,
    pub connect: Option<Edge>,
    pub accept: Option<Edge>,
}

impl Connection {
    /// Whether both ends are recorded on this host.
    pub fn is_local(&self) -> bool {
        match (self.addresses, self.connect, self.accept) {
            (None, ..) => true,
            (Some((_, remote)), ..) if self.is_udp => remote.ip().to_canonical().is_loopback(),
            (_, Some(connect), Some(accept)) => {
                !connect.is_unverified || connect.cause != accept.effect
            }
            _ => false,
        }
    }

    /// Returns the address of the other end, unless that is recorded on this host.
    pub fn remote(&self) -> Option<SocketAddr> {
        let (_, remote) = self.addresses.filter(|_| !self.is_local())?;
        Some(remote).filter(|remote| !remote.ip().is_unspecified())
    }

    /// Whether a remote end opened the connection. Where the opening was not seen, the ports decide.
    pub fn is_inbound(&self) -> bool {
        let Some((local, remote)) = self.addresses.filter(|_| !self.is_local()) else {
            return false;
        };
        match (self.connect, self.accept) {
            (None, Some(_)) => true,
            (Some(_), None) => false,
            _ => (1..FIRST_EPHEMERAL_PORT).contains(&local.port()) && local.port() < remote.port(),
        }
    }

    /// Returns the remote end of a connection that this host opened, unless it is infrastructure.
    pub fn destination(&self) -> Option<SocketAddr> {
        self.remote().filter(|_| !self.is_inbound() && !self.is_infrastructure)
    }

    /// Whether the other end has an address that is not this host's.
    pub fn leaves_host(&self) -> bool {
        self.is_external && self.remote().is_some()
    }
}

/// A connection's end on another recorded host.
#[derive(Clone, Copy)]
pub(super) struct FarEnd {
    pub node: NodeId,
    pub is_inferred: bool,
    /// What to add to a time on the near host to get one on the far host.
    shift_ns: i128,
}

impl FarEnd {
    pub fn convert(&self, time: Time) -> Time {
        Time::clamped(i128::from(time.0) + self.shift_ns)
    }
}

/// The first and the last connections between one host and one address.
#[derive(Default)]
pub(super) struct Contacts {
    /// The connections with the times at which they were first seen, earliest first.
    pub connections: Vec<(Time, NodeId)>,
    /// Whether there are more between the first and the last.
    pub is_partial: bool,
}

pub(super) struct Connections<'a> {
    evidence: &'a Evidence<'a>,
    by_node: RefCell<HashMap<NodeId, Rc<Connection>>>,
    by_address: RefCell<HashMap<(String, IpAddr), Rc<Contacts>>>,
    peers: Option<RefCell<PeerFinder<'a>>>,
}

impl<'a> Connections<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Self {
        let peers = PeerFinder::new(evidence.reader).map(RefCell::new);
        Self { evidence, by_node: RefCell::default(), by_address: RefCell::default(), peers }
    }

    /// Returns the connection that a socket stands for at `time`.
    pub fn at(&self, socket: ObjectId, time: Time) -> Result<Rc<Connection>> {
        self.get(self.evidence.node(socket, time)?)
    }

    pub fn get(&self, node: NodeId) -> Result<Rc<Connection>> {
        if let Some(connection) = self.by_node.borrow().get(&node) {
            return Ok(connection.clone());
        }
        let object = self.evidence.object(node.object)?;
        let description = object.description(node);
        let opening = |direction, op| -> Result<_> {
            let edges = self.evidence.first_edges(node, direction, Time::MIN, OPENING_EDGES)?;
            Ok(edges.into_iter().find(|edge| edge.op == op))
        };
        let connection = Rc::new(Connection {
            node,
            addresses: match description {
                Some(Description::Tcp { local, remote } | Description::Udp { local, remote }) => {
                    Some((*local, *remote))
                }
                _ => None,
            },
            is_udp: matches!(description, Some(Description::Udp { .. })),
            is_unnamed: matches!(description, Some(Description::Unix { name }) if name.is_empty()),
            is_external: is_external_connection(
                &object,
                node,
                self.evidence.host_addresses(node.object)?,
            ),
            is_infrastructure: self.is_infrastructure(node, description)?,
            connect: opening(Direction::Back, Op::Connect)?,
            accept: opening(Direction::Forward, Op::Accept)?,
        });
        self.by_node.borrow_mut().insert(node, connection.clone());
        Ok(connection)
    }

    /// An infrastructure's port alone proves nothing, since intruders use such ports to pass firewalls.
    /// A command that was given the address, or a TCP connection to port 53, does not count.
    fn is_infrastructure(&self, node: NodeId, description: Option<&Description>) -> Result<bool> {
        let remote = match description {
            Some(Description::Udp { remote, .. })
                if INFRASTRUCTURE_UDP_PORTS.contains(&remote.port()) =>
            {
                remote
            }
            Some(Description::Tcp { remote, .. })
                if INFRASTRUCTURE_TCP_PORTS.contains(&remote.port()) =>
            {
                remote
            }
            _ => return Ok(false),
        };
        let address = remote.ip().to_canonical().to_string();
        let outputs = self.evidence.first_edges(node, Direction::Back, Time::MIN, 1)?;
        let Some(sender) = outputs.first().map(|output| output.cause) else { return Ok(true) };
        // A daemon is often given its server on the command line, and then uses it for a long time.
        let is_brief = self.evidence.object(sender)?.ended().is_some();
        let is_given = self.evidence.runs(sender, |program| {
            program.argv.iter().any(|word| memchr::memmem::find(word, address.as_bytes()).is_some())
        })?;
        let started = self.evidence.object(sender)?.started().unwrap_or(Time::MIN);
        Ok(!(is_given && is_brief && elapsed_ns(started, outputs[0].span.start) < SECOND_NS))
    }

    pub fn side(&self, connection: &Connection, process: ObjectId) -> Result<Side> {
        let acceptor = connection.accept.filter(|accept| !accept.is_unverified);
        if !connection.is_local() && !connection.is_inbound() {
            return Ok(Side::Client);
        }
        let Some(accept) = acceptor else {
            let has_server =
                connection.is_udp || (connection.connect.is_some() && !connection.is_unnamed);
            return Ok(match connection.is_local() {
                false => Side::Server,
                true if has_server && connection.accept.is_none() => Side::Client,
                true => Side::Peer,
            });
        };
        if accept.effect == process {
            return Ok(Side::Server);
        }
        if connection.connect.is_some_and(|connect| connect.cause == process) {
            return Ok(Side::Client);
        }
        let object = self.evidence.object(process)?;
        let acceptor = self.evidence.object(accept.effect)?;
        let is_same_program =
            object.program().map(|own| &own.exe) == acceptor.program().map(|other| &other.exe);
        Ok(match object.started() {
            _ if connection.is_local() && !is_same_program => Side::Client,
            Some(started) if started >= accept.span.start => Side::Heir,
            _ => Side::Server,
        })
    }

    /// Returns the connection's other end, if another recorded host has it.
    pub fn far_end(&self, connection: &Connection) -> Result<Option<FarEnd>> {
        let Some(peers) =
            self.peers.as_ref().filter(|_| connection.remote().is_some() && !connection.is_udp)
        else {
            return Ok(None);
        };
        let mut finder = peers.borrow_mut();
        let mut peers = finder.peers_of(connection.node)?;
        peers.sort_by_key(|peer| peer.is_inferred);
        let Some(peer) = peers.first() else { return Ok(None) };
        // A trace follows every end that could fit. Blame needs the only one, at about the same time.
        let shift_ns = i128::from(peer.far_in_use.start.0) - i128::from(peer.near_in_use.start.0);
        if peer.is_inferred
            && (peers.len() > 1
                || shift_ns.abs_diff(peer.offset.shift_ns) > SECOND_NS.into()
                || finder.peers_of(peer.node)?.iter().any(|back| back.node != connection.node))
        {
            return Ok(None);
        }
        Ok(Some(FarEnd { node: peer.node, is_inferred: peer.is_inferred, shift_ns }))
    }

    /// Returns the last write to a channel by `time`, other than by one thread of its reader.
    pub fn last_write(
        &self,
        channel: NodeId,
        reader: (ObjectId, u32),
        time: Time,
    ) -> Result<Option<Edge>> {
        let writes = self.evidence.last_causes(channel, time, 32)?;
        Ok(writes
            .into_iter()
            .find(|write| (write.cause, write.thread) != reader && write.op != Op::Deliver))
    }

    /// Returns the edge by which a client made the request that its server read at `time`.
    ///
    /// An event loop connects while it works for one client, and may send much later. So a
    /// connection's first request goes by its connect.
    pub fn request_by(
        &self,
        connection: &Connection,
        server: ObjectId,
        time: Time,
    ) -> Result<Option<Edge>> {
        let writes = self.evidence.last_causes(connection.node, time, 32)?;
        let last = writes.iter().find(|write| write.cause != server).copied();
        let Some(connect) = connection.connect.filter(|connect| !connect.is_unverified) else {
            return Ok(last.filter(|write| !write.is_unverified));
        };
        let is_first_request = writes.last() == Some(&connect)
            && writes.iter().all(|write| write.cause == connect.cause)
            && elapsed_ns(connect.span.start, time) < SECOND_NS;
        Ok(if is_first_request { Some(connect) } else { last.or(Some(connect)) })
    }

    /// Returns a host's first and last connections with an address.
    pub fn contacts(&self, host: &str, address: IpAddr) -> Result<Rc<Contacts>> {
        let key = (host.to_owned(), address);
        if let Some(contacts) = self.by_address.borrow().get(&key) {
            return Ok(contacts.clone());
        }
        let reader = self.evidence.reader;
        let term = address_term(address);
        let is_of_host =
            |slice: &_| reader.manifest.host_of(slice).is_none_or(|other| other == host);
        let postings = reader.find_terms_where(
            Index::Address,
            &term[..]..=&term[..],
            Some(host),
            is_of_host,
        )?;
        let mut slices: Vec<_> = postings.slices().collect();
        slices.sort_by_key(|&slice| reader.slice(slice).span.start);

        let mut contacts = Contacts::default();
        let mut ids = Vec::new();
        for is_from_end in [false, true] {
            let mut room = MAX_CONTACTS;
            for &slice in &slices {
                let mut ordinals = postings.ordinals(slice);
                if is_from_end {
                    ordinals.reverse();
                }
                contacts.is_partial |= ordinals.len() > room;
                ordinals.truncate(room);
                room -= ordinals.len();
                ids.extend(reader.object_ids(slice, &ordinals)?);
                if contacts.is_partial && room == 0 {
                    break;
                }
            }
            if !contacts.is_partial {
                break;
            }
            slices.reverse();
        }
        ids.sort_unstable();
        ids.dedup();
        self.evidence.preload(ids.iter().copied(), Direction::Back)?;
        for id in ids {
            let object = self.evidence.object(id)?;
            for node in object.nodes().rev().take(MAX_CONTACTS) {
                let Some(described) = object.described(node) else { continue };
                if matches!(described.description, Description::Tcp { remote, .. } | Description::Udp { remote, .. } if remote.ip() == address)
                {
                    contacts.connections.push((described.time, node));
                }
            }
        }
        contacts.connections.sort_unstable();
        let contacts = Rc::new(contacts);
        self.by_address.borrow_mut().insert(key, contacts.clone());
        Ok(contacts)
    }
}
