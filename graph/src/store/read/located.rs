//! The result of looking an object up in the store: its facts, and the slices that have its edges.
//!
//! An *occurrence* says that the object is in one *slice*, an immutable batch of edges and facts.

use smallvec::SmallVec;

use crate::Direction;
use crate::object::Object;
use crate::store::Occurrence;

/// Which of an object's edges the caller may ask for after the lookup.
#[derive(Clone, Copy)]
pub(crate) enum EdgeSides {
    Neither,
    One(Direction),
    Both,
}

pub(crate) type Occurrences = SmallVec<[Occurrence; 2]>;

/// An object, and the occurrences that have its facts or the edges that were asked for.
pub(crate) struct LocatedObject {
    pub object: Object,
    pub occurrences: Occurrences,
}

impl LocatedObject {
    /// Returns an estimate of the memory that the object takes.
    pub fn bytes_in_memory(&self) -> usize {
        size_of::<Self>() + self.object.bytes + size_of_val(&self.occurrences[..])
    }
}
