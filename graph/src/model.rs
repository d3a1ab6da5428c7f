//! Identities and edges.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Span, Time};

/// An id whose low four bits are this has a kind from 15 on. Its next eight bits say which.
const WIDE_KIND_MARKER: u64 = 0xf;

/// Puts the number of a kind into the low bits of a hash.
fn with_kind_number(hash: u64, number: u8) -> u64 {
    match u64::from(number) {
        number @ ..WIDE_KIND_MARKER => hash & !0xf | number,
        number => hash & !0xfff | number << 4 | WIDE_KIND_MARKER,
    }
}

fn kind_number(id: u64) -> u8 {
    (if id & 0xf == WIDE_KIND_MARKER { id >> 4 } else { id & 0xf }) as u8
}

/// The numbers are stored, in the low bits of an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Process = 0,
    File = 1,
    Pipe = 2,
    Socket = 3,
    Terminal = 4,
    Device = 5,
    User = 6,
    Directory = 7,
    Unit = 8,
    /// What one store left at an address.
    Memory = 9,
    /// A message queue, a set of semaphores, an eventfd or shared memory.
    Ipc = 10,
    /// Where a host's own UDP senders meet its receivers.
    Port = 11,
    /// A module or BPF program that was loaded.
    Kernel = 12,
    /// Where a session came from.
    Login = 13,
}

/// A process image, an inode, the addresses of a connection, or a user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId(pub(crate) u64);

impl ObjectId {
    /// `scope` stands for where `identity` is unique, such as one boot of one host.
    pub fn new(kind: Kind, scope: u64, identity: &[u8]) -> Self {
        Self(with_kind_number(xxh3_64_with_seed(identity, scope), kind as u8))
    }

    /// For what is unique only within this object.
    pub fn child(self, kind: Kind, identity: [u64; 2]) -> Self {
        Self::new(kind, self.0, identity.map(u64::to_le_bytes).as_flattened())
    }

    pub fn scope(parts: &[&str]) -> u64 {
        parts.iter().fold(0, |scope, part| xxh3_64_with_seed(part.as_bytes(), scope))
    }

    pub fn kind(self) -> Kind {
        use Kind::*;
        let kinds = [
            Process, File, Pipe, Socket, Terminal, Device, User, Directory, Unit, Memory, Ipc,
            Port, Kernel, Login,
        ];
        kinds.get(usize::from(kind_number(self.0))).copied().unwrap_or(File)
    }
}

/// One life of an object: a file between two truncations, or one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub object: ObjectId,
    /// `Time::MIN` if the start of this life was not seen.
    pub version_start: Time,
}

impl NodeId {
    pub fn parse(text: &str) -> Option<Self> {
        let (object, born) = text.split_once('-').unwrap_or((text, "0"));
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        Some(Self { object: ObjectId(number(object)?), version_start: Time(number(born)?) })
    }

    /// By hand, since a large answer has a great many.
    pub(crate) fn with_ascii<T>(self, take: impl FnOnce(&[u8]) -> T) -> T {
        let digits = |number: u64| -> [u8; 16] {
            std::array::from_fn(|at| b"0123456789abcdef"[(number >> (60 - 4 * at)) as usize & 0xf])
        };
        if self.version_start == Time::MIN {
            return take(&digits(self.object.0));
        }
        let (mut text, zeros) = ([b'-'; 33], self.version_start.0.leading_zeros() / 4);
        text[..16].copy_from_slice(&digits(self.object.0));
        text[17..].copy_from_slice(&digits(self.version_start.0 << (4 * zeros)));
        take(&text[..33 - zeros as usize])
    }

    fn with_str<T>(self, take: impl FnOnce(&str) -> T) -> T {
        self.with_ascii(|text| take(str::from_utf8(text).unwrap_or_default()))
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_str(|text| f.pad(text))
    }
}

impl Serialize for NodeId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_str(|text| serializer.serialize_str(text))
    }
}

impl<'de> Deserialize<'de> for NodeId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).ok_or(de::Error::custom("not an id"))
    }
}

