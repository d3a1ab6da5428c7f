//! The record of a *hold*. The manifest stores holds as JSON, and `retention` adds and releases them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use crate::{Span, Time};

/// Protects one host's data in a span of time from retention and from later imports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub id: String,
    pub host: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub since: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub until: Option<Time>,
    pub reason: String,
}

impl Hold {
    /// Derives the id from the other fields, so adding the same hold twice stores it once.
    pub fn new(host: String, since: Option<Time>, until: Option<Time>, reason: String) -> Self {
        let hash = xxh3_64(format!("{:?}", (&host, since, until, &reason)).as_bytes());
        Self { id: format!("{:08x}", hash >> 32), host, since, until, reason }
    }

    /// Returns the protected time. An end that was not given is unbounded.
    pub fn span(&self) -> Span {
        Span::new(self.since.unwrap_or(Time::MIN), self.until.unwrap_or(Time::MAX))
    }
}
