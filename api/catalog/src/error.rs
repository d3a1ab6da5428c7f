//! The errors of the catalog.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The texts are the location of the catalog and the reason for the failure.
    #[error("cannot open the catalog in {0}: {1}")]
    Open(String, String),
    #[error("the catalog has failed: {0}")]
    Database(sqlx::Error),
    /// A stored JSON document or enum name does not parse.
    #[error("the catalog is damaged: {0}")]
    InvalidDocument(serde_json::Error),
    /// The SQLite file has failed a check.
    #[error("the catalog is damaged: {0}")]
    Corrupt(String),
    /// The caller's input is refused.
    #[error("{0}")]
    Invalid(String),
    /// No row has the given id. The text names the kind of row, such as "alert".
    #[error("there is no such {0}")]
    NotFound(&'static str),
}

impl Error {
    /// Returns whether SQLite has found its file damaged, or has found no database in it.
    pub fn is_corruption(&self) -> bool {
        const SQLITE_CORRUPT: u32 = 11;
        const SQLITE_NOTADB: u32 = 26;
        match self {
            Self::Corrupt(_) => true,
            Self::Database(sqlx::Error::Database(error)) => {
                let extended_code = error.code().and_then(|code| code.parse::<u32>().ok());
                extended_code
                    .is_some_and(|code| matches!(code & 0xff, SQLITE_CORRUPT | SQLITE_NOTADB))
            }
            _ => false,
        }
    }
}
