//! The recorder's side of behaviour profiles (docs/profiles.md). The BPF programs train and test the
//! profiles in a table in the kernel. A `manager` ties those to the hashes of executables and saves them,
//! on a `worker` thread, so that no slow disk holds the recording up.

mod commands;
mod manager;
mod processes;
mod settings;
mod table;
#[cfg(test)]
mod tests;
mod worker;

pub(crate) use manager::{KernelProfiles, MAX_CONTENT_IDS};
pub use settings::ProfileSettings;
pub(crate) use table::ProfileTable;
pub(crate) use worker::{LoadedProfiles, ProfileWorker, hash_listener};
