use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

const REPAIR_ADVICE: &str = "save what is left with `backtrail repair NEW_DIR`, or restore a backup into a new --data directory";

/// Each message is one line that gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the store in {0:?} is locked by another backtrail; stop that one, or use another --data folder"
    )]
    Locked(PathBuf),
    #[error("the disk that holds the store in {0:?} is full; free some space and run this again")]
    DiskFull(PathBuf),
    #[error("permission denied on the store in {0:?}; run with sudo, or use another --data folder")]
    PermissionDenied(PathBuf),
    #[error(
        "there is no store in {0:?}; fill one with `backtrail record` or `backtrail import`, or name it with --data"
    )]
    NoStore(PathBuf),
    #[error(
        "the store in {folder:?} has format {found}, and this release reads up to {known}; use a newer Backtrail"
    )]
    NewerFormat { folder: PathBuf, found: u32, known: u32 },
    #[error(
        "the store in {0:?} is from before the first release; import its logs into a new --data folder"
    )]
    OlderFormat(PathBuf),
    /// The store's files are missing, cut short or changed.
    #[error("the store in {0:?} is damaged ({1}); {REPAIR_ADVICE}")]
    Damaged(PathBuf, String),
    /// A row does not hold what it should.
    #[error("the store is damaged ({0}); {REPAIR_ADVICE}")]
    Corrupt(&'static str),
    #[error("cannot use the store in {0:?}: {1}; check the --data folder")]
    Backend(PathBuf, String),
    #[error("this log is being imported or recorded already; wait until that has ended")]
    SourceBusy,
    #[error("another process has taken this work over")]
    TakenOver,
    #[error("the cluster cannot answer: {0}; bring most of its nodes back")]
    Unavailable(String),
    #[error("cannot use the cluster: {0}; check --store-url")]
    Cluster(String),
    #[error(
        "the cluster has no such store; fill one with `backtrail import`, `migrate` or `serve`"
    )]
    NoStoreInCluster,
    #[error("the copy differs in {0}; migrate into a store with another name")]
    CopyMismatch(&'static str),
    #[error(
        "a server of the cluster has already taken uploads of {0}; migrate into a store with another name"
    )]
    HostAlreadyServed(String),
    #[error("the query was cancelled")]
    Cancelled,
    /// The question is malformed.
    #[error("{0}")]
    Invalid(String),
    /// The question names nothing that the store knows.
    #[error("{0}")]
    NoMatch(String),
    /// The question names several things, and must name one.
    #[error("{0}")]
    Ambiguous(String),
}
