//! References to a cluster's blobs, which the manifest and the cluster's log store as JSON.
//! `cluster::blobs` reads and writes the blobs themselves.
//!
//! A *blob* is a large value, such as a slice, that is written once and deleted whole.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A random id of a blob, a registry or a log entry, which any process can make without asking the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct RandomId(u128);

impl RandomId {
    pub fn generate() -> Self {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
        Self(u128::from_be_bytes(bytes))
    }

    /// Returns the id as the value of a CQL `blob` column.
    pub fn to_bytes(self) -> Vec<u8> {
        self.0.to_be_bytes().into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct BlobRef {
    #[serde(rename = "name")]
    pub id: RandomId,
    /// The number of cells, each of which is one CQL row.
    pub cells: u32,
    /// The compressed size.
    pub bytes: u64,
}

/// Where a slice's rows are in a cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SliceLocation {
    pub(super) blob: BlobRef,
    /// The cells of each table's index, in the order of `Table`.
    #[serde(rename = "guides")]
    pub(super) table_indexes: [Range<u32>; 3],
}
