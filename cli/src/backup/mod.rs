//! The file handling behind `backup`, `restore` and `repair`, for the parts of a store that are not
//! the graph.

pub mod catalog;
pub mod log_copy;
pub mod log_repair;
mod new_store;

pub use self::new_store::NewStore;
