//! Reads the sources, gaps and blind spots of release 0.1.0, which had no typed ids and no codes.
//!
//! They are converted as they are deserialized, so the rest of the crate sees only the present format.

mod answer;
mod caveats;
mod source;

pub(crate) use self::source::{legacy_key, matches_legacy_source};
