//! How a command reaches the store: by opening it in this process, or through the server that has
//! it open.
//!
//! A request that is refused fails with a [`backtrail_api::Problem`] either way, which callers can
//! downcast to tell a bad request from a broken store.

mod client;
mod handle;
mod options;

pub use self::handle::Store;
pub use self::options::{StoreOptions, is_missing_store};
