//! Renders an enriched alert as the body of a webhook, in each of the formats that receivers take.

mod arguments;
mod ocsf;
mod slack;

use backtrail_graph::Time;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{EnrichedAlert, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    /// The enriched alert as the REST API has it.
    #[default]
    Json,
    /// An OCSF Detection Finding.
    Ocsf,
    /// A message for an incoming webhook of Slack.
    Slack,
}

impl WebhookFormat {
    /// Returns the body to send.
    ///
    /// A chat has more readers than the store, so a message to Slack has the arguments of command
    /// lines only if `with_arguments` is set. The other formats always have them.
    pub fn body(self, enriched: &EnrichedAlert, with_arguments: bool, now: Time) -> Value {
        match self {
            Self::Json => {
                let event_type = match enriched.status {
                    Status::Matched => "alert.matched",
                    Status::Waiting | Status::Unmatched => "alert.unmatched",
                };
                json!({"type": event_type, "timestamp": now, "data": enriched})
            }
            Self::Ocsf => ocsf::detection_finding(enriched, now),
            Self::Slack if with_arguments => slack::message(enriched),
            Self::Slack => slack::message(&arguments::without_arguments(enriched)),
        }
    }
}
