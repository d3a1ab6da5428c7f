//! Gives a uid to users whom a log shows only by name, as `ausearch -i` does, or not at all.

use std::ops::RangeInclusive;

use xxhash_rust::xxh3::xxh3_64;

use crate::User;

/// The uids that stand in for a user whose real number is not known.
pub const SYNTHETIC_UIDS: RangeInclusive<u32> = 0xf000_0000..=0xfffe_ffff;
/// The id of a user or a group about which the log says nothing.
pub const UNKNOWN_ID: u32 = *SYNTHETIC_UIDS.end();

/// Returns the user's real uid, or else one that is derived from the name.
pub fn uid_of(user: &User) -> Option<u32> {
    if user.uid.is_some() || user.name.is_empty() {
        return user.uid;
    }
    let first = *SYNTHETIC_UIDS.start();
    Some(first + xxh3_64(&user.name) as u32 % (UNKNOWN_ID - first))
}
