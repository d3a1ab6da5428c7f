//! The errors of the store and of queries. Users see their messages unchanged.

use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

const REPAIR_ADVICE: &str = "save what is left with `backtrail repair NEW_DIR`, or restore a backup into a new --data directory";

/// Each message is one line that gives the cause and the remedy. A path is the store's data directory.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the store in {0:?} is locked by another backtrail; stop that one, or use another --data directory"
    )]
    Locked(PathBuf),
    #[error("the disk that holds the store in {0:?} is full; free some space and run this again")]
    DiskFull(PathBuf),
    #[error(
        "permission denied on the store in {0:?}; run with sudo, or use another --data directory"
    )]
    PermissionDenied(PathBuf),
    #[error(
        "there is no store in {0:?}; fill one with `backtrail record` or `backtrail import`, or name it with --data"
    )]
    NoStore(PathBuf),
    #[error(
        "the store in {dir:?} has format {found}, and this release reads up to {known}; use a newer Backtrail"
    )]
    NewerFormat { dir: PathBuf, found: u32, known: u32 },
    #[error(
        "the store in {0:?} is from before the first release; import its logs into a new --data directory"
    )]
    OlderFormat(PathBuf),
    /// The store's files are missing, cut short or changed.
    #[error("the store in {0:?} is damaged ({1}); {REPAIR_ADVICE}")]
    Damaged(PathBuf, String),
    /// A row is missing or cannot be decoded.
    #[error("the store is damaged ({0}); {REPAIR_ADVICE}")]
    Corrupt(&'static str),
    /// RocksDB or the filesystem has failed in a way that has no variant of its own.
    #[error("cannot use the store in {0:?}: {1}; check the --data directory")]
    Backend(PathBuf, String),
    /// The source already has a writer in this process.
    #[error("this log is being imported or recorded already; wait until that has ended")]
    SourceBusy,
    /// Another process has raised a fence that this write depends on.
    /// A *fence* is a named number that only rises, and stops a server that has lost its work.
    #[error("another process has taken this work over")]
    TakenOver,
    /// The cluster has failed in a way that may pass, so a later attempt can succeed.
    #[error("the cluster cannot answer: {0}; bring most of its nodes back")]
    Unavailable(String),
    /// The cluster has refused the connection or a statement, so retrying would not help.
    #[error("cannot use the cluster: {0}; check --store-url")]
    Cluster(String),
    #[error(
        "the cluster has no such store; fill one with `backtrail import`, `migrate` or `serve`"
    )]
    NoStoreInCluster,
    /// The target of a migration does not read back as its origin does.
    #[error("the copy differs in {0}; migrate into a store with another name")]
    CopyMismatch(&'static str),
    /// The target of a migration is already in use for the named host.
    #[error(
        "a server of the cluster has already taken uploads of {0}; migrate into a store with another name"
    )]
    HostAlreadyServed(String),
    #[error("the query was cancelled")]
    Cancelled,
    /// The query is malformed.
    #[error("{0}")]
    Invalid(String),
    /// The query names nothing that the store knows.
    #[error("{0}")]
    NoMatch(String),
    /// The query names several things, and must name one.
    #[error("{0}")]
    Ambiguous(String),
}
