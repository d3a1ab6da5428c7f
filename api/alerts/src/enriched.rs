//! An alert together with the result of matching it, as the REST API returns it and the catalog
//! stores it.

use backtrail_graph::narrative::Narrative;
use backtrail_graph::query::Answer;
use backtrail_graph::{Kind, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Alert, ReceivedAlert};

/// An alert, with the nodes that match it and their story.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Enriched)]
pub struct EnrichedAlert {
    /// The alert's id, which is the same each time that this alert is sent.
    pub id: String,
    /// The time at which the server first received the alert.
    #[schema(value_type = String, format = DateTime)]
    pub received: Time,
    pub status: Status,
    pub verdict: Verdict,
    /// The id of the incident that the alert belongs to, once it has a match.
    pub incident: Option<String>,
    pub alert: Alert,
    #[serde(flatten)]
    pub finding: Finding,
    /// A link to the story in the explorer.
    pub link: Option<String>,
    /// Whether this is the reply to an alert that had been sent before.
    #[serde(default)]
    pub duplicate: bool,
}

/// The result of matching an alert to the graph.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    /// The nodes that the alert may be about. The first is the subject of the story.
    pub matches: Vec<Match>,
    /// The story of the first match. Lists of alerts and replies to a sensor's token leave it out.
    pub story: Option<Answer>,
    /// The reason why nothing matches.
    pub reason: Option<String>,
}

/// A node that an alert may be about.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Match {
    /// The node's id.
    pub id: String,
    pub kind: Kind,
    pub host: String,
    pub label: String,
    /// The kinds of source that the node comes from, if its host has several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// A score from 0 to 1. It ranks matches, and is not a measured probability.
    pub confidence: f64,
    /// The clues that speak for and against this node.
    pub reason: String,
}

/// The state of matching. A `waiting` alert has no match yet and will be tried again, and an
/// `unmatched` one will not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Waiting,
    Matched,
    Unmatched,
}

/// An analyst's judgement of an alert. The verdict is `open` until one is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Open,
    Benign,
    Malicious,
}

impl Finding {
    /// Returns the story's narrative, which is empty if there is no story.
    pub(crate) fn narrative(&self) -> Narrative {
        self.story.as_ref().and_then(|story| story.narrative.clone()).unwrap_or_default()
    }
}

impl EnrichedAlert {
    /// Returns the reply for a sensor, which may know that its alert is stored but not what was
    /// found.
    pub fn without_finding(alert: ReceivedAlert, received: Time) -> Self {
        let ReceivedAlert { id, alert } = alert;
        let reason =
            Some("the alert is stored, but a sensor's token cannot read what is found".to_owned());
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
