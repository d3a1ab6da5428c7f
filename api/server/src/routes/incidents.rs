//! The routes under `/api/v1/incidents`. An incident is a group of alerts with one root cause.

use axum::Json;
use axum::extract::State;
use backtrail_alerts::EnrichedAlert;
use backtrail_catalog::{AlertFilter, Incident, Page};
use backtrail_graph::Time;
use serde::Serialize;
use utoipa::ToSchema;

use super::paging::{MAX_PAGE_LEN, PageParams};
use super::support::{JsonResult, SharedState};
use crate::http::extract::{PathParam, QueryParams};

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
    let incident = state.catalog.incident(&id).await?;
    let filter = AlertFilter { incident: Some(incident.id.clone()), ..AlertFilter::default() };
    let latest = Page { before: Time::MAX, limit: MAX_PAGE_LEN };
    let alerts = state.catalog.alerts(&filter, latest).await?;
    let alerts = alerts.into_iter().map(|alert| state.enricher.with_link(alert)).collect();
    Ok(Json(IncidentWithAlerts { incident, alerts }))
}
