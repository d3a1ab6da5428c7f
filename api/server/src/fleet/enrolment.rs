//! Enrols a new agent, which gives it a token of its own and a unique name for its host.
//!
//! A *clone* is a copy of an enrolled machine, which has the same token. A *source* is a stored
//! log.

use std::collections::HashSet;

use axum::http::StatusCode;
use backtrail_alerts::Severity;
use backtrail_catalog::{Agent, LockName, Role, Token};
use backtrail_protocol::messages::Enrolment;

use super::registry::Fleet;
use crate::Problem;
use crate::telemetry::LifecycleEvent;

/// The most clones of one host, which bounds the hosts that a stolen credential can create.
const MAX_CLONES: usize = 1000;

impl Fleet {
    /// Enrols an agent, and returns the name of its host.
    ///
    /// If `token` belongs to an enrolled agent, the caller is a clone of that agent's machine. It
    /// then gets a numbered name, and an alert is raised.
    pub async fn enrol(&self, token: &Token, request: Enrolment) -> Result<String, Problem> {
        let enrolment_lock = self.catalog.lock(LockName::Enrolment).await?;
        if token.uses.is_some() && self.catalog.uses_left(&token.id).await? == 0 {
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "this token has been used"));
        }
        self.load_new_agents().await?;
        self.apply_revocations().await?;
        let agents: Vec<_> =
            self.sessions().iter().map(|session| session.tracker.lock().agent.clone()).collect();
        let active_agents = || agents.iter().filter(|agent| agent.revoked.is_none());

        let cloned_from = original_host(&agents, token);
        let host = if let Some(original) = &cloned_from {
            let clones = active_agents().filter(|agent| agent.cloned_from == cloned_from);
            if clones.count() >= MAX_CLONES {
                let detail = format!("a host has at most {MAX_CLONES} clones; enrol with a token");
                return Err(Problem::new(StatusCode::FORBIDDEN, detail));
            }
            self.unused_numbered_name(original, &agents)
        } else if active_agents().any(|agent| agent.host == request.host) {
            self.unused_numbered_name(&request.host, &agents)
        } else {
            // Only this case can continue the history that the store has under a name.
            request.host
        };

        let new_agent = Agent { host, cloned_from, ..Agent::default() };
        let agent = self.catalog.enrol(&token.id, &request.secret, new_agent).await?;
        self.session_or_insert(agent.clone());
        drop(enrolment_lock);

        self.telemetry.emit(LifecycleEvent::AgentEnrolled, Some(&agent.host));
        if let Some(original) = &agent.cloned_from {
            let host = &agent.host;
            let title =
                format!("Another machine had the credential of {original}, and is now {host}");
            self.raise_alert(&agent, Severity::Medium, title).await?;
        }
        Ok(agent.host)
    }

    /// Returns the first of `base-2`, `base-3` and so on that no agent and no source has.
    fn unused_numbered_name(&self, base: &str, agents: &[Agent]) -> String {
        let sources = self.graph.sources_where(|_| true);
        let agent_hosts = agents.iter().map(|agent| &agent.host);
        let source_hosts = sources.iter().map(|source| &source.id.host);
        let used: HashSet<_> = agent_hosts.chain(source_hosts).collect();
        (2..)
            .map(|number| format!("{base}-{number}"))
            .find(|name| !used.contains(name))
            .expect("the numbers do not run out")
    }
}

/// If `token` is an agent's own, returns the host that its line of clones started from.
fn original_host(agents: &[Agent], token: &Token) -> Option<String> {
    if token.role != Role::Agent {
        return None;
    }
    let parent = agents.iter().find(|agent| agent.id == token.id)?;
    Some(parent.cloned_from.as_ref().unwrap_or(&parent.host).clone())
}
