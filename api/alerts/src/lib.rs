//! Other tools' alerts: reading them, finding what they are about, and telling that in other formats.
//! See `docs/alerts.md`.

mod alert;
mod enriched;
mod fields;
mod formats;
mod matching;
pub mod outgoing;
mod read;

pub use alert::{Alert, Endpoint, Severity};
pub use enriched::{Enriched, Finding, Match, Status, Verdict};
pub use matching::{Matcher, Outcome};
pub use read::{Batch, MAX_ALERTS, MAX_BYTES, Malformed, Received, read};
