//! A span and a time for each request. They have its route, and never its path or parameters.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanKind, Status, Tracer};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use crate::AppState;

const METHODS: [(Method, &str); 6] = [
    (Method::GET, "GET"),
    (Method::POST, "POST"),
    (Method::PUT, "PUT"),
    (Method::PATCH, "PATCH"),
    (Method::DELETE, "DELETE"),
    (Method::HEAD, "HEAD"),
];
/// These come all the time, and have a span only if their caller has one.
const ROUTINE: [&str; 4] =
    [backtrail_protocol::messages::UPLOAD_ROUTE, "/healthz", "/readyz", "/metrics"];

pub(crate) async fn observe(
    State(service): State<Arc<AppState>>,
    request: Request,
    next: Next,
) -> Response {
    let (telemetry, start) = (&service.telemetry, Instant::now());
    let route =
        request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let method = METHODS
        .iter()
        .find(|(known, _)| known == request.method())
        .map_or("_OTHER", |(_, name)| name);
    let header = |name: &str| {
        Some((name.to_owned(), request.headers().get(name)?.to_str().ok()?.to_owned()))
    };
    let carrier =
        HashMap::<_, _>::from_iter(["traceparent", "tracestate"].into_iter().filter_map(header));
    let tracer =
        telemetry.tracer.as_ref().filter(|_| !carrier.is_empty() || !ROUTINE.contains(&&*route));
    let span = tracer.map(|tracer| {
        let builder = tracer.span_builder(format!("{method} {route}")).with_kind(SpanKind::Server);
        builder.start_with_context(tracer, &TraceContextPropagator::new().extract(&carrier))
    });
    let response = next.run(request).await;
    let labels = [
        KeyValue::new("http.request.method", method),
        KeyValue::new("http.route", route),
        KeyValue::new("http.response.status_code", i64::from(response.status().as_u16())),
    ];
    telemetry.instruments.requests.record(start.elapsed().as_secs_f64(), &labels);
    if let Some(mut span) = span {
        span.set_attributes(labels);
        span.set_status(if response.status().is_server_error() {
            Status::error("")
        } else {
            Status::Unset
        });
        span.end();
    }
    response
}
