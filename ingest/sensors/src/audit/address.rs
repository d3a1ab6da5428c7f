//! Parses socket addresses, from the bytes of a `struct sockaddr` or from a tool's text for one.

use std::net::{IpAddr, SocketAddr};

use super::numbers::decode_hex;
use super::{Value, parse_symbols};
use crate::Address;
use crate::linux::{AF_INET, AF_INET6, AF_UNIX};

/// Parses the `saddr` field of a `SOCKADDR` record.
pub(super) fn parse_saddr(value: Value<'_>) -> Option<Address> {
    match value {
        Value::Interpreted(text) => parse_interpreted(text),
        Value::Unquoted(hex) => parse_sockaddr(&decode_hex(hex)),
        Value::Literal(bytes) => parse_sockaddr(bytes),
    }
}

/// Builds an address from the name of its family and the text of its IP address or Unix path.
pub(crate) fn address_from_parts(family: &[u8], ip_or_path: &[u8], port: Option<u16>) -> Address {
    let family = parse_symbols(family) as u16;
    if family == AF_UNIX {
        return Address::Unix(ip_or_path.to_vec());
    }
    match parse_ip(ip_or_path) {
        Some(ip) => ip_address(ip, port.unwrap_or(0)),
        None => Address::Other { family },
    }
}

/// Ignores the zone of an IPv6 address, as in `fe80::1%eth0`.
fn parse_ip(text: &[u8]) -> Option<IpAddr> {
    str::from_utf8(text).ok()?.split('%').next()?.parse().ok()
}

/// Turns an IPv4-mapped address into plain IPv4, so that both ends of a connection agree.
fn ip_address(ip: IpAddr, port: u16) -> Address {
    Address::Ip(SocketAddr::new(ip.to_canonical(), port))
}

fn parse_sockaddr(bytes: &[u8]) -> Option<Address> {
    // Every family is below 256, so it is the non-zero byte in either byte order.
    let (&[first, second], data) = bytes.split_first_chunk()?;
    let family = u16::from(first.max(second));
    let port = || data.first_chunk().map(|&port| u16::from_be_bytes(port));
    Some(match family {
        // After the family come two bytes of port, and for IPv6 four of flow label.
        AF_INET => ip_address((*data.get(2..)?.first_chunk::<4>()?).into(), port()?),
        AF_INET6 => ip_address((*data.get(6..)?.first_chunk::<16>()?).into(), port()?),
        // An abstract name keeps all its bytes, and a path ends at its first zero.
        AF_UNIX if data.starts_with(&[0]) => Address::Unix(data.to_vec()),
        AF_UNIX => Address::Unix(data.split(|&byte| byte == 0).next()?.to_vec()),
        _ => Address::Other { family },
    })
}

/// Parses `{ saddr_fam=inet laddr=::1 lport=80 }`, or the `inet host:::1 serv:80` of older tools.
fn parse_interpreted(text: &[u8]) -> Option<Address> {
    let inner = text.strip_prefix(b"{ ").and_then(|text| text.strip_suffix(b" }")).unwrap_or(text);
    let mut parts = inner.splitn(2, |&byte| byte == b' ');
    let family = parts.next()?.rsplit(|&byte| byte == b'=').next()?;
    let details = parts.next().filter(|details| *details != b"sockaddr len too short");
    let details = details.unwrap_or_default();
    if family == b"local" {
        let path = details.strip_prefix(b"path=").unwrap_or(details);
        return Some(Address::Unix(Value::Interpreted(path).text()));
    }
    let value_after = |prefixes: [&[u8]; 2]| {
        let mut words = details.split(|&byte| byte == b' ');
        words.find_map(|word| prefixes.iter().find_map(|prefix| word.strip_prefix(*prefix)))
    };
    let ip = value_after([b"laddr=", b"host:"]).unwrap_or_default();
    let port = value_after([b"lport=", b"serv:"]).and_then(|port| Value::Unquoted(port).decimal());
    Some(address_from_parts(family, ip, port))
}
