//! The routes of alerts and incidents.

use axum::extract::{Request, State};
use axum::{Extension, Json};
use backtrail_alerts::{EnrichedAlert, Status, Verdict};
use backtrail_catalog::{AlertFilter, Incident, Page, Role, Token};
use backtrail_graph::Time;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::desk::Receipt;
use crate::extract::{self, Given, Id, Sent};
use crate::records::{Latest, MAX_LISTED, Reply, listing};
use crate::routes::Served;

pub const ROUTE: &str = "/api/v1/alerts";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Sending {
    /// A sensor's, for tools that can set no header.
    #[expect(dead_code)]
    token: Option<String>,
}

listing!(Which {
    #[param(inline)]
    status: Option<Status>,
    #[param(inline)]
    verdict: Option<Verdict>,
});

#[derive(Serialize, ToSchema)]
pub(crate) struct Alerts {
    alerts: Vec<EnrichedAlert>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Incidents {
    incidents: Vec<Incident>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct IncidentWithAlerts {
    #[serde(flatten)]
    incident: Incident,
    /// The latest thousand.
    alerts: Vec<EnrichedAlert>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Triage {
    verdict: Verdict,
}

/// Take one alert or a batch, and find the story of each.
#[utoipa::path(
    post, path = "/api/v1/alerts", params(Sending),
    request_body(content = Object, content_type = "application/json", example = json!({"destination": "127.0.0.3"})),
    responses((status = 200, description = "They are stored", body = Receipt)),
)]
pub(crate) async fn send_alerts(
    State(service): Served,
    Extension(token): Extension<Token>,
    _: Given<Sending>,
    request: Request,
) -> Reply<Receipt> {
    let body = extract::body(request, backtrail_alerts::MAX_BODY_BYTES).await?;
    service.desk.receive(body, token.role != Role::Sensor).await.map(Json)
}

/// Alerts without their stories, by when they were `received`.
#[utoipa::path(get, path = "/api/v1/alerts", params(Which), responses((status = 200, description = "The latest first", body = Alerts)))]
pub(crate) async fn alerts(State(service): Served, Given(which): Given<Which>) -> Reply<Alerts> {
    let filter = AlertFilter { status: which.status, verdict: which.verdict, incident: None };
    let found = service.desk.catalog.alerts(&filter, which.page()?).await?;
    Ok(Json(Alerts { alerts: found.into_iter().map(|alert| service.desk.linked(alert)).collect() }))
}

/// One alert, with its story as it was when it was matched.
#[utoipa::path(get, path = "/api/v1/alerts/{id}", params(("id" = String, Path)), responses((status = 200, description = "The alert", body = EnrichedAlert)))]
pub(crate) async fn alert(State(service): Served, Id(id): Id) -> Reply<EnrichedAlert> {
    Ok(Json(service.desk.linked(service.desk.catalog.alert(&id).await?)))
}

/// Give an alert its verdict.
#[utoipa::path(patch, path = "/api/v1/alerts/{id}", params(("id" = String, Path)), request_body = Triage, responses((status = 200, description = "The alert", body = EnrichedAlert)))]
pub(crate) async fn triage(
    service: Served,
    id: Id,
    Sent(triage): Sent<Triage>,
) -> Reply<EnrichedAlert> {
    service.desk.catalog.set_verdict(&id.0, triage.verdict).await?;
    alert(service, id).await
}

/// Groups of alerts with one root cause, by when they were `updated`.
#[utoipa::path(get, path = "/api/v1/incidents", params(Latest), responses((status = 200, description = "The latest first", body = Incidents)))]
pub(crate) async fn incidents(
    State(service): Served,
    Given(which): Given<Latest>,
) -> Reply<Incidents> {
    Ok(Json(Incidents { incidents: service.desk.catalog.incidents(which.page()?).await? }))
}

/// One incident, or the one that it has become part of.
#[utoipa::path(get, path = "/api/v1/incidents/{id}", params(("id" = String, Path)), responses((status = 200, description = "The incident", body = IncidentWithAlerts)))]
pub(crate) async fn incident(State(service): Served, Id(id): Id) -> Reply<IncidentWithAlerts> {
    let incident = service.desk.catalog.incident(&id).await?;
    let filter = AlertFilter { incident: Some(incident.id.clone()), ..AlertFilter::default() };
    let found =
        service.desk.catalog.alerts(&filter, Page { before: Time::MAX, limit: MAX_LISTED }).await?;
    let alerts = found.into_iter().map(|alert| service.desk.linked(alert)).collect();
    Ok(Json(IncidentWithAlerts { incident, alerts }))
}
