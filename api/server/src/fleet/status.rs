//! The types that describe how an agent is doing, to API clients and to a cluster's other servers.

use std::time::Duration;

use backtrail_graph::Time;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};
use utoipa::ToSchema;

/// How an agent is doing.
///
/// `live`: its records arrive and are read promptly. `behind`: it has more to send, or the server
/// has more to read. `silent`: it has not called lately. `stopped`: it announced that it was
/// shutting down. `revoked`: its token has been revoked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[derive(Display, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum AgentState {
    Live,
    Behind,
    Silent,
    Stopped,
    Revoked,
}

/// An enrolled agent and its current state.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct AgentStatus {
    /// The id of the agent, which is also the id of its token.
    pub id: String,
    /// The name of the agent's host.
    pub host: String,
    pub state: AgentState,
    /// The version of `backtrail-agent` that last called.
    pub version: String,
    /// When the agent enrolled.
    #[schema(value_type = String, format = DateTime)]
    pub enrolled: Time,
    /// When the agent last called.
    #[schema(value_type = String, format = DateTime)]
    pub last_contact: Time,
    /// For an agent that is live or behind, the age of its newest records when queries could first
    /// see them. For any other, the time since it last called.
    pub lag_seconds: f64,
    /// The number of events that the host's kernel could not record, over all runs of the agent.
    pub lost: u64,
    /// The number of bytes that wait in the agent's spool to be sent.
    pub spool_bytes: u64,
    /// The number of bytes that the agent's spool can hold.
    pub spool_capacity: u64,
    /// The number of bytes that the server has received from the host and has not yet read.
    pub backlog_bytes: u64,
    /// The IP addresses that the host has reported.
    pub addresses: Vec<String>,
    /// If the agent's machine is a clone, the host whose credential it came with.
    pub cloned_from: Option<String>,
}

/// How an agent is doing, as the server that owns its host sees it. A cluster's servers exchange
/// this as JSON.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct AgentHealth {
    pub state: AgentState,
    /// The time since the agent last called.
    pub silence: Duration,
    /// How long the host's records take until queries can see them.
    pub lag: Duration,
    pub spool: SpoolUsage,
    /// The number of bytes that have been received and not yet read.
    pub backlog_bytes: u64,
    /// How far the stored graph is behind what the owner has in memory.
    #[serde(rename = "unstored")]
    pub unflushed: Duration,
}

/// How full an agent's spool was at its last call. In JSON this is a pair of numbers.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(from = "(u64, u64)", into = "(u64, u64)")]
pub(crate) struct SpoolUsage {
    pub unsent_bytes: u64,
    pub capacity_bytes: u64,
}

impl From<(u64, u64)> for SpoolUsage {
    fn from((unsent_bytes, capacity_bytes): (u64, u64)) -> Self {
        Self { unsent_bytes, capacity_bytes }
    }
}

impl From<SpoolUsage> for (u64, u64) {
    fn from(usage: SpoolUsage) -> Self {
        (usage.unsent_bytes, usage.capacity_bytes)
    }
}
