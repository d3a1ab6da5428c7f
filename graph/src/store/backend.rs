//! The narrow interface between the graph and where it is stored.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::keys::Part;
use super::{Change, InboxOp, JournalChunk, Manifest, OriginalPart, Slice};
use crate::{Result, Time};

/// Each has keys that are written and read in a pattern of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Table {
    Pages,
    Objects,
    Terms,
}

/// Of a slice. They sort by key alone, since a slice in memory has all its tables in one list.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Row {
    pub key: Vec<u8>,
    pub table: Table,
    pub value: Vec<u8>,
}

/// What is stored together, or not at all.
#[derive(Default)]
pub(crate) struct Commit<'a> {
    /// A backend that is shared gives it its id.
    pub slice: Option<(Slice, Vec<Row>)>,
    /// The bytes of one that a change adds.
    pub chunk: Option<(JournalChunk, Vec<u8>)>,
    pub changes: Vec<Change>,
    pub inbox_ops: Vec<InboxOp<'a>>,
}

/// How far to go in deleting retired slices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purge {
    /// Only what is quick. The space comes back in time.
    SmallSlices,
    AllSlices,
    /// This rewrites the indexes of the whole store.
    AndFreeSpace,
}

/// Whether a commit is still wanted, if it comes right after this manifest.
pub(crate) type Condition<'a> = dyn Fn(&Manifest) -> Result<bool> + 'a;

/// Takes the position of the range that was asked for, a key, and its value. `Break` ends that range.
pub(crate) type Visitor<'a> = dyn FnMut(usize, &[u8], &[u8]) -> Result<ControlFlow<()>> + 'a;

/// A sealed log's parts, each with its offset, in order.
pub type OriginalParts = Box<dyn Iterator<Item = Result<(u64, Vec<u8>)>> + Send>;

/// It keeps a `View` up to date with what it stores.
pub(crate) trait Backend: Send + Sync {
    /// It is across a network, and other processes write to it too. Its rows have the slice 0 in their keys when
    /// they are written.
    fn is_shared(&self) -> bool;

    /// Brings into the view all that any process had committed before the call.
    fn refresh(&self) -> Result<()> {
        Ok(())
    }

    /// Returns false if `condition` did. After a crash, a commit is there only if all earlier ones are. After an
    /// error, it may be there.
    fn commit(&self, commit: &mut Commit<'_>, condition: &Condition<'_>) -> Result<bool>;

    /// Makes all commits so far durable.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// Does that in the form that is smallest and quickest to open.
    fn flush(&self) -> Result<()>;

    /// Whether to buffer few writes, at the cost of more housekeeping.
    fn set_small_write_buffers(&self, _is_frugal: bool) -> Result<()> {
        Ok(())
    }

    /// Deletes what it can of the view's garbage. `rows` makes a slice's rows again.
    fn purge(&self, _how: Purge, _rows: &dyn Fn(&Slice) -> Result<Vec<Row>>) -> Result<()> {
        Ok(())
    }

    /// Lets the calling thread use the disk space that is held back for when the disk is full, or ends that.
    fn set_reserve_spendable(&self, _is_spendable: bool) {}

    fn lend_reserve(&self, _bytes: u64) {}

    fn refill_reserve(&self) {}

    /// Fails while new data could not be stored.
    fn check_writable(&self) -> Result<()> {
        self.refresh()
    }

    /// Reads everything, in a backend where damage could otherwise go unnoticed until a query meets it.
    fn verify_checksums(&self) -> Result<()> {
        Ok(())
    }

    /// Deletes what other processes can no longer be reading by `now`.
    fn sweep(&self, _now: Time) -> Result<()> {
        Ok(())
    }

    fn parts(&self, part: Part, wanted: &[(&Slice, u32)]) -> Result<Vec<Option<Vec<u8>>>>;

    /// Visits the rows that some of a manifest's slices have in each range, and maybe those of others. In
    /// `Objects`, a range lies within one object.
    fn scan(
        &self,
        table: Table,
        among: (&Manifest, &mut dyn Iterator<Item = &Slice>),
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()>;

    fn chunk(&self, chunk: &JournalChunk) -> Result<Option<Vec<u8>>>;

    /// A stream's bytes from `offset` to the end of a piece.
    fn piece(&self, stream: &str, offset: u64) -> Result<Option<Vec<u8>>>;

    fn checkpoint(&self, stream: &str) -> Result<Option<Vec<u8>>>;

    /// Each with its stream.
    fn labels(&self) -> Result<Vec<(String, Vec<u8>)>>;

    fn original(self: Arc<Self>, source: &str) -> Result<OriginalParts>;

    /// About in the order of their arrival.
    fn for_each_original(&self, visit: &mut dyn FnMut(OriginalPart) -> Result<()>) -> Result<()>;

    /// Those that came before `time`, unless they are held. It may leave the last hour's.
    fn drop_originals(&self, time: Time) -> Result<()>;

    fn bytes_on_disk(&self) -> Result<u64>;
}
