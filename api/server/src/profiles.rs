//! The lists of behaviour profiles: those that agents send, and those of the server's own folder.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use backtrail_catalog::Token;
use backtrail_graph::Time;
use backtrail_profile::{Listing, ProfileCommand, ProfileReply as Answer};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use utoipa::ToSchema;

use crate::Problem;
use crate::extract::{Given, Sent};
use crate::questions::Sessions;
use crate::records::Reply;
use crate::routes::Served;

pub const ROUTE: &str = "/api/v1/profiles";

#[derive(Serialize, Deserialize, ToSchema)]
pub struct HostProfiles {
    /// All that have any.
    pub hosts: Vec<String>,
    /// The one that was asked for, or else the first.
    pub host: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub as_of: Time,
    #[serde(flatten)]
    pub listing: Listing,
}

/// One host's behaviour profiles and processes. An agent's are up to a minute old.
#[utoipa::path(get, path = "/api/v1/profiles", params(Sessions), responses((status = 200, description = "Both lists", body = HostProfiles)))]
pub(crate) async fn profiles(
    State(service): Served,
    Given(Sessions { host }): Given<Sessions>,
) -> Reply<HostProfiles> {
    let (own, catalog) = (service.desk.config.profiles.clone(), &service.desk.catalog);
    let sent = catalog.hosts_with_profiles().await?;
    let hosts = Vec::from_iter(own.iter().map(|(host, _)| host).chain(&sent).cloned());
    if host.as_ref().is_some_and(|host| !hosts.contains(host)) {
        return Err(Problem::new(
            StatusCode::NOT_FOUND,
            "that host has sent no profiles; give its agent --profiles",
        ));
    }
    let host = host.or(hosts.first().cloned());
    let (as_of, listing) = match own.filter(|(own, _)| Some(own) == host.as_ref()) {
        Some((_, folder)) => {
            match spawn_blocking(move || backtrail_profile::execute(&folder, &ProfileCommand::List))
                .await?
            {
                Ok((Answer::Listing(listing), _)) => (Time::now(), listing),
                other => {
                    let why = other.err().map(|error| error.to_string()).unwrap_or_default();
                    return Err(Problem::new(
                        StatusCode::SERVICE_UNAVAILABLE,
                        format!("cannot read the profiles: {why}"),
                    ));
                }
            }
        }
        None => {
            let sent = catalog.profiles(host.as_deref().unwrap_or_default()).await?;
            sent.unwrap_or((Time::now(), Listing::default()))
        }
    };
    Ok(Json(HostProfiles { hosts, host, as_of, listing }))
}

/// Replace the lists of the agent's own host.
#[utoipa::path(post, path = "/api/v1/agent/profiles", request_body = Listing, responses((status = 200, description = "They are taken", body = bool)))]
pub(crate) async fn report(
    State(service): Served,
    Extension(token): Extension<Token>,
    Sent(listing): Sent<Listing>,
) -> Reply<bool> {
    service.desk.catalog.set_profiles(&token.id, &listing).await?;
    Ok(Json(true))
}
