//! Derives the keys of processes and objects by hashing what a log says about them.
//!
//! The ids of stored nodes come from these keys, so the hashed bytes must not change.
//!
//! A *key* is the 64-bit value by which Backtrail's events refer to a process or an object.

use backtrail_event::{Key, KeyKind};
use xxhash_rust::xxh3::xxh3_64;

use crate::Inode;

/// The key that stands for nothing, such as the producer of an event that no process caused.
pub const NO_KEY: Key = Key(0);
/// The low bits of a key hold its kind.
const KIND_MASK: u64 = 15;

pub fn key_from_bytes(kind: KeyKind, bytes: &[u8]) -> Key {
    Key(xxh3_64(bytes) & !KIND_MASK | kind as u64)
}

pub fn key_from_numbers<const N: usize>(kind: KeyKind, numbers: [u64; N]) -> Key {
    key_from_bytes(kind, numbers.map(u64::to_le_bytes).as_flattened())
}

/// Returns the key of a path in a container, or on the host if `container` is empty.
pub fn path_key(container: &str, path: &[u8]) -> Key {
    key_from_bytes(KeyKind::File, &[container.as_bytes(), b"\0", path].concat())
}

/// Returns the key of an object that is known only by its inode, because the log does not show its
/// creation.
pub fn inode_key(kind: KeyKind, Inode { device, number }: Inode) -> Key {
    key_from_numbers(kind, [device.major.into(), device.minor.into(), number])
}
