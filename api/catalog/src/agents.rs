//! The agents that have enrolled, and the behaviour profiles that they have reported.
//!
//! Each agent has a row in `agents`, and a token with the same id whose name is the agent's host.

use std::net::IpAddr;

use backtrail_graph::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::statement::sql;
use crate::tokens::hash_secret;
use crate::values::{from_json, from_nanos, random_hex, to_enum_name, to_json};
use crate::{Catalog, Error, Result, Role, unique_now};

/// What the server knows of an agent. It is stored as a JSON document.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub id: String,
    pub host: String,
    pub enrolled: Time,
    /// The host whose credential this agent came with, if it is a clone.
    pub cloned_from: Option<String>,

    // These five fields are copied from the agent's last hello.
    pub version: String,
    pub boot: String,
    pub instance: String,
    pub run: String,
    pub addresses: Vec<IpAddr>,

    pub last_contact: Time,
    /// The number of the kernel's records that were lost, in all the agent's runs.
    pub lost: u64,
    /// Whether the agent's last log was a recording rather than an audit log.
    pub sends_recordings: bool,
    /// Whether the agent has told the server that it is stopping.
    pub is_stopped: bool,
    /// Whether an alert about the agent's silence has been raised since its last contact.
    #[serde(rename = "is_missed")]
    pub has_silence_alert: bool,
    /// The time at which the agent's token was revoked. This is stored with the token.
    #[serde(skip)]
    pub revoked: Option<Time>,
}

impl Catalog {
    /// Adds an agent whose token has this `secret`, and returns it with its new id.
    ///
    /// This takes one use from the token that authorised the enrolment, if that has a number of
    /// uses. The caller must hold [`LockName::Enrolment`](crate::LockName::Enrolment).
    pub async fn enrol(
        &self,
        authorising_token_id: &str,
        secret: &str,
        agent: Agent,
    ) -> Result<Agent> {
        if self.token_by_secret(secret).await?.is_some() {
            return Err(Error::Invalid("`secret` is in use; choose a random one".into()));
        }
        let agent = Agent {
            id: random_hex::<6>(),
            enrolled: unique_now(),
            last_contact: unique_now(),
            ..agent
        };
        self.execute_all(vec![
            sql!("UPDATE tokens SET uses = uses - 1 WHERE id = $1", authorising_token_id),
            sql!(
                "INSERT INTO tokens (id, name, role, sha256, created) VALUES ($1, $2, $3, $4, $5)",
                &*agent.id,
                &*agent.host,
                to_enum_name(Role::Agent),
                hash_secret(secret),
                agent.enrolled
            ),
            sql!("INSERT INTO agents VALUES ($1, $2)", &*agent.id, to_json(&agent)),
        ])
        .await?;
        Ok(agent)
    }

    /// Returns all agents, including revoked ones, in the order of their enrolment.
    pub async fn agents(&self) -> Result<Vec<Agent>> {
        let query = "SELECT document, revoked FROM agents JOIN tokens USING (id) ORDER BY created";
        let mut agents = Vec::new();
        for (document, revoked) in self.fetch_all::<(String, Option<i64>)>(sql!(query)).await? {
            agents.push(Agent { revoked: revoked.map(from_nanos), ..from_json(&document)? });
        }
        Ok(agents)
    }

    pub async fn count_agents(&self) -> Result<usize> {
        let row = self.fetch_optional::<(i64,)>(sql!("SELECT COUNT(*) FROM agents")).await?;
        Ok(row.map_or(0, |(count,)| count as usize))
    }

    /// Returns every agent that has had this host name. Their `revoked` field is not filled in.
    pub async fn agents_for_host(&self, host: &str) -> Result<Vec<Agent>> {
        let query = "SELECT document FROM agents JOIN tokens USING (id) WHERE name = $1";
        let rows = self.fetch_all::<(String,)>(sql!(query, host)).await?;
        rows.iter().map(|(document,)| from_json(document)).collect()
    }

    /// Returns the id of each revoked agent, with the time at which it was revoked.
    pub async fn revoked_agents(&self) -> Result<Vec<(String, Time)>> {
        let query =
            "SELECT id, revoked FROM agents JOIN tokens USING (id) WHERE revoked IS NOT NULL";
        let rows = self.fetch_all::<(String, i64)>(sql!(query)).await?;
        Ok(rows.into_iter().map(|(id, revoked)| (id, from_nanos(revoked))).collect())
    }

    pub async fn update_agents(&self, agents: &[Agent]) -> Result<()> {
        let update = "UPDATE agents SET document = $2 WHERE id = $1";
        let updates = agents.iter().map(|agent| sql!(update, &*agent.id, to_json(agent))).collect();
        self.execute_all(updates).await?;
        Ok(())
    }

    /// Replaces the listing of an agent's behaviour profiles.
    pub async fn set_profiles(&self, agent_id: &str, listing: &impl Serialize) -> Result<()> {
        let upsert = "INSERT INTO profiles VALUES ($1, $2, $3) ON CONFLICT (agent) DO UPDATE SET received = $2, document = $3";
        self.execute(sql!(upsert, agent_id, unique_now(), to_json(listing))).await?;
        Ok(())
    }

    /// Returns the sorted names of the hosts whose agents have reported profiles and are not revoked.
    pub async fn hosts_with_profiles(&self) -> Result<Vec<String>> {
        let query = "SELECT name FROM profiles JOIN tokens ON id = agent WHERE revoked IS NULL";
        let rows = self.fetch_all::<(String,)>(sql!(query)).await?;
        let mut hosts: Vec<_> = rows.into_iter().map(|(host,)| host).collect();
        hosts.sort_unstable();
        Ok(hosts)
    }

    /// Returns the time at which the host's agent last reported its profiles, and that listing.
    pub async fn profiles<T: DeserializeOwned>(&self, host: &str) -> Result<Option<(Time, T)>> {
        let query = "SELECT received, document FROM profiles JOIN tokens ON id = agent WHERE name = $1 AND revoked IS NULL";
        let row = self.fetch_optional::<(i64, String)>(sql!(query, host)).await?;
        let Some((received, document)) = row else { return Ok(None) };
        Ok(Some((from_nanos(received), from_json(&document)?)))
    }
}
