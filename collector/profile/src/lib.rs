//! Behaviour profiles outside the kernel. `docs/profiles.md` describes them.

mod call;
mod command;
mod dir;
mod listing;
mod profile;
#[cfg(test)]
mod tests;

pub use call::Call;
pub use command::{
    ProfileChange, ProfileCommand, ProfileReply, ProfileStore, execute, serve_connection,
};
pub use dir::ProfileDir;
pub use listing::{Listing, Pair, ProcessStatus, ProfileStatus, relapse_blind_spot};
pub use profile::{
    CALL_INDEXES, ContentId, Executable, Profile, Sha256, State, Tables, UnknownCall,
};
