//! The files that a store's data directory holds beside the graph and the catalog. Both the server
//! and the commands that run beside it use them.

pub mod log_pruning;
pub mod logs;
pub mod seal_key;
mod socket;

pub use self::socket::OwnerSocket;
