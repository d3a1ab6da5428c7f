//! Saved investigations. All analysts share them.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use backtrail_catalog::{Investigation, InvestigationDraft, NewNote, Token};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Latest, Reply};
use crate::Problem;
use crate::extract::{Given, Id, Sent};
use crate::routes::Served;

#[derive(Serialize, ToSchema)]
pub struct Investigations {
    investigations: Vec<Investigation>,
}

/// Investigations without their notes, by when they were `updated`.
#[utoipa::path(get, path = "/api/v1/investigations", params(Latest), responses((status = 200, description = "The latest first", body = Investigations)))]
pub async fn investigations(
    State(service): Served,
    Given(which): Given<Latest>,
) -> Reply<Investigations> {
    Ok(Json(Investigations {
        investigations: service.desk.catalog.investigations(which.page()?).await?,
    }))
}

/// Save an investigation.
#[utoipa::path(post, path = "/api/v1/investigations", request_body = InvestigationDraft, responses((status = 200, description = "As stored", body = Investigation)))]
pub async fn save(
    State(service): Served,
    Extension(token): Extension<Token>,
    Sent(draft): Sent<InvestigationDraft>,
) -> Reply<Investigation> {
    Ok(Json(service.desk.catalog.create_investigation(&draft, &token.name).await?))
}

/// One investigation, with its notes.
#[utoipa::path(get, path = "/api/v1/investigations/{id}", params(("id" = String, Path)), responses((status = 200, description = "The investigation", body = Investigation)))]
pub async fn investigation(State(service): Served, Id(id): Id) -> Reply<Investigation> {
    Ok(Json(service.desk.catalog.investigation(&id).await?))
}

/// Change one. Its notes stay.
#[utoipa::path(put, path = "/api/v1/investigations/{id}", params(("id" = String, Path)), request_body = InvestigationDraft, responses((status = 200, description = "As stored", body = Investigation)))]
pub async fn revise(
    State(service): Served,
    Id(id): Id,
    Sent(draft): Sent<InvestigationDraft>,
) -> Reply<Investigation> {
    Ok(Json(service.desk.catalog.update_investigation(&id, &draft).await?))
}

/// Delete one, with its notes.
#[utoipa::path(delete, path = "/api/v1/investigations/{id}", params(("id" = String, Path)), responses((status = 204, description = "It is gone")))]
pub async fn discard(State(service): Served, Id(id): Id) -> Result<StatusCode, Problem> {
    Ok(service.desk.catalog.delete_investigation(&id).await.map(|()| StatusCode::NO_CONTENT)?)
}

/// Add a note.
#[utoipa::path(post, path = "/api/v1/investigations/{id}/notes", params(("id" = String, Path)), request_body = NewNote, responses((status = 200, description = "The investigation", body = Investigation)))]
pub async fn annotate(
    State(service): Served,
    Extension(token): Extension<Token>,
    Id(id): Id,
    Sent(remark): Sent<NewNote>,
) -> Reply<Investigation> {
    Ok(Json(service.desk.catalog.add_note(&id, &remark, &token.name).await?))
}
