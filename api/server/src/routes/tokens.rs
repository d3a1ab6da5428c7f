//! The routes that manage API tokens, and the one that tells a client whose token it has.

use axum::extract::State;
use axum::{Extension, Json};
use backtrail_catalog::{IssuedToken, NewToken, Token};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::support::{JsonResult, SharedState};
use crate::http::extract::{JsonBody, PathParam};

/// A list of tokens, without their secrets.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Tokens)]
pub struct TokenList {
    pub tokens: Vec<Token>,
}

/// Get the caller's token
///
/// Returns the name, role and expiry of the token that the request was sent with. The explorer
/// calls this to sign in.
#[utoipa::path(
    get, path = "/api/v1/session", operation_id = "session",
    responses((status = 200, description = "The caller's token, without its secret", body = Token)),
)]
pub(super) async fn current(Extension(token): Extension<Token>) -> Json<Token> {
    Json(token)
}

/// Create a token
///
/// The response is the only place where the secret appears, because only its SHA-256 is stored.
#[utoipa::path(
    post, path = "/api/v1/tokens", operation_id = "create_token", request_body = NewToken,
    responses((status = 200, description = "The new token, with its secret", body = IssuedToken)),
)]
pub(super) async fn create(
    State(state): SharedState,
    JsonBody(new_token): JsonBody<NewToken>,
) -> JsonResult<IssuedToken> {
    Ok(Json(state.catalog.issue_token(new_token).await?))
}

/// List tokens
///
/// Returns all tokens without their secrets, with the oldest first.
#[utoipa::path(
    get, path = "/api/v1/tokens", operation_id = "tokens",
    responses((status = 200, description = "All tokens", body = TokenList)),
)]
pub(super) async fn list(State(state): SharedState) -> JsonResult<TokenList> {
    Ok(Json(TokenList { tokens: state.catalog.tokens().await? }))
}

/// Revoke tokens
///
/// Revokes the token with this id, or every token with this name. Revoking an agent's token also
/// closes its logs.
#[utoipa::path(
    delete, path = "/api/v1/tokens/{id}", operation_id = "revoke_token",
    params(("id" = String, Path, description = "The id of a token, or the name of one or more")),
    responses((status = 200, description = "The tokens that were revoked", body = TokenList)),
)]
pub(super) async fn revoke(
    State(state): SharedState,
    PathParam(id_or_name): PathParam,
) -> JsonResult<TokenList> {
    let tokens = state.catalog.revoke_tokens(&id_or_name).await?;
    state.authenticator.forget(&tokens);
    state.fleet.apply_revocations().await?;
    Ok(Json(TokenList { tokens }))
}
