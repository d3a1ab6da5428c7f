//! The number of a slice, which is part of the key of each of its rows.

use serde::{Deserialize, Serialize};

/// The lower half of the ids is for stored slices, and the upper half for in-memory ones. The id of a
/// stored slice is never used again, except in a cluster after two billion others.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SliceId(pub u32);

impl SliceId {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u32::MAX);
    pub const FIRST_IN_MEMORY: Self = Self(1 << 31);

    pub fn is_in_memory(self) -> bool {
        self >= Self::FIRST_IN_MEMORY
    }

    /// Returns the next id for a stored slice, which wraps around.
    pub fn next_stored(self) -> Self {
        Self((self.0 + 1) % Self::FIRST_IN_MEMORY.0)
    }
}
