//! The layout of the store. A key starts with its table's letter; numbers are big-endian.
//!
//! | key                                        | value                           |
//! |--------------------------------------------|---------------------------------|
//! | `V`                                        | the format's version            |
//! | `S` source                                 | a `Source`, as JSON             |
//! | `B` host 0 boot 0                          | wall clock less boot clock      |
//! | `I` or `O`, object, first start, hash      | a block of in- or out-edges     |
//! | `F` object, hash                           | facts                           |
//! | an `Index`, term, 0, object                | nothing                         |
//!
//! The hash is of the value, so writing a row again changes nothing, and no row replaces another.

use std::net::{IpAddr, SocketAddr};

use xxhash_rust::xxh3::xxh3_64;

use crate::{Direction, ObjectId, Time};

pub(crate) const VERSION: &[u8] = b"V";
pub(crate) const SOURCES: &[u8] = b"S";
pub(crate) const FACTS: &[u8] = b"F";

#[derive(Clone, Copy)]
pub(crate) enum Index {
    Path = b'p' as isize,
    Exe = b'e' as isize,
    Pid = b'n' as isize,
    Address = b'a' as isize,
    User = b'u' as isize,
    /// A pid as the process's own namespace has it.
    InnerPid = b'i' as isize,
    Session = b's' as isize,
    /// The ids of containers, and of pods.
    Container = b'c' as isize,
}

pub(crate) fn source(id: &str) -> Vec<u8> {
    [SOURCES, id.as_bytes()].concat()
}

pub(crate) fn boot(host: &str, boot: &str) -> Vec<u8> {
    [b"B", host.as_bytes(), &[0], boot.as_bytes(), &[0]].concat()
}

pub(crate) fn edges(direction: Direction, object: ObjectId) -> Vec<u8> {
    let table = if direction == Direction::Back { b"I" } else { b"O" };
    [&table[..], &object.0.to_be_bytes()].concat()
}

pub(crate) fn block(direction: Direction, object: ObjectId, start: Time, value: &[u8]) -> Vec<u8> {
    [&edges(direction, object)[..], &start.0.to_be_bytes(), &hash(value)].concat()
}

pub(crate) fn facts(object: ObjectId) -> Vec<u8> {
    [FACTS, &object.0.to_be_bytes()].concat()
}

pub(crate) fn fact_row(object: ObjectId, value: &[u8]) -> Vec<u8> {
    [&facts(object)[..], &hash(value)].concat()
}

pub(crate) fn term_prefix(index: Index, start: &[u8]) -> Vec<u8> {
    [&[index as u8], start].concat()
}

pub(crate) fn term(index: Index, term: &[u8], object: ObjectId) -> Vec<u8> {
    [&[index as u8], term, &[0], &object.0.to_be_bytes()].concat()
}

/// The rest of the term, and the object, in what follows a term's prefix.
pub(crate) fn split_term(rest: &[u8]) -> Option<(&[u8], ObjectId)> {
    let (term, object) = rest.split_last_chunk()?;
    Some((term.strip_suffix(&[0]).unwrap_or(term), ObjectId(u64::from_be_bytes(*object))))
}

pub(crate) fn leading_number(rest: &[u8]) -> Option<u64> {
    rest.first_chunk().copied().map(u64::from_be_bytes)
}

/// Starts the term of each of the address's ports.
pub(crate) fn address_term(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

pub(crate) fn endpoint_term(endpoint: SocketAddr) -> Vec<u8> {
    [&address_term(endpoint.ip())[..], &endpoint.port().to_be_bytes()].concat()
}

fn hash(value: &[u8]) -> [u8; 8] {
    xxh3_64(value).to_be_bytes()
}
