//! The backend for a store on Cassandra or ScyllaDB, which several processes write to. `schema` has the tables.
//!
//! Nothing is atomic across partitions there. So all that is large is first written as `blobs` that nothing
//! refers to, and one entry of the `log` then names them, together with the source's checkpoint. Each process
//! reads the log into a manifest of its own. A slice is one blob, its indexes included. The blobs of a commit
//! that never came are found through the `registry`, and `sweep` deletes them.

mod address;
mod backend;
mod blobs;
mod commit;
mod log;
mod log_state;
mod originals;
mod pieces;
mod registry;
mod schema;
mod session;
mod slices;
mod sorted_table;
mod sweep;

pub use self::address::ClusterAddress;
pub(super) use self::backend::open;
