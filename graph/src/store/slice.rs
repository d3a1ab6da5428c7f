//! The manifest's record of a *slice*: the edges and facts of one stretch of one source, with their
//! indexes. A slice never changes. Its record is stored as JSON, and `format` describes its rows.
//!
//! A *source* is one log, and the *manifest* lists what the store holds.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::SliceId;
use super::blob_ref::SliceLocation;
use super::format::page::OBJECTS_PER_PAGE;
use super::format::terms::INDEX_VERSION;
use super::mem_slice::MemSlice;
use crate::Span;

/// How far merges have taken a slice, from a second of a live log to its final form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Level {
    #[serde(rename = "Tail")]
    Unmerged,
    MergedOnce,
    MergedTwice,
    #[default]
    Full,
    /// The slice holds what retention has carried over from the slices that it dropped.
    #[serde(rename = "Remnant")]
    CarryOver,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Slice {
    pub id: SliceId,
    /// The key of the slice's source, which is empty if it has none.
    pub source: String,
    pub level: Level,
    /// The time in which the contents were recorded.
    pub span: Span,
    /// The `Batch::size` of the batch that the slice was packed from.
    pub size: usize,
    pub objects: u32,
    /// The number of nodes. One that several slices describe is counted in each.
    pub nodes: u64,
    pub edges: u64,
    /// The size of the rows before compression.
    pub bytes: u64,
    /// The hash of the contents, by which a slice is recognised in another store or a later run.
    pub hash: u64,
    /// The `INDEX_VERSION` with which the rows were made. The hash does not depend on it.
    #[serde(default = "first_index_version")]
    pub index_version: u32,
    /// Where the rows are, if the store is on a cluster.
    #[serde(rename = "home", default, skip_serializing_if = "Option::is_none")]
    pub location: Option<SliceLocation>,
    /// The rows, if the slice is only in memory.
    #[serde(skip)]
    pub in_memory: Option<Arc<MemSlice>>,
}

fn first_index_version() -> u32 {
    1
}

impl Slice {
    /// Whether the slice lacks some of this release's indexes.
    pub fn is_outdated(&self) -> bool {
        self.index_version < INDEX_VERSION
    }

    /// Whether the slice is *loose*: so small that a merge will soon replace it.
    pub fn is_loose(&self) -> bool {
        matches!(self.level, Level::Unmerged | Level::MergedOnce)
    }

    pub(super) fn page_count(&self) -> u32 {
        self.objects.div_ceil(OBJECTS_PER_PAGE)
    }
}
