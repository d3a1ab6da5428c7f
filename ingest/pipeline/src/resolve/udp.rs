//! Resolves UDP sockets. A datagram has no connection that identifies its receiver, so senders and
//! receivers are linked through *port* nodes, and neither needs to know of the other.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use backtrail_event::{Endpoints, Key};
use backtrail_graph::{Description, Edge, Op, Span, Time};

use super::Resolver;

/// The wildcard address, for both IP versions.
const ANY_ADDRESS: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);
/// The namespace number that stands for every network namespace of the host.
const ALL_NETWORKS: u32 = 0;

/// The identity of a port node.
struct Port {
    address: SocketAddr,
    /// The inode number of the network namespace, or `ALL_NETWORKS`.
    network: u32,
}

/// Returns the ports through which a socket in the namespace `network` sends or receives.
///
/// A datagram to a loopback address stays in its namespace. Any other may reach every socket of this
/// host that is bound to the wildcard address.
fn delivery_ports(
    is_sent: bool,
    is_connected: bool,
    endpoints: &Endpoints,
    network: u32,
) -> Vec<Port> {
    let destination = if is_sent { endpoints.remote } else { endpoints.local };
    let port = |ip, network| Port { address: SocketAddr::new(ip, destination.port()), network };
    let network_of = |ip: IpAddr| if ip.is_loopback() { network } else { ALL_NETWORKS };
    let exact = |ip| port(ip, network_of(ip));
    let wildcard = |network| port(ANY_ADDRESS, network);
    let ip = destination.ip();
    if !is_sent {
        // Connecting narrows a socket's address, but it keeps what had arrived for the wildcard.
        if ip.is_unspecified() || is_connected {
            return vec![wildcard(network), wildcard(ALL_NETWORKS)];
        }
        return vec![exact(ip)];
    }
    if !ip.is_unspecified() {
        return vec![exact(ip), wildcard(network_of(ip))];
    }
    // A datagram to the unspecified address goes to the sender's own address.
    let own_ip = match ip {
        _ if !endpoints.local.ip().is_unspecified() => endpoints.local.ip(),
        IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
    };
    vec![exact(own_ip), wildcard(network)]
}

impl Resolver {
    /// Describes the sending or receiving side of a UDP socket, and links it to its ports.
    pub(super) fn on_udp(
        &mut self,
        key: Key,
        is_sent: bool,
        is_connected: bool,
        endpoints: &Endpoints,
        network: u32,
    ) {
        let Endpoints { local, remote } = *endpoints;
        let socket = self.describe(key, Description::Udp { local, remote });
        let time = self.instant;
        let boot = &self.names.boot;
        let batch = &mut self.names.batch;
        for Port { address, network } in delivery_ports(is_sent, is_connected, endpoints, network) {
            let port = boot.port(address, network);
            let label = format!("udp port {}", address.port());
            batch.add_fact(port, time, boot.described(Description::Labelled(label.into_bytes())));
            let (cause, effect) = if is_sent { (socket, port) } else { (port, socket) };
            // The datagram's destination may not be on this host at all.
            let is_unverified = is_sent && address.ip() == ANY_ADDRESS && network == ALL_NETWORKS;
            let edge = Edge::new(cause, effect, Op::Deliver, Span::new(time, Time::MAX));
            batch.add_edge(Edge { is_unverified, ..edge });
        }
    }
}
