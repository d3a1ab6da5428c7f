//! The alerts that were read from one request or file, each with its id.

use backtrail_graph::text::hex;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Alert, MalformedAlert};

/// The most alerts in one batch, including the rejected ones.
pub const MAX_ALERTS: usize = 1000;

pub struct ReceivedAlert {
    /// An id that is the same each time that this alert is sent, so that duplicates are recognised.
    pub id: String,
    pub alert: Alert,
}

#[derive(Default)]
pub struct AlertBatch {
    pub alerts: Vec<ReceivedAlert>,
    pub rejected: Vec<MalformedAlert>,
    /// The number of events that are not alerts, such as Suricata's flows.
    pub skipped: usize,
    /// Whether the input had a form that can hold several alerts.
    pub is_list: bool,
}

impl ReceivedAlert {
    /// Derives the id from the alert's format and from `identity`, which is JSON that is the same
    /// for each copy of the alert. The order of its keys does not matter.
    pub fn new(alert: Alert, identity: &Value) -> Self {
        let mut identity = identity.clone();
        identity.sort_all_objects();
        let digest = Sha256::digest(format!("{}\0{identity}", alert.format));
        Self { id: hex(&digest[..12]), alert }
    }
}
