//! The routes for behaviour profiles. Agents report their hosts' lists, which are kept in the
//! catalog. The lists of the server's own host are read from its profile directory.

use std::path::PathBuf;

use axum::extract::State;
use axum::{Extension, Json};
use backtrail_catalog::Token;
use backtrail_graph::Time;
use backtrail_profile::{Listing, ProfileCommand, ProfileReply};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use utoipa::{IntoParams, ToSchema};

use super::support::{JsonResult, SharedState};
use crate::Problem;
use crate::http::extract::{JsonBody, QueryParams};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct ProfileListParams {
    /// The host whose profiles to list. The default is the first host that has any.
    host: Option<String>,
}

/// The behaviour profiles and the profiled processes of one host.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct HostProfiles {
    /// All hosts that have profiles.
    pub hosts: Vec<String>,
    /// The host that the lists are of: the one that was asked for, or else the first of `hosts`.
    pub host: Option<String>,
    /// When the lists were made.
    #[schema(value_type = String, format = DateTime)]
    pub as_of: Time,
    #[serde(flatten)]
    pub listing: Listing,
}

/// List a host's behaviour profiles and profiled processes
///
/// An agent's lists are up to a minute old. The status is 404 if `host` has reported no profiles.
#[utoipa::path(
    get, path = "/api/v1/profiles", operation_id = "profiles", params(ProfileListParams),
    responses((status = 200, description = "The host's profiles and processes", body = HostProfiles)),
)]
pub(super) async fn list(
    State(state): SharedState,
    QueryParams(params): QueryParams<ProfileListParams>,
) -> JsonResult<HostProfiles> {
    let local_profiles = state.local_profiles.as_ref();
    let mut hosts = state.catalog.hosts_with_profiles().await?;
    if let Some(local) = local_profiles {
        hosts.insert(0, local.host.clone());
    }
    if params.host.as_ref().is_some_and(|host| !hosts.contains(host)) {
        return Err(Problem::not_found(
            "that host has sent no profiles; give its agent --profiles",
        ));
    }
    let host = params.host.or_else(|| hosts.first().cloned());
    let (as_of, listing) = match local_profiles {
        Some(local) if host.as_ref() == Some(&local.host) => {
            let listing = read_local_listing(local.dir.clone()).await?;
            (Time::now(), listing)
        }
        _ => {
            let reported = state.catalog.profiles(host.as_deref().unwrap_or_default()).await?;
            reported.unwrap_or((Time::now(), Listing::default()))
        }
    };
    Ok(Json(HostProfiles { hosts, host, as_of, listing }))
}

async fn read_local_listing(dir: PathBuf) -> Result<Listing, Problem> {
    let list = move || backtrail_profile::execute(&dir, &ProfileCommand::List);
    let reason = match spawn_blocking(list).await? {
        Ok((ProfileReply::Listing(listing), _warnings)) => return Ok(listing),
        Ok(_) => "the reply is not a list".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Problem::unavailable(format!("cannot read the profiles: {reason}")))
}

/// Report an agent's behaviour profiles
///
/// Replaces the stored lists of profiles and processes for the agent's own host.
#[utoipa::path(
    post, path = "/api/v1/agent/profiles", request_body = Listing,
    responses((status = 200, description = "The lists have been stored; the body is `true`", body = bool)),
)]
pub(super) async fn report(
    State(state): SharedState,
    Extension(token): Extension<Token>,
    JsonBody(listing): JsonBody<Listing>,
) -> JsonResult<bool> {
    state.catalog.set_profiles(&token.id, &listing).await?;
    Ok(Json(true))
}
