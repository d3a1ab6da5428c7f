//! Records that say what a key stands for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use backtrail_event::{Endpoints, Key, KeyKind, Path};
use backtrail_graph::text::is_removal_logged;
use backtrail_graph::{Description, Detail, Edge, Kind, ObjectId, Op, Span, Time};

use super::Resolver;

const ANY_ADDRESS: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);
const ALL_NETWORKS: u32 = 0;

/// The ports through which datagrams can pass, each with its network namespace. A datagram to a
/// loopback address stays in its own; any other may reach any socket of this host that takes all.
pub(super) fn delivery_ports(
    is_sent: bool,
    is_connected: bool,
    Endpoints { local, remote }: &Endpoints,
    network: u32,
) -> Vec<(SocketAddr, u32)> {
    let end = if is_sent { remote } else { local };
    let at = |address: IpAddr, network| (SocketAddr::new(address, end.port()), network);
    let exactly =
        |address: IpAddr| at(address, if address.is_loopback() { network } else { ALL_NETWORKS });
    match end.ip() {
        // Connecting narrows a socket's address, and keeps what had come to any.
        address if !address.is_unspecified() && !is_sent && !is_connected => vec![exactly(address)],
        address if !address.is_unspecified() && is_sent => {
            vec![exactly(address), at(ANY_ADDRESS, exactly(address).1)]
        }
        _ if !is_sent => vec![at(ANY_ADDRESS, network), at(ANY_ADDRESS, ALL_NETWORKS)],
        // What is sent to no address goes to the sender's own.
        _ if !local.ip().is_unspecified() => vec![exactly(local.ip()), at(ANY_ADDRESS, network)],
        IpAddr::V4(_) => vec![exactly(Ipv4Addr::LOCALHOST.into()), at(ANY_ADDRESS, network)],
        IpAddr::V6(_) => vec![exactly(Ipv6Addr::LOCALHOST.into()), at(ANY_ADDRESS, network)],
    }
}

impl Resolver {
    pub(super) fn describe(&mut self, key: Key, description: Description) -> ObjectId {
        let object = self.names.origin.object(key);
        self.names.batch.add_fact(object, self.instant, self.names.origin.described(description));
        object
    }

    pub(super) fn on_file(&mut self, key: Key, inode: u64, path: &Path) {
        let (file, name) = (self.names.origin.object(key), self.names.stored_name(path));
        self.names.has_other_roots |= path.is_from_own_root;
        // Retention keeps the identity of these, so the store need not hear of them again.
        let is_kept = is_removal_logged(&name)
            && file.kind() == Kind::File
            && !path.is_unlinked
            && !path.bytes.is_empty();
        if is_kept && !self.names.needs_description(file, &name, self.instant) {
            return;
        }
        self.describe(key, Description::File { inode: Some(inode) });
        // Every terminal's master is opened by one name.
        if file.kind() == Kind::Terminal && name.ends_with(b"/ptmx") {
            return;
        }
        if path.is_unlinked {
            self.names.add_fact(file, self.instant, Detail::PreviouslyNamed(name));
        } else if !path.bytes.is_empty() {
            self.names.observe(file, &name, self.instant);
            self.names.apply_later_dir_renames(file, name, self.instant);
        }
    }

    /// The lower file had the name before its copy did.
    pub(super) fn on_copy_up(&mut self, key: Key, lower: Key, inode: u64) {
        let (time, copy) = (self.instant, self.names.origin.object(key));
        let lower = self.describe(lower, Description::File { inode: Some(inode) });
        if let Some(name) = self.names.paths.get(&copy).cloned() {
            self.names.add_fact(lower, time, Detail::PreviouslyNamed(name));
        }
        self.names.batch.add_edge(Edge::new(lower, copy, Op::CopyUp, Span::instant(time)));
    }

    pub(super) fn on_channel(&mut self, key: Key, number: u32) {
        let label = match key.kind() {
            Some(KeyKind::Eventfd) => "eventfd".to_owned(),
            Some(KeyKind::Queue) => format!("message queue {number}"),
            Some(KeyKind::Semaphores) => format!("semaphores {number}"),
            Some(KeyKind::Segment) => format!("shared memory {number}"),
            Some(KeyKind::Memory) => "shared memory".to_owned(),
            _ => format!("of family {}, protocol {}", number >> 16, number & 0xffff),
        };
        self.describe(key, Description::Labelled(label.into_bytes()));
    }

    /// Senders and receivers meet at ports, so that neither needs to know of the other.
    pub(super) fn on_udp(
        &mut self,
        key: Key,
        is_sent: bool,
        ends: &Endpoints,
        ports: Vec<(SocketAddr, u32)>,
    ) {
        let socket =
            self.describe(key, Description::Udp { local: ends.local, remote: ends.remote });
        let (origin, out, time) = (&self.names.origin, &mut self.names.batch, self.instant);
        for (address, network) in ports {
            let (port, label) =
                (origin.port(address, network), format!("udp port {}", address.port()));
            out.add_fact(port, time, origin.described(Description::Labelled(label.into_bytes())));
            let (cause, effect) = if is_sent { (socket, port) } else { (port, socket) };
            let is_unverified = is_sent && (address.ip(), network) == (ANY_ADDRESS, ALL_NETWORKS);
            out.add_edge(Edge {
                is_unverified,
                ..Edge::new(cause, effect, Op::Deliver, Span::new(time, Time::MAX))
            });
        }
    }
}
