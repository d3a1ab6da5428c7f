//! The table of which roles may use each route. A route declares that where it is registered, and a
//! request for a route that has declared nothing is refused.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use backtrail_catalog::Role;

use crate::Problem;

/// The detail of the problem for an unknown path or method.
pub(crate) const NO_SUCH_ROUTE: &str = "GET /openapi.json lists the routes";

/// Who may use a route.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    /// The route needs no token.
    Public,
    /// The route needs a token with one of `roles`.
    Token {
        roles: &'static [Role],
        /// A role whose calls the request log leaves out, because it calls the route all the time
        /// and what it sends is stored anyway.
        unlogged: Option<Role>,
    },
}

impl Access {
    pub const fn roles(roles: &'static [Role]) -> Self {
        Self::Token { roles, unlogged: None }
    }

    pub fn is_unlogged_for(self, role: Role) -> bool {
        matches!(self, Self::Token { unlogged, .. } if unlogged == Some(role))
    }
}

#[derive(Default)]
pub(crate) struct AccessPolicy {
    /// The declaration for each method, by the route's path template.
    routes: BTreeMap<String, Vec<(Method, Access)>>,
}

impl AccessPolicy {
    pub fn declare(&mut self, path: &str, method: Method, access: Access) {
        self.routes.entry(path.to_owned()).or_default().push((method, access));
    }

    /// Returns the declaration of the route that a request has matched, or else its refusal.
    pub fn access(&self, request: &Request) -> Result<Access, Problem> {
        let Some(path) = request.extensions().get::<MatchedPath>() else {
            return Err(Problem::not_found(NO_SUCH_ROUTE));
        };
        let Some(methods) = self.routes.get(path.as_str()) else {
            let detail = "this route declares no role, so nobody may use it";
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        };
        // The router answers HEAD with the handler of GET.
        let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
        match methods.iter().find(|(declared, _)| declared == method) {
            Some(&(_, access)) => Ok(access),
            None => Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, NO_SUCH_ROUTE)),
        }
    }
}

/// The middleware that keeps a request from reaching a handler that has no declaration.
pub(crate) async fn refuse_undeclared(
    State(policy): State<Arc<AccessPolicy>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    policy.access(&request)?;
    Ok(next.run(request).await)
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use axum::{Router, middleware};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_route_or_method_without_a_declaration_is_refused() {
        let mut policy = AccessPolicy::default();
        policy.declare("/declared/{id}", Method::GET, Access::Public);
        let router = Router::new()
            .route("/declared/{id}", get("served").post("served"))
            .route("/forgotten", get("served"))
            .fallback(async || "served")
            .layer(middleware::from_fn_with_state(Arc::new(policy), refuse_undeclared));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, router).into_future());

        backtrail_protocol::tls::install_crypto_provider();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        for (method, path, status) in [
            (Method::GET, "/declared/1", 200),
            (Method::HEAD, "/declared/1", 200),
            (Method::POST, "/declared/1", 405),
            (Method::GET, "/forgotten", 403),
            (Method::GET, "/elsewhere", 404),
        ] {
            let request = client.request(method.clone(), format!("http://{address}{path}"));
            assert_eq!(request.send().await.unwrap().status(), status, "{method} {path}");
        }
    }
}
