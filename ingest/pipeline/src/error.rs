//! The errors with which the import of a log can fail.

/// The reason why a log could not be imported.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input is unreadable, or the header of a `.btl` log is invalid.
    #[error(transparent)]
    Log(#[from] backtrail_event::Error),
    #[error(transparent)]
    Store(#[from] backtrail_graph::Error),
    /// An external sensor's log could not be parsed.
    #[error(transparent)]
    Sensor(#[from] backtrail_sensors::Error),
    /// The log names more hosts than the import allows. The text describes them and the remedy.
    #[error("the log has {0}")]
    TooManyHosts(String),
    #[error(
        "the log names no host, and its serial numbers show that it is from another machine than other \
        events of the same time; import each machine's logs with a --host of its own"
    )]
    TwoMachines,
    #[error(
        "the store has a different log with the same header, so one of the two has been altered; \
        to keep both, import this one with another --host"
    )]
    ConflictingLog,
}
