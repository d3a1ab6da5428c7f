//! The reply to a request that sends alerts, and its OpenAPI schema.

use backtrail_alerts::EnrichedAlert;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa::openapi::Ref;
use utoipa::openapi::schema::{AnyOfBuilder, ObjectBuilder, Schema};

use crate::Problem;

/// The result of sending alerts. If exactly one alert was accepted, its fields are at the top level.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    #[serde(flatten)]
    #[schema(schema_with = one_alert_or_a_list)]
    pub single_alert: Option<EnrichedAlert>,
    /// The accepted alerts. This is present if the body had a form that can hold several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alerts: Option<Vec<EnrichedAlert>>,
    /// A problem for each malformed alert of a batch.
    pub rejected: Vec<Problem>,
    /// The number of events in the body that were ignored because they are not alerts.
    pub skipped: usize,
}

/// A receipt has the fields of its single alert, or a list of `alerts`. A list of one has both.
fn one_alert_or_a_list() -> Schema {
    let single_alert = Ref::from_schema_name(EnrichedAlert::name());
    let list = ObjectBuilder::new().required("alerts");
    Schema::AnyOf(AnyOfBuilder::new().item(single_alert).item(list).build())
}
