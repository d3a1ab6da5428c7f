//! Gives a new agent its host's name.

use std::collections::HashSet;

use axum::http::StatusCode;
use backtrail_alerts::Severity;
use backtrail_catalog::{Agent, LockName, Role, Token};
use backtrail_protocol::messages::Enrolment;

use super::Fleet;
use crate::Problem;

/// A stolen credential can make no more hosts than this.
const MAX_CLONES: usize = 1000;

impl Fleet {
    /// Returns the host's name. With an agent's own token, that is for a clone of its machine.
    pub(super) async fn enrol(
        &self,
        by: &Token,
        Enrolment { host, secret }: Enrolment,
    ) -> Result<String, Problem> {
        let catalog = &self.desk.catalog;
        let turn = catalog.lock(LockName::Enrolment).await?;
        if by.uses.is_some() && catalog.uses_left(&by.id).await? == 0 {
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "this token has been used"));
        }
        self.seat_newcomers().await?;
        self.note_revocations().await?;
        let agents =
            Vec::from_iter(self.seats().iter().map(|seat| seat.member.lock().agent.clone()));
        let parent = agents.iter().find(|agent| by.role == Role::Agent && agent.id == by.id);
        let cloned_from = parent.map(|it| it.cloned_from.clone().unwrap_or(it.host.clone()));
        let live = || agents.iter().filter(|agent| agent.revoked.is_none());
        if parent.is_some()
            && live().filter(|it| it.cloned_from == cloned_from).count() >= MAX_CLONES
        {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                format!("a host has at most {MAX_CLONES} clones; enrol with a token"),
            ));
        }
        // Only an enrolment token can go on with a history, and only under the name that was asked for.
        let sources = self.desk.graph.sources_where(|_| true);
        let known = agents.iter().map(|it| &it.host).chain(sources.iter().map(|it| &it.id.host));
        let (first, known) = (cloned_from.clone().unwrap_or(host), HashSet::<_>::from_iter(known));
        let is_free = parent.is_none() && live().all(|it| it.host != first);
        let mut numbered = (2..).map(|number| format!("{first}-{number}"));
        let host = if is_free {
            first.clone()
        } else {
            numbered.find(|name| !known.contains(name)).expect("they are endless")
        };
        let agent =
            catalog.enrol(&by.id, &secret, Agent { host, cloned_from, ..Agent::default() }).await?;
        self.seat(agent.clone());
        drop(turn);
        self.telemetry.event("agent.enrolled", Some(&agent.host));
        if let Some(original) = &agent.cloned_from {
            let title = format!(
                "Another machine had the credential of {original}, and is now {}",
                agent.host
            );
            self.raise(&agent, Severity::Medium, title).await?;
        }
        Ok(agent.host)
    }
}
