//! The backend for a store in a local directory, in RocksDB. A commit is one atomic write, and the rows
//! of all slices lie together in sorted tables. `layout` has the keys that are not a slice's own.
//!
//! `backend`, `local_disk` and `raw_logs` implement the backend's roles on top of `engine`, which wraps
//! RocksDB. `integrity` and `salvage` read RocksDB's `files` directly, to detect damage and to repair it.

mod backend;
mod directory;
mod engine;
mod files;
mod integrity;
mod layout;
mod local_disk;
mod options;
mod raw_logs;
mod salvage;
mod space;
mod watermark;

pub(super) use self::backend::{open, open_read_only};
pub(crate) use self::salvage::salvage;
pub use self::space::remove_reserve;
