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
pub use enriched::{EnrichedAlert, Finding, Match, Status, Verdict};
pub use matching::{MatchOutcome, Matcher};
pub use read::{AlertBatch, MAX_ALERTS, MAX_BODY_BYTES, MalformedAlert, ReceivedAlert, read};
