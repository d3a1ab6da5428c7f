//! The narrow interface between the graph and a storage engine.

use std::ops::{ControlFlow, Range};

use crate::Result;

/// Each has keys that are written and read in a pattern of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Table {
    Manifest,
    Pages,
    Objects,
    Terms,
    /// All rows of the slices that will soon be merged, so that deleting them slows no other table.
    Loose,
    Inbox,
    Originals,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Row {
    pub table: Table,
    pub key: Vec<u8>,
    /// `None` deletes the row.
    pub value: Option<Vec<u8>>,
}

/// Takes the position of the range or key that was asked for, a key, and its value. `Break` ends
/// that range.
pub(crate) type Visitor<'a> = dyn FnMut(usize, &[u8], &[u8]) -> Result<ControlFlow<()>> + 'a;

pub(crate) trait Backend: Send + Sync {
    /// All or nothing. After a crash, a write is there only if all earlier ones are.
    fn write(&self, rows: &[Row]) -> Result<()>;

    /// Makes all writes so far durable.
    fn sync(&self) -> Result<()>;

    /// Does that in the form that is smallest and quickest to open.
    fn settle(&self) -> Result<()>;

    /// Whether to buffer few writes, at the cost of more housekeeping.
    fn set_frugal(&self, is_frugal: bool) -> Result<()>;

    /// Gives back the space of the rows that were deleted in a range.
    fn reclaim(&self, table: Table, keys: Range<Vec<u8>>) -> Result<()>;

    fn get(&self, table: Table, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>>;

    /// Visits the rows in each range, in key order. In `Objects`, a range lies within one object.
    fn scan(&self, table: Table, ranges: &[Range<Vec<u8>>], visit: &mut Visitor<'_>) -> Result<()>;

    fn bytes_on_disk(&self) -> Result<u64>;
}
