//! The indexes: what a fact makes its object findable by.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::varint::{put, take};
use super::{Occurrence, SliceId};
use crate::text::{basename, split_stored_name};
use crate::{Description, Detail, ObjectId};

/// Raise this whenever `for_each_term` gives more terms. Older slices lack them until `Graph::reindex_one` has
/// rebuilt them, so a query that uses the new terms must read through the slices that are `is_outdated`.
pub(super) const INDEX_VERSION: u32 = 1;

#[derive(Clone, Copy)]
pub(crate) enum Index {
    Path = b'p' as isize,
    /// The paths of executables and scripts, and their last names.
    Exe = b'e' as isize,
    Pid = b'n' as isize,
    /// A pid as the process's own namespace has it.
    InnerPid = b'i' as isize,
    Address = b'a' as isize,
    Port = b'o' as isize,
    /// The node of a user, by name or number.
    User = b'u' as isize,
    /// The processes that ran or logged in as one.
    RanAs = b'r' as isize,
    Session = b's' as isize,
    /// The ids of containers, and of pods.
    Container = b'c' as isize,
    /// The files that were run, by SHA-256.
    Hash = b'h' as isize,
    /// The processes that ran one content of a file.
    Content = b'x' as isize,
    /// The files that a name was taken to mean, by host.
    Guess = b'g' as isize,
}

pub(crate) fn address_term(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    }
}

pub(crate) fn content_term((file, stamp): (ObjectId, u64)) -> Vec<u8> {
    [file.0.to_be_bytes(), stamp.to_be_bytes()].concat()
}

pub(crate) fn for_each_term(detail: &Detail, mut add: impl FnMut(Index, &[u8])) {
    let mut add_user = |index, uid: u32, name: &Option<Vec<u8>>| {
        add(index, itoa::Buffer::new().format(uid).as_bytes());
        if let Some(name) = name {
            add(index, name);
        }
    };
    match detail {
        Detail::Named(path) | Detail::PreviouslyNamed(path) => {
            add(Index::Path, split_stored_name(path).1)
        }
        Detail::Hashed { sha256, .. } => add(Index::Hash, &sha256[..]),
        Detail::Guessed { host, .. } => add(Index::Guess, host.as_bytes()),
        Detail::Context(context) => {
            add_user(Index::RanAs, context.uid, &context.user);
            if let Some(uid) = context.login_uid {
                add_user(Index::RanAs, uid, &context.login_user);
            }
            if let Some(id) = context.session {
                add(Index::Session, &id.to_be_bytes());
            }
            for id in context.container.iter().chain(&context.pod) {
                add(Index::Container, id.as_bytes());
            }
        }
        Detail::Described { description, .. } => match description {
            Description::Process(program) => {
                add_user(Index::RanAs, program.uid, &program.user);
                add(Index::Pid, &program.pid.to_be_bytes());
                if let Some(pid) = program.inner_pid {
                    add(Index::InnerPid, &pid.to_be_bytes());
                }
                if let Some(content) = program.exe_content {
                    add(Index::Content, &content_term(content));
                }
                for path in program.script.iter().chain([&program.exe]) {
                    add(Index::Exe, path);
                    add(Index::Exe, basename(path));
                }
            }
            Description::Tcp { local, remote } | Description::Udp { local, remote } => {
                for end in [local, remote] {
                    add(Index::Address, &address_term(end.ip()));
                    add(Index::Port, &end.port().to_be_bytes());
                }
            }
            Description::Login { address: Some(address), .. } => {
                add(Index::Address, &address_term(*address));
            }
            Description::User { uid, name } => add_user(Index::User, *uid, name),
            _ => {}
        },
        _ => {}
    }
}

/// One row of an index: rising ordinals, each as a step that is never 0.
#[derive(Default)]
pub(super) struct PostingList {
    pub bytes: Vec<u8>,
    next: u32,
}

impl PostingList {
    pub fn push(&mut self, ordinal: u32) {
        if ordinal >= self.next {
            put(&mut self.bytes, u64::from(ordinal + 1 - self.next));
            self.next = ordinal + 1;
        }
    }
}

/// The objects that have any of some terms. Rows stay coded until their slice is wanted.
#[derive(Default)]
pub(crate) struct Postings(BTreeMap<SliceId, Vec<u8>>);

impl Postings {
    /// Rows are kept one after another, with a 0 between them.
    pub(super) fn add(&mut self, slice: SliceId, row: &[u8]) {
        self.0.entry(slice).or_default().extend(row.iter().chain(&[0]));
    }

    pub fn add_occurrence(&mut self, place: Occurrence) {
        let mut list = PostingList::default();
        list.push(place.ordinal);
        self.add(place.slice, &list.bytes);
    }

    pub fn merge(&mut self, other: Self) {
        other.0.iter().for_each(|(&slice, rows)| self.add(slice, rows));
    }

    /// At least one for each object.
    pub fn encoded_len(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    pub fn slices(&self) -> impl Iterator<Item = SliceId> {
        self.0.keys().copied()
    }

    /// In order.
    pub fn ordinals(&self, slice: SliceId) -> Vec<u32> {
        let mut bytes = self.0.get(&slice).map_or(&[][..], Vec::as_slice);
        let (mut ordinals, mut next) = (Vec::new(), 0_u32);
        while let Some(step) = take(&mut bytes) {
            next = if step == 0 { 0 } else { next.wrapping_add(step as u32) };
            ordinals.extend(next.checked_sub(1));
        }
        ordinals.sort_unstable();
        ordinals.dedup();
        ordinals
    }
}
