//! An alert with what has been found of it.

use backtrail_graph::query::Answer;
use backtrail_graph::{Kind, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Alert, ReceivedAlert};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EnrichedAlert {
    pub id: String,
    #[schema(value_type = String, format = DateTime)]
    pub received: Time,
    pub status: Status,
    pub verdict: Verdict,
    pub incident: Option<String>,
    pub alert: Alert,
    #[serde(flatten)]
    pub finding: Finding,
    /// To the story in the explorer.
    pub link: Option<String>,
    /// In the reply to an alert that had been sent before.
    #[serde(default)]
    pub duplicate: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// The first is the story's subject.
    pub matches: Vec<Match>,
    /// Lists and a sensor's replies leave it out.
    pub story: Option<Answer>,
    /// Why nothing matches.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Match {
    /// The node's.
    pub id: String,
    pub kind: Kind,
    pub host: String,
    pub label: String,
    /// The node's kinds of source, if its host has several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// From 0 to 1. It ranks matches, and is no measured probability.
    pub confidence: f64,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Nothing matches yet, and it will be tried again.
    Waiting,
    Matched,
    Unmatched,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Open,
    Benign,
    Malicious,
}

impl EnrichedAlert {
    /// All that its sender may know.
    pub fn without_finding(ReceivedAlert { id, alert }: ReceivedAlert, received: Time) -> Self {
        let reason = Some("it is stored; a sensor's token cannot read what is found".to_owned());
        Self {
            id,
            received,
            status: Status::Waiting,
            verdict: Verdict::Open,
            incident: None,
            alert,
            finding: Finding { reason, ..Finding::default() },
            link: None,
            duplicate: false,
        }
    }
}
