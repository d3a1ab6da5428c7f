//! What each imported log covers, and what it lacks. Stored as JSON.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{Span, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub id: String,
    pub host: String,
    /// What was watched beside a command, if anything.
    #[serde(default)]
    pub scope: String,
    pub span: Span,
    /// How long one of its edges may stand for dropped repeats.
    pub window_ns: u64,
    /// The cursor: how many frames are imported, and whether they are all that were written.
    pub frames: u64,
    pub is_whole: bool,
    pub gaps: Vec<Gap>,
    pub blind_spots: Vec<String>,
    /// Backtrail recorded it into this store, and it is no file that someone brought.
    pub is_collected: bool,
    /// While its log is followed: how many of its bytes had been read when `span` was stored.
    pub followed_bytes: Option<u64>,
    /// These two are known only of an agent's host.
    #[serde(default)]
    pub skew: Option<Skew>,
    #[serde(default)]
    pub addresses: Vec<IpAddr>,
}

/// How far a source's times have been ahead of the server's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skew {
    pub least_ns: i64,
    pub most_ns: i64,
}

impl Skew {
    pub fn hull(self, other: Self) -> Self {
        Self {
            least_ns: self.least_ns.min(other.least_ns),
            most_ns: self.most_ns.max(other.most_ns),
        }
    }
}

/// Data that should be there and may not be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub start: Time,
    /// `None` if nothing says when it ended.
    pub end: Option<Time>,
    pub lost: Option<u64>,
    pub cause: String,
}

impl Gap {
    /// From `start` on, with nothing to say when it ended or how much it holds.
    pub fn open(start: Time, cause: &str) -> Self {
        Self { start, end: None, lost: None, cause: cause.to_owned() }
    }
}
