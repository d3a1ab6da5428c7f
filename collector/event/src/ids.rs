//! The times and identifiers that every event carries.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::wire::{KeyKind, UNIT_GUESSED, UNIT_SHIFT};

/// Nanoseconds on the host's boot clock, which never steps.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct BootNs(pub u64);

/// Identifies a process, or any object that data flows through.
///
/// A key is a hash of the object's identity in the kernel, with the [`KeyKind`] in its low four
/// bits. The key 0 stands for no object.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Key(pub u64);

impl Key {
    /// Returns `None` for the key 0, and for a kind that a later release has added.
    pub fn kind(self) -> Option<KeyKind> {
        KeyKind::from_number(self.0 as u8 & 0xf)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Identifies a unit: one piece of a long-running process's work, such as one request to a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unit(pub u64);

impl Unit {
    /// Returns whether the collector inferred the unit, in a program that has no unit markers.
    pub fn is_guessed(self) -> bool {
        self.0 & UNIT_GUESSED != 0
    }

    /// Returns the identifier without its flag bits.
    pub fn number(self) -> u64 {
        self.0 >> UNIT_SHIFT
    }
}
