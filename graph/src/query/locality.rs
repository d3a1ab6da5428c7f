//! Decides whether the other end of a connection or a login is on the same host.

use std::net::{IpAddr, SocketAddr};

use crate::object::Object;
use crate::{Description, Detail, NodeId};

/// Whether an address is a loopback address or one of `host_ips`, in its plain or IPv4-mapped form.
pub(super) fn is_own_address(ip: IpAddr, host_ips: &[IpAddr]) -> bool {
    let ip = ip.to_canonical();
    ip.is_loopback() || host_ips.iter().any(|own| own.to_canonical() == ip)
}

/// Whether its addresses alone show that a connection has both ends on one host.
pub(super) fn has_internal_addresses(local: SocketAddr, remote: SocketAddr) -> bool {
    let local_ip = local.ip().to_canonical();
    let remote_ip = remote.ip().to_canonical();
    if local_ip.is_loopback() {
        return true;
    }
    if remote_ip.is_unspecified() {
        // Linux takes the unspecified address to mean this host. With port 0, it stands for an
        // end that is not known.
        return remote.port() != 0;
    }
    is_own_address(remote_ip, &[local_ip])
}

/// Whether a node is a TCP connection or a UDP flow whose other end may be outside its host, which has
/// the addresses `host_ips`.
pub(super) fn is_external_connection(object: &Object, node: NodeId, host_ips: &[IpAddr]) -> bool {
    let view = object.view_of(node);
    let Some(&(Description::Tcp { local, remote } | Description::Udp { local, remote })) =
        view.description(node)
    else {
        return false;
    };
    // Two containers of one host have different addresses, but the host records both their ends.
    let has_fact = |detail: Detail| {
        view.facts_in(view.version_span(node)).iter().any(|fact| fact.detail == detail)
    };
    let is_internal = has_internal_addresses(local, remote)
        || is_own_address(remote.ip(), host_ips)
        || (has_fact(Detail::Connected) && has_fact(Detail::Accepted));
    !is_internal
}
