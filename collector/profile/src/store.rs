//! The interface through which commands read and change profiles.

use std::io;

use crate::{Listing, Profile, Sha256};

/// A collection of profiles: either a directory of files, or the tables of a running recorder.
pub trait ProfileStore {
    /// Returns the status of every profile, in no particular order.
    fn list(&mut self) -> io::Result<Listing>;

    /// Returns the profile of the executable with this hash.
    fn get(&mut self, sha256: &Sha256) -> Option<Profile>;

    /// Adds a profile, or replaces the one for the same executable.
    fn put(&mut self, profile: &Profile) -> io::Result<()>;

    /// Pauses or resumes both training and testing, for all profiles.
    fn set_paused(&mut self, is_paused: bool) -> io::Result<()>;
}
