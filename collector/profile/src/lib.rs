//! Behaviour profiles outside the kernel. `docs/profiles.md` describes them.

mod call;
mod folder;
mod listing;
mod orders;
mod profile;
#[cfg(test)]
mod tests;

pub use call::Call;
pub use folder::Folder;
pub use listing::{Listing, Pair, ProcessStatus, ProfileStatus, blind_spot};
pub use orders::{Change, Order, Reply, Shelf, answer, ask};
pub use profile::{About, CALLS, Content, Profile, Sha256, State, Tables, Unknown};
