//! The interface between the graph and the place where its rows are stored.
//!
//! There is one trait for each role, so that a caller depends only on what it uses. Both backends have
//! the five roles in [`Backend`]. What only one of them can do is behind [`Deployment`].
//!
//! The two backends are RocksDB and Cassandra. Besides the rows of *slices*, which are immutable batches of edges
//! and facts, and the *manifest* that lists them, a backend keeps three kinds of log:
//!
//! - The *inbox* has the agents' uploads until they have been stored as slices.
//! - A *journal* has one host's events from another sensor, in chunks, so that its graph can be rebuilt.
//! - An *original* is a sealed log as an agent uploaded it, which is kept as evidence.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::format::keys::Part;
use super::format::row::{Row, Table};
use super::{Change, InboxOp, JournalChunk, Level, Manifest, OriginalPart, Slice, SliceId};
use crate::{Result, Time};

/// A slice that has been packed and is not yet stored.
pub(super) struct PackedSlice {
    pub slice: Slice,
    pub rows: Vec<Row>,
}

/// The writes that are stored together, or not at all.
#[derive(Default)]
pub(super) struct Commit<'a> {
    /// A slice to add. The backend may give it another id.
    pub new_slice: Option<PackedSlice>,
    /// The chunk that a `Change::AddChunk` in `changes` adds, and its bytes.
    pub new_chunk: Option<(JournalChunk, Vec<u8>)>,
    pub changes: Vec<Change>,
    pub inbox_ops: Vec<InboxOp<'a>>,
}

/// How far to go in deleting retired slices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purge {
    /// Deletes only the slices below `Level::Full`, which is quick. Their space comes back in time.
    SmallSlices,
    AllSlices,
    /// Deletes all slices and frees their space at once, which rewrites the indexes of the whole store.
    AndFreeSpace,
}

/// Names one row of `Table::Pages`, given its `Part`.
#[derive(Clone, Copy)]
pub(super) struct PartRef<'a> {
    pub slice: &'a Slice,
    pub number: u32,
}

/// Decides whether a commit is still wanted, given the manifest that it would directly follow.
pub(super) type Condition<'a> = dyn Fn(&Manifest) -> Result<bool> + 'a;

/// Is called with the index of a scanned range, a key in it, and the key's value. `Break` ends that range.
pub(super) type Visitor<'a> = dyn FnMut(usize, &[u8], &[u8]) -> Result<ControlFlow<()>> + 'a;

/// The parts of a sealed log in order, each as its offset and its bytes.
pub type OriginalParts = Box<dyn Iterator<Item = Result<(u64, Vec<u8>)>> + Send>;

/// Reads the rows of slices.
pub(super) trait RowReader: Send + Sync {
    /// Whether each call crosses a network, so that it pays to ask for much at once and of few slices.
    fn is_remote(&self) -> bool;

