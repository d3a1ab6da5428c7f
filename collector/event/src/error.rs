//! The errors of opening a log.

/// The reason why a file cannot be read as a log at all.
///
/// Damage after the header is not an error. The [`Summary`](crate::Summary) lists it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("empty, so not a Backtrail log (byte 0); make one with `backtrail record -o`")]
    Empty,
    #[error("not a Backtrail log (no signature at byte 0); make one with `backtrail record -o`")]
    Foreign,
    #[error(
        "log format {0} (byte 8) is not one that this release reads; use the Backtrail that wrote it"
    )]
    Version(u16),
    #[error("the log's header is cut short at byte {0}; copy the log again")]
    HeaderCut(usize),
    #[error("the log's header (from byte 0) is corrupt; copy the log again")]
    HeaderCorrupt,
    #[error("the log's header (from byte 0) claims over 1 MiB, so is corrupt; copy the log again")]
    HeaderTooLong,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
