//! Tokens, hosts, the log and the outbox.

use std::collections::HashMap;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use backtrail_catalog::{Delivery, HostNotes, IssuedToken, LoggedRequest, NewToken, Token};
use backtrail_graph::query;
use backtrail_graph::text::escape;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use utoipa::ToSchema;

use super::{Latest, Reply, listing};
use crate::Problem;
use crate::extract::{Given, Id, Sent};
use crate::fleet::AgentStatus;
use crate::questions::Status;
use crate::routes::Served;

pub const TOKENS: &str = "/api/v1/tokens";

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Tokens {
    pub tokens: Vec<Token>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct DescribedHost {
    #[serde(flatten)]
    recorded: query::HostStatus,
    aliases: Vec<String>,
    note: String,
    /// The latest, if any has enrolled.
    agent: Option<AgentStatus>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct HostList {
    hosts: Vec<DescribedHost>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Requests {
    requests: Vec<LoggedRequest>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Outbox {
    messages: Vec<Delivery>,
}

listing!(Whose {
    /// Of a token.
    name: Option<String>,
});

/// Sign in: learn whose token this is.
#[utoipa::path(get, path = "/api/v1/session", responses((status = 200, description = "The token", body = Token)))]
pub(crate) async fn session(Extension(token): Extension<Token>) -> Json<Token> {
    Json(token)
}

/// Make a token.
#[utoipa::path(post, path = "/api/v1/tokens", request_body = NewToken, responses((status = 200, description = "With its secret", body = IssuedToken)))]
pub(crate) async fn create_token(
    State(service): Served,
    Sent(new): Sent<NewToken>,
) -> Reply<IssuedToken> {
    Ok(Json(service.desk.catalog.issue_token(new).await?))
}

/// All tokens, without their secrets.
#[utoipa::path(get, path = "/api/v1/tokens", responses((status = 200, description = "The oldest first", body = Tokens)))]
pub(crate) async fn tokens(State(service): Served) -> Reply<Tokens> {
    Ok(Json(Tokens { tokens: service.desk.catalog.tokens().await? }))
}

/// Revoke the token with this id, or all with this name.
#[utoipa::path(delete, path = "/api/v1/tokens/{id}", params(("id" = String, Path)), responses((status = 200, description = "Those revoked", body = Tokens)))]
pub(crate) async fn revoke_token(State(service): Served, Id(id): Id) -> Reply<Tokens> {
    let tokens = service.desk.catalog.revoke_tokens(&id).await?;
    service.rates.agents.retain(|_, (known, _)| tokens.iter().all(|token| token.id != known.id));
    service.fleet.note_revocations().await?;
    Ok(Json(Tokens { tokens }))
}

/// The hosts that the store has data of.
#[utoipa::path(get, path = "/api/v1/hosts", responses((status = 200, description = "By name", body = HostList)))]
pub(crate) async fn hosts(State(service): Served, _: Given<Status>) -> Reply<HostList> {
    let notes = service.desk.catalog.hosts().await?;
    let agents = service.fleet.statuses().into_iter();
    let mut agents = HashMap::<_, _>::from_iter(agents.map(|agent| (agent.host.clone(), agent)));
    let describe = |recorded: query::HostStatus| {
        let own = notes.iter().find(|(name, _)| escape(name.as_bytes()) == recorded.host);
        let HostNotes { aliases, note } = own.map(|(_, notes)| notes.clone()).unwrap_or_default();
        DescribedHost { agent: agents.remove(&recorded.host), recorded, aliases, note }
    };
    let recorded = spawn_blocking(move || query::hosts(&service.desk.graph)).await??;
    Ok(Json(HostList { hosts: recorded.into_iter().map(describe).collect() }))
}

/// Give a host other names, and a note.
#[utoipa::path(put, path = "/api/v1/hosts/{name}", params(("name" = String, Path)), request_body = HostNotes, responses((status = 200, description = "As stored", body = HostNotes)))]
pub(crate) async fn describe_host(
    State(service): Served,
    Id(name): Id,
    Sent(notes): Sent<HostNotes>,
) -> Reply<HostNotes> {
    service.desk.catalog.set_host_notes(&name, &notes).await?;
    service.desk.hasten().await;
    Ok(Json(notes))
}

/// Who asked what.
#[utoipa::path(get, path = "/api/v1/log", params(Whose), responses((status = 200, description = "The latest first", body = Requests)))]
pub(crate) async fn log(State(service): Served, Given(whose): Given<Whose>) -> Reply<Requests> {
    service.log.flush().await;
    Ok(Json(Requests {
        requests: service.desk.catalog.requests(whose.name.as_deref(), whose.page()?).await?,
    }))
}

/// What webhooks have yet to take, by when it was `created`.
#[utoipa::path(get, path = "/api/v1/outbox", params(Latest), responses((status = 200, description = "The latest first", body = Outbox)))]
pub(crate) async fn outbox(State(service): Served, Given(which): Given<Latest>) -> Reply<Outbox> {
    Ok(Json(Outbox { messages: service.desk.catalog.outbox(which.page()?).await? }))
}

/// Give up on a message.
#[utoipa::path(delete, path = "/api/v1/outbox/{id}", params(("id" = String, Path)), responses((status = 204, description = "It is gone")))]
pub(crate) async fn drop_message(
    State(service): Served,
    Id(id): Id,
) -> Result<StatusCode, Problem> {
    Ok(service.desk.catalog.delete_delivery(&id).await.map(|()| StatusCode::NO_CONTENT)?)
}