    /// Returns the value of each wanted row, or `None` for one that is missing.
    fn read_parts(&self, part: Part, wanted: &[PartRef<'_>]) -> Result<Vec<Option<Vec<u8>>>>;

    /// Visits the rows that `slices`, which `manifest` lists, have in each range. It may visit the rows of
    /// other slices too. In `Table::Objects`, a range must lie within one object.
    fn scan(
        &self,
        table: Table,
        manifest: &Manifest,
        slices: &mut dyn Iterator<Item = &Slice>,
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()>;
}

/// Stores commits, and applies them to the `View` that the backend was opened with.
pub(super) trait Committer: Send + Sync {
    /// Returns the slice id to put into the keys of a slice that is to follow `manifest`.
    fn id_for_packing(&self, manifest: &Manifest) -> SliceId;

    /// Returns the level of a slice that is made from a source's in-memory slices.
    fn level_for_published(&self) -> Level;

    /// Stores a commit, unless `condition` returns false. Returns whether it did. After a crash, a commit is
    /// there only if all earlier ones are. After an error, it may or may not be there.
    fn commit(&self, commit: &mut Commit<'_>, condition: &Condition<'_>) -> Result<bool>;

    /// Makes all commits so far durable.
    fn sync(&self) -> Result<()>;

    /// Fails while new data could not be stored.
    fn check_writable(&self) -> Result<()>;
}

/// Reads what `InboxOp`s have stored about streams.
pub(super) trait InboxReader: Send + Sync {
    /// Returns a stream's bytes from `offset` to the end of a piece.
    fn read_piece(&self, stream: &str, offset: u64) -> Result<Option<Vec<u8>>>;

    fn read_checkpoint(&self, stream: &str) -> Result<Option<Vec<u8>>>;

    /// Returns the name and the label of each stream that has a label.
    fn stream_labels(&self) -> Result<Vec<(String, Vec<u8>)>>;
}

/// Reads and expires the raw logs that are kept beside the slices: journals and originals.
pub(super) trait RawLogs: Send + Sync {
    fn read_chunk(&self, chunk: &JournalChunk) -> Result<Option<Vec<u8>>>;

    fn original_parts(self: Arc<Self>, source: &str) -> Result<OriginalParts>;

    /// Visits the parts of all originals, roughly in the order of their arrival.
    fn for_each_original(&self, visit: &mut dyn FnMut(OriginalPart) -> Result<()>) -> Result<()>;

    /// Deletes the parts that arrived before `time`, unless they are held. It may leave the last hour's.
    fn drop_originals(&self, time: Time) -> Result<()>;
}

/// The housekeeping that every backend has.
pub(super) trait Maintenance: Send + Sync {
    /// Makes all commits so far durable, in the form that is smallest and quickest to open.
    fn flush(&self) -> Result<()>;

    fn bytes_on_disk(&self) -> Result<u64>;
}

/// Manages the files and the disk space of a store that only this process writes.
pub(super) trait LocalDisk: Send + Sync {
    /// Deletes the retired slices that no reader has. `rebuild_rows` gives the rows of such a slice.
    fn purge(&self, purge: Purge, rebuild_rows: &dyn Fn(&Slice) -> Result<Vec<Row>>) -> Result<()>;

    /// Sets whether to buffer few writes, at the cost of more housekeeping.
    fn set_small_write_buffers(&self, are_small: bool) -> Result<()>;

    /// Sets whether the calling thread may use the *reserve*: space that is held back for a full disk.
    fn set_reserve_spendable(&self, is_spendable: bool);

    /// Frees up to `bytes` of the reserve, if the disk lacks them.
    fn lend_reserve(&self, bytes: u64);

    /// Takes back as much of the reserve as there is room for.
    fn refill_reserve(&self);

    /// Reads everything, since damage could otherwise go unnoticed until a query meets it.
    fn verify_checksums(&self) -> Result<()>;
}

/// Keeps this process in step with the others that write to the same store.
pub(super) trait Replication: Send + Sync {
    /// Brings into the view all that any process had committed before the call.
    fn refresh(&self) -> Result<()>;

    /// Deletes what other processes can no longer be reading by `now`.
    fn sweep(&self, now: Time) -> Result<()>;
}

/// Says who writes to the store, and gives the operations that follow from that.
pub(super) enum Deployment {
    Local(Arc<dyn LocalDisk>),
    Shared(Arc<dyn Replication>),
}

/// One backend, seen through each of its roles.
pub(super) struct Backend {
    pub rows: Arc<dyn RowReader>,
    pub committer: Arc<dyn Committer>,
    pub inbox: Arc<dyn InboxReader>,
    pub raw_logs: Arc<dyn RawLogs>,
    pub maintenance: Arc<dyn Maintenance>,
    pub deployment: Deployment,
}

impl Backend {
    pub fn new<B>(backend: Arc<B>, deployment: Deployment) -> Self
    where
        B: RowReader + Committer + InboxReader + RawLogs + Maintenance + 'static,
    {
        Self {
            rows: backend.clone(),
            committer: backend.clone(),
            inbox: backend.clone(),
            raw_logs: backend.clone(),
            maintenance: backend,
            deployment,
        }
    }

    pub fn local_disk(&self) -> Option<&dyn LocalDisk> {
        match &self.deployment {
            Deployment::Local(disk) => Some(&**disk),
            Deployment::Shared(_) => None,
        }
    }

    pub fn replication(&self) -> Option<&dyn Replication> {
        match &self.deployment {
            Deployment::Local(_) => None,
            Deployment::Shared(replication) => Some(&**replication),
        }
    }
}
