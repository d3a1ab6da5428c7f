//! Makes up the TCP connections between the simulated host and hosts that are not recorded.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use fastrand::Rng;

use crate::generate::object::ObjectRef;
use crate::generate::random::Draw;
use crate::generate::script::{Process, Script};
use crate::generate::time::MILLISECOND;

const OWN_V4: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);
const OWN_V6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0x10);

/// Returns `address` with a random ephemeral port.
pub fn ephemeral(script: &mut Script, address: impl Into<IpAddr>) -> SocketAddr {
    SocketAddr::new(address.into(), script.random.u16(32_768..61_000))
}

/// Returns a connection to one of this host's ports, from one of `clients` addresses of falling
/// popularity.
pub fn inbound(script: &mut Script, port: u16, clients: usize) -> ObjectRef {
    // A client's rank seeds its address, so a client that returns has the same one. The address is
    // in 2001:db8::/32, or from 11.0.0.0 to 99.255.255.255.
    let mut client = Rng::with_seed(script.random.zipf(clients) as u64);
    let (local_address, address): (IpAddr, IpAddr) = if client.chance(15) {
        (OWN_V6.into(), Ipv6Addr::from(0x2001_0db8 << 96 | client.u128(..1 << 96)).into())
    } else {
        (OWN_V4.into(), Ipv4Addr::from(client.u32(11 << 24..100 << 24)).into())
    };
    let remote = ephemeral(script, address);
    script.tcp(SocketAddr::new(local_address, port), remote)
}

/// Has the process send a request to one of a few HTTPS servers, and receive the response.
pub fn fetch(script: &mut Script, process: Process) {
    let server = Ipv4Addr::new(198, 51, 100, 1 + script.random.zipf(200) as u8);
    let local = ephemeral(script, OWN_V4);
    let connection = script.tcp(local, SocketAddr::new(server.into(), 443));
    script.connect(process, &connection);
    script.write(process, &connection);
    script.pause(30 * MILLISECOND);
    script.receive(process, &connection);
}
