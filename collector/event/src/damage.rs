//! Describes the parts of a log that could not be read.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The reason why bytes of a log were skipped or are missing.
///
/// Ingest's checkpoints, the saved states from which reading resumes, store a reason as its
/// message. Any stored message is read back as `Unspecified`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(into = "&'static str", from = "String")]
pub enum DamageReason {
    /// The input ends in the middle of a frame, as it does after a crash.
    #[strum(serialize = "an unfinished frame")]
    UnfinishedFrame,
    #[strum(serialize = "corrupt data")]
    Corrupt,
    #[strum(serialize = "a frame that is repeated or out of order")]
    OutOfOrder,
    #[strum(serialize = "a frame whose records this release cannot read")]
    UnreadableRecords,
    #[strum(serialize = "data after the end of the log")]
    DataAfterEnd,
    #[strum(serialize = "frames are missing")]
    MissingFrames,
    #[strum(serialize = "the log stops without its end record")]
    NoEndRecord,
    /// The damage was found before the checkpoint that reading resumed from.
    #[strum(serialize = "part of the log is damaged or missing")]
    Unspecified,
}

impl DamageReason {
    pub fn message(self) -> &'static str {
        self.into()
    }
}

impl From<String> for DamageReason {
    fn from(_stored_message: String) -> Self {
        Self::Unspecified
    }
}

/// A range of a log's bytes that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DamagedRange {
    pub offset: u64,
    /// The number of bytes that were skipped, or 0 if bytes are missing at the offset.
    pub len: u64,
    pub reason: DamageReason,
}

impl fmt::Display for DamagedRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at byte {}", self.reason.message(), self.offset)?;
        if self.len > 0 {
            write!(f, " ({} bytes skipped)", self.len)?;
        }
        Ok(())
    }
}