/// What carried a flow. The position in `VARIANTS` is stored, so add new ops at the end.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    Read,
    Write,
    Receive,
    Send,
    Copy,
    Map,
    Fork,
    Exec,
    Connect,
    Accept,
    Create,
    Truncate,
    Rename,
    Link,
    Symlink,
    Unlink,
    Chmod,
    Chown,
    /// From a user to a process that runs as that user.
    Run,
    /// From a process to one of its units.
    Unit,
    Store,
    Load,
    /// From a named unit to one that says it depends on it.
    Depend,
    Signal,
    Ptrace,
    /// A change to an extended attribute, a time or a flag.
    Attribute,
    /// From a process to the code that it put into the kernel.
    Install,
    /// From a file in an overlay's lower layer to the first life of its copy.
    CopyUp,
    /// To or from a port, or between the ends of a connection on two hosts.
    Deliver,
    /// Both ways between the file that a name was taken for and the one that a late log shows there.
    Same,
    /// From a login to the first processes of its session.
    Login,
    /// Only in a story: from a process to the one that read its pipe.
    Pipe,
}

impl Op {
    pub(crate) const VARIANTS: [Self; 32] = {
        use Op::*;
        [
            Read, Write, Receive, Send, Copy, Map, Fork, Exec, Connect, Accept, Create, Truncate,
            Rename, Link, Symlink, Unlink, Chmod, Chown, Run, Unit, Store, Load, Depend, Signal,
            Ptrace, Attribute, Install, CopyUp, Deliver, Same, Login, Pipe,
        ]
    };
}

/// The granularities at which an edge exists. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Layer {
    Both = 0,
    Processes = 1,
    Units = 2,
}

/// The cause may have influenced the effect, at any instant of the span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Edge {
    pub span: Span,
    pub cause: ObjectId,
    pub effect: ObjectId,
    pub op: Op,
    /// The kernel did not vouch for its ends, which as a rule come from a name in the caller's memory.
    pub is_unverified: bool,
    /// No record shows the flow. The log shows only that it was possible.
    pub is_inferred: bool,
    /// The span stands for a busy flow's events, whether or not they came.
    pub is_busy: bool,
    pub layer: Layer,
    /// It takes the place of an edge with the same start that was stored without an end.
    pub closes: bool,
    /// Only an import shows it. A reader sets this, and only in a store that has recordings too.
    #[serde(skip)]
    pub is_imported: bool,
}

impl Edge {
    pub fn new(cause: ObjectId, effect: ObjectId, op: Op, span: Span) -> Self {
        Self {
            span,
            cause,
            effect,
            op,
            is_unverified: false,
            is_inferred: false,
            is_busy: false,
            layer: Layer::Both,
            closes: false,
            is_imported: false,
        }
    }

    /// Whether it joins two hosts. A trace finds these, and none is stored.
    pub(crate) fn crosses_hosts(&self) -> bool {
        self.op == Op::Deliver && [self.cause, self.effect].map(ObjectId::kind) == [Kind::Socket; 2]
    }

    /// When it was complete, or began if it has no end.
    pub(crate) fn recorded_at(&self) -> Time {
        if self.span.end == Time::MAX { self.span.start } else { self.span.end }
    }

    /// The end that a trace comes from, and the end that it goes on to.
    pub(crate) fn near_and_far(&self, direction: Direction) -> (ObjectId, ObjectId) {
        direction.orient(self.cause, self.effect)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Back,
    Forward,
}

impl Direction {
    /// From (cause, effect) to (near, far), or the other way.
    pub fn orient<T>(self, cause: T, effect: T) -> (T, T) {
        match self {
            Self::Back => (effect, cause),
            Self::Forward => (cause, effect),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_room_for_256_kinds_and_the_first_15_take_four_bits() {
        for hash in [0, u64::MAX, 0x0123_4567_89ab_cdef] {
            for number in 0..=u8::MAX {
                let id = with_kind_number(hash, number);
                assert_eq!(kind_number(id), number);
                let bits = if number < 15 { 4 } else { 12 };
                assert_eq!(id >> bits, hash >> bits);
            }
        }
    }
}
