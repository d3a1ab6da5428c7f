//! The agents that have enrolled. Each has a token of its own, with the same id.

use std::net::IpAddr;

use backtrail_graph::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::database::{from_json, from_nanos, random_hex, sql, to_enum_name, to_json};
use crate::tokens::digest;
use crate::{Catalog, Error, Result, Role, unique_now};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub id: String,
    pub host: String,
    pub enrolled: Time,
    /// The host whose credential it came with.
    pub cloned_from: Option<String>,
    /// As its last hello had them.
    pub version: String,
    pub boot: String,
    pub instance: String,
    pub run: String,
    pub addresses: Vec<IpAddr>,
    pub last_contact: Time,
    /// Of the kernel's records, in all its runs.
    pub lost: u64,
    /// Its last log was one, and no audit log.
    pub sends_recordings: bool,
    /// It has said goodbye.
    pub is_stopped: bool,
    /// An alert has been raised since its last contact.
    pub has_silence_alert: bool,
    #[serde(skip)]
    pub revoked: Option<Time>,
}

impl Catalog {
    /// Takes one use of the token `by`, if that has a number of them. The caller has the turn of `Job::Enrolment`.
    pub async fn enrol(&self, by: &str, secret: &str, agent: Agent) -> Result<Agent> {
        if self.token_by_secret(secret).await?.is_some() {
            return Err(Error::Invalid("`secret` is in use; choose a random one".into()));
        }
        let agent = Agent {
            id: random_hex::<6>(),
            enrolled: unique_now(),
            last_contact: unique_now(),
            ..agent
        };
        let token =
            "INSERT INTO tokens (id, name, role, sha256, created) VALUES ($1, $2, $3, $4, $5)";
        self.execute(vec![
            sql!("UPDATE tokens SET uses = uses - 1 WHERE id = $1", by),
            sql!(
                token,
                &*agent.id,
                &*agent.host,
                to_enum_name(Role::Agent),
                digest(secret),
                agent.enrolled
            ),
            sql!("INSERT INTO agents VALUES ($1, $2)", &*agent.id, to_json(&agent)),
        ])
        .await?;
        Ok(agent)
    }

    pub async fn agents(&self) -> Result<Vec<Agent>> {
        let text = "SELECT document, revoked FROM agents JOIN tokens USING (id) ORDER BY created";
        let rows = self.fetch_all::<(String, Option<i64>)>(sql!(text)).await?.into_iter();
        rows.map(|(document, revoked)| {
            Ok(Agent { revoked: revoked.map(from_nanos), ..from_json(&document)? })
        })
        .collect()
    }

    pub async fn count_agents(&self) -> Result<usize> {
        let count = self.fetch_all::<(i64,)>(sql!("SELECT COUNT(*) FROM agents")).await?.pop();
        Ok(count.map_or(0, |(count,)| count as usize))
    }

    /// Those that have had this name. Nothing says whether they are revoked.
    pub async fn agents_for_host(&self, host: &str) -> Result<Vec<Agent>> {
        let text = "SELECT document FROM agents JOIN tokens USING (id) WHERE name = $1";
        self.fetch_all::<(String,)>(sql!(text, host))
            .await?
            .iter()
            .map(|(document,)| from_json(document))
            .collect()
    }

    pub async fn set_profiles(&self, agent: &str, listing: &impl Serialize) -> Result<()> {
        let text = "INSERT INTO profiles VALUES ($1, $2, $3) ON CONFLICT (agent) DO UPDATE SET received = $2, document = $3";
        self.execute(vec![sql!(text, agent, unique_now(), to_json(listing))]).await.map(drop)
    }

    /// In order.
    pub async fn hosts_with_profiles(&self) -> Result<Vec<String>> {
        let text = "SELECT name FROM profiles JOIN tokens ON id = agent WHERE revoked IS NULL";
        let mut hosts = Vec::from_iter(
            self.fetch_all::<(String,)>(sql!(text)).await?.into_iter().map(|(host,)| host),
        );
        hosts.sort_unstable();
        Ok(hosts)
    }

    /// The last that the host's agent has sent, and when.
    pub async fn profiles<T: DeserializeOwned>(&self, host: &str) -> Result<Option<(Time, T)>> {
        let text = "SELECT received, document FROM profiles JOIN tokens ON id = agent WHERE name = $1 AND revoked IS NULL";
        let found = self.fetch_all::<(i64, String)>(sql!(text, host)).await?.pop();
        found
            .map(|(received, document)| Ok((from_nanos(received), from_json(&document)?)))
            .transpose()
    }

    /// Their ids, and when.
    pub async fn revoked_agents(&self) -> Result<Vec<(String, Time)>> {
        let text =
            "SELECT id, revoked FROM agents JOIN tokens USING (id) WHERE revoked IS NOT NULL";
        let rows = self.fetch_all::<(String, i64)>(sql!(text)).await?;
        Ok(rows.into_iter().map(|(id, revoked)| (id, from_nanos(revoked))).collect())
    }

    pub async fn update_agents(&self, agents: &[Agent]) -> Result<()> {
        let text = "UPDATE agents SET document = $2 WHERE id = $1";
        self.execute(agents.iter().map(|agent| sql!(text, &*agent.id, to_json(agent))).collect())
            .await
            .map(drop)
    }
}
