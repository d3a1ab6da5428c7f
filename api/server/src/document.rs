//! The routes that are served over the network, who may use each, and their OpenAPI document.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::Method;
use axum::routing::get;
use axum::{Json, Router};
use backtrail_catalog::Role;
use backtrail_graph::export;
use utoipa::ToSchema;
use utoipa::openapi::path::Operation;
use utoipa::openapi::schema::{AnyOfBuilder, Schema};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Paths, Ref, RefOr, ResponseBuilder};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};
use utoipa_axum::routes;

use crate::fleet::routes as fleet;
use crate::policy::{Access, Policy};
use crate::questions::Format;
use crate::records::{admin, investigations};
use crate::{AppState, Problem, alerts, explorer, imports, problem, routes};

const SCHEME: &str = "token";

const ANALYSTS: Access = Access::roles(&[Role::Analyst, Role::Admin]);
const ADMINS: Access = Access::roles(&[Role::Admin]);
const IMPORTERS: Access = Access::roles(&[Role::Sensor, Role::Admin]);
const ENROLLERS: Access = Access::roles(&[Role::Enrol, Role::Agent, Role::Admin]);
const AGENTS: Access = Access::Token { roles: &[Role::Agent], unlogged: Some(Role::Agent) };
const ALERT_SENDERS: Access = Access::Token {
    roles: &[Role::Sensor, Role::Analyst, Role::Admin],
    unlogged: Some(Role::Sensor),
};

/// A W3C PROV-JSON document, which `format=prov` asks for. Its other fields are PROV's sections.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes what the exporter writes")]
struct ProvDocument {
    /// The namespace of each prefix.
    prefix: BTreeMap<String, String>,
}

#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(Problem, ProvDocument)))]
struct Shared;

/// Any route can answer with a problem, and each that has a `format` with an export.
fn complete(operation: &mut Operation, route: &str, access: Access) {
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = ResponseBuilder::new()
        .description("A problem")
        .content(problem::MEDIA_TYPE, content)
        .build();
    let responses = &mut operation.responses.responses;
    responses.extend(["4XX", "5XX"].map(|status| (status.to_owned(), problem.clone().into())));
    if let Some(RefOr::T(ok)) = responses.get_mut("200") {
        let formats = Format::ALL.into_iter().filter_map(Format::export);
        let is_offered = |format: &export::Format| {
            route.contains("/trace/")
                || (route.ends_with("/search") && format.report_style().is_none())
        };
        for format in formats.filter(is_offered) {
            let content = ok.content.entry(format.media_type().to_owned());
            // PROV-JSON shares its media type with the route's own answer.
            if let RefOr::T(Content { schema: Some(own), .. }) =
                content.or_insert(Content::default().into())
                && format == export::Format::Prov
            {
                let prov = Ref::from_schema_name(ProvDocument::name());
                *own =
                    Schema::AnyOf(AnyOfBuilder::new().item(own.clone()).item(prov).build()).into();
            }
        }
    }
    let roles = match access {
        Access::Public => &[],
        Access::Token { roles, .. } => roles,
    };
    operation.security =
        Some(roles.iter().map(|role| SecurityRequirement::new(SCHEME, [role.name()])).collect());
}

/// Registers a route with the router, the policy and the document at once.
struct Registry {
    router: OpenApiRouter<Arc<AppState>>,
    policy: Policy,
}

impl Registry {
    fn declare(mut self, access: Access, mut route: UtoipaMethodRouter<Arc<AppState>>) -> Self {
        let (_, paths, _) = &mut route;
        for (path, item) in &mut paths.paths {
            let operations = [
                (Method::GET, &mut item.get),
                (Method::POST, &mut item.post),
                (Method::PUT, &mut item.put),
                (Method::PATCH, &mut item.patch),
                (Method::DELETE, &mut item.delete),
            ];
            for (method, operation) in operations {
                if let Some(operation) = operation {
                    complete(operation, path, access);
                    self.policy.declare(path, method, access);
                }
            }
        }
        self.router = self.router.routes(route);
        self
    }
}

fn routes() -> (Router<Arc<AppState>>, Policy, OpenApi) {
    let info = Info::new("Backtrail", env!("CARGO_PKG_VERSION"));
    let base = OpenApi::new(info, Paths::new()).merge_from(<Shared as utoipa::OpenApi>::openapi());
    let registry =
        Registry { router: OpenApiRouter::with_openapi(base), policy: Policy::default() }
            .declare(ANALYSTS, routes!(routes::back))
            .declare(ANALYSTS, routes!(routes::forward))
            .declare(ANALYSTS, routes!(routes::path))
            .declare(ANALYSTS, routes!(routes::story))
            .declare(ANALYSTS, routes!(routes::search))
            .declare(ANALYSTS, routes!(routes::show))
            .declare(ANALYSTS, routes!(routes::node))
            .declare(ANALYSTS, routes!(routes::status))
            .declare(IMPORTERS, routes!(imports::import))
            .declare(IMPORTERS, routes!(imports::finish))
            .declare(ALERT_SENDERS, routes!(alerts::send_alerts))
            .declare(ANALYSTS, routes!(alerts::alerts))
            .declare(ANALYSTS, routes!(alerts::alert))
            .declare(ANALYSTS, routes!(alerts::triage))
            .declare(ANALYSTS, routes!(alerts::incidents))
            .declare(ANALYSTS, routes!(alerts::incident))
            .declare(ANALYSTS, routes!(investigations::investigations))
            .declare(ANALYSTS, routes!(investigations::save))
            .declare(ANALYSTS, routes!(investigations::investigation))
            .declare(ANALYSTS, routes!(investigations::revise))
            .declare(ANALYSTS, routes!(investigations::discard))
            .declare(ANALYSTS, routes!(investigations::annotate))
            .declare(ANALYSTS, routes!(fleet::agents))
            .declare(ENROLLERS, routes!(fleet::enrol))
            .declare(ANALYSTS, routes!(routes::sessions))
            .declare(ADMINS, routes!(crate::fleet::originals::original))
            .declare(ANALYSTS, routes!(crate::profiles::profiles))
            .declare(AGENTS, routes!(crate::profiles::report))
            .declare(AGENTS, routes!(fleet::hello))
            .declare(AGENTS, routes!(fleet::upload))
            .declare(ANALYSTS, routes!(admin::session))
            .declare(ADMINS, routes!(admin::tokens))
            .declare(ADMINS, routes!(admin::create_token))
            .declare(ADMINS, routes!(admin::revoke_token))
            .declare(ANALYSTS, routes!(admin::hosts))
            .declare(ADMINS, routes!(admin::describe_host))
            .declare(ADMINS, routes!(admin::log))
            .declare(ADMINS, routes!(admin::outbox))
            .declare(ADMINS, routes!(admin::drop_message))
            .declare(Access::Public, routes!(routes::health))
            .declare(Access::Public, routes!(routes::ready))
            .declare(Access::Public, routes!(routes::metrics));
    let (router, mut document) = registry.router.split_for_parts();
    let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme(SCHEME, scheme);
    (router, registry.policy, document)
}

pub fn openapi() -> OpenApi {
    routes().2
}

/// The documented routes, the document itself and the explorer's files.
pub(crate) fn router() -> (Router<Arc<AppState>>, Policy) {
    let (mut router, mut policy, document) = routes();
    let document = ("/openapi.json", get(async || Json(document)));
    for (path, handler) in explorer::files().chain([document]) {
        policy.declare(path, Method::GET, Access::Public);
        router = router.route(path, handler);
    }
    (router, policy)
}
