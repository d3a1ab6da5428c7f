//! Socket addresses: the kernel's bytes, or a tool's words for them.

use std::net::{IpAddr, SocketAddr};

use super::fields::from_hex;
use super::{Value, symbols};
use crate::Address;

const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

fn ip(ip: IpAddr, port: u16) -> Address {
    Address::Ip(SocketAddr::new(ip.to_canonical(), port))
}

/// From the words for its family, and for its host or path.
pub(crate) fn address_of(family: &[u8], place: &[u8], port: Option<u16>) -> Address {
    let host = || str::from_utf8(place).ok()?.split('%').next()?.parse().ok();
    match (symbols(family) as u16, host()) {
        (AF_UNIX, _) => Address::Unix(place.to_vec()),
        (_, Some(host)) => ip(host, port.unwrap_or(0)),
        (family, None) => Address::Other { family },
    }
}

fn of_bytes(bytes: &[u8]) -> Option<Address> {
    // Every family is below 256, so the host's byte order shows.
    let (&[first, second], rest) = bytes.split_first_chunk()?;
    let family = u16::from(first.max(second));
    let port = || rest.first_chunk().map(|&port| u16::from_be_bytes(port));
    Some(match family {
        AF_INET => ip((*rest.get(2..)?.first_chunk::<4>()?).into(), port()?),
        AF_INET6 => ip((*rest.get(6..)?.first_chunk::<16>()?).into(), port()?),
        AF_UNIX if rest.starts_with(&[0]) => Address::Unix(rest.to_vec()),
        AF_UNIX => Address::Unix(rest.split(|&byte| byte == 0).next()?.to_vec()),
        _ => Address::Other { family },
    })
}

/// `{ saddr_fam=inet laddr=::1 lport=80 }`, or from older tools `inet host:::1 serv:80`.
fn of_words(text: &[u8]) -> Option<Address> {
    let inner = text.strip_prefix(b"{ ").and_then(|text| text.strip_suffix(b" }")).unwrap_or(text);
    let mut parts = inner.splitn(2, |&byte| byte == b' ');
    let (family, rest) = (parts.next()?.rsplit(|&byte| byte == b'=').next()?, parts.next());
    let rest = rest.filter(|rest| *rest != b"sockaddr len too short").unwrap_or_default();
    if family == b"local" {
        return Some(Address::Unix(
            Value::Shown(rest.strip_prefix(b"path=").unwrap_or(rest)).text(),
        ));
    }
    let after = |marks: [&[u8]; 2]| {
        rest.split(|&byte| byte == b' ')
            .find_map(|word| marks.iter().find_map(|m| word.strip_prefix(*m)))
    };
    let port = after([b"lport=", b"serv:"]).and_then(|port| Value::Bare(port).decimal());
    Some(address_of(family, after([b"laddr=", b"host:"]).unwrap_or_default(), port))
}

pub(super) fn address(value: Value<'_>) -> Option<Address> {
    match value {
        Value::Shown(text) => of_words(text),
        Value::Bare(hex) => of_bytes(&from_hex(hex)),
        Value::Literal(bytes) => of_bytes(bytes),
    }
}
