//! Behaviour profiles outside the kernel: their data, their files, and the commands on them.
//!
//! A profile records which system calls an executable makes after which. The BPF programs train
//! profiles and test calls against them. `docs/profiles.md` describes the method.

mod call;
mod command;
mod dir;
mod listing;
mod profile;
mod store;
mod tables;
#[cfg(test)]
mod tests;

pub use call::Call;
pub use command::{ProfileChange, ProfileCommand, ProfileReply, execute, serve_connection};
pub use dir::ProfileDir;
pub use listing::{Listing, Pair, ProcessStatus, ProfileStatus, relapse_blind_spot};
pub use profile::{ContentId, Executable, Profile, Sha256, State};
pub use store::ProfileStore;
pub use tables::{CALL_INDEXES, Tables, UnknownCall};
