//! The routes under `/api/v1/incidents`. An incident is a group of alerts with one root cause.

use axum::Json;
use axum::extract::State;
use backtrail_alerts::EnrichedAlert;
use backtrail_catalog::{AlertFilter, Incident, Page};
use backtrail_graph::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::paging::{MAX_PAGE_LEN, PageParams};
use super::support::{JsonResult, SharedState};
use crate::http::extract::{JsonBody, PathParam, QueryParams};
use crate::state::AppState;

/// One page of incidents.
#[derive(Serialize, ToSchema)]
#[schema(as = Incidents)]
pub(super) struct IncidentList {
    incidents: Vec<Incident>,
}

/// An incident and its alerts.
#[derive(Serialize, ToSchema)]
pub(super) struct IncidentWithAlerts {
    #[serde(flatten)]
    incident: Incident,
    /// The latest 1000 alerts of the incident, without their stories.
    alerts: Vec<EnrichedAlert>,
}

/// A new title for an incident.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IncidentTitle {
    /// The title, of at most 500 bytes. With null, the title is made from the root cause again.
    // With `deserialize_with`, a body that lacks the field is refused, and not taken as null.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    title: Option<String>,
}

/// The alerts to split off from an incident.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IncidentSplit {
    /// The ids of the alerts. At least one other alert must stay in the incident.
    #[schema(min_items = 1, max_items = 1000)]
    alerts: Vec<String>,
    /// The title of the new incident. By default it is made from the root cause.
    title: Option<String>,
}

/// The incidents to merge into another.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IncidentMerge {
    /// The ids of the incidents.
    #[schema(min_items = 1, max_items = 100)]
    incidents: Vec<String>,
}

/// List incidents
///
/// An incident is a group of alerts with one root cause. Returns one page of them, ordered by
/// `updated` with the latest first.
#[utoipa::path(
    get, path = "/api/v1/incidents", operation_id = "incidents", params(PageParams),
    responses((status = 200, description = "One page of incidents", body = IncidentList)),
)]
pub(super) async fn list(
    State(state): SharedState,
    QueryParams(params): QueryParams<PageParams>,
) -> JsonResult<IncidentList> {
    Ok(Json(IncidentList { incidents: state.catalog.incidents(params.page()?).await? }))
}

/// Get an incident
///
/// Returns the incident with its alerts. If it has been merged into another incident, that one is
/// returned.
#[utoipa::path(
    get, path = "/api/v1/incidents/{id}", operation_id = "incident",
    params(("id" = String, Path, description = "The id of the incident")),
    responses((status = 200, description = "The incident and its alerts", body = IncidentWithAlerts)),
)]
pub(super) async fn get(
    State(state): SharedState,
    PathParam(id): PathParam,
) -> JsonResult<IncidentWithAlerts> {
    with_alerts(&state, state.catalog.incident(&id).await?).await
}

/// Set the title of an incident
///
/// The title then stays as it is, even if the incident's root cause changes.
#[utoipa::path(
    patch, path = "/api/v1/incidents/{id}", operation_id = "set_incident_title",
    params(("id" = String, Path, description = "The id of the incident")),
    request_body = IncidentTitle,
    responses((status = 200, description = "The incident, with its new title", body = IncidentWithAlerts)),
)]
pub(super) async fn set_title(
    State(state): SharedState,
    PathParam(id): PathParam,
    JsonBody(body): JsonBody<IncidentTitle>,
) -> JsonResult<IncidentWithAlerts> {
    with_alerts(&state, state.catalog.set_incident_title(&id, body.title).await?).await
}

/// Split alerts off into a new incident
///
/// Automatic grouping never moves the alerts of either incident again. A later alert with the same
/// root cause joins the original incident, unless no alert with that root cause is left there.
#[utoipa::path(
    post, path = "/api/v1/incidents/{id}/split", operation_id = "split_incident",
    params(("id" = String, Path, description = "The id of the incident that has the alerts")),
    request_body = IncidentSplit,
    responses((status = 200, description = "The new incident and its alerts", body = IncidentWithAlerts)),
)]
pub(super) async fn split(
    State(state): SharedState,
    PathParam(id): PathParam,
    JsonBody(body): JsonBody<IncidentSplit>,
) -> JsonResult<IncidentWithAlerts> {
    with_alerts(&state, state.catalog.split_incident(&id, &body.alerts, body.title).await?).await
}

/// Merge other incidents into an incident
///
/// The ids of the other incidents then lead to this one, and so do later alerts with any of their
/// root causes. Automatic grouping never moves the merged alerts again.
#[utoipa::path(
    post, path = "/api/v1/incidents/{id}/merge", operation_id = "merge_incidents",
    params(("id" = String, Path, description = "The id of the incident that remains")),
    request_body = IncidentMerge,
    responses((status = 200, description = "The merged incident and its alerts", body = IncidentWithAlerts)),
)]
pub(super) async fn merge(
    State(state): SharedState,
    PathParam(id): PathParam,
    JsonBody(body): JsonBody<IncidentMerge>,
) -> JsonResult<IncidentWithAlerts> {
    with_alerts(&state, state.catalog.merge_incidents(&id, &body.incidents).await?).await
}

async fn with_alerts(state: &AppState, incident: Incident) -> JsonResult<IncidentWithAlerts> {
    let filter = AlertFilter { incident: Some(incident.id.clone()), ..AlertFilter::default() };
    let latest = Page { before: Time::MAX, limit: MAX_PAGE_LEN };
    let alerts = state.catalog.alerts(&filter, latest).await?;
    let alerts = alerts.into_iter().map(|alert| state.enricher.with_link(alert)).collect();
    Ok(Json(IncidentWithAlerts { incident, alerts }))
}
