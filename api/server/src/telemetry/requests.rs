//! The middleware that times each request, and gives it an OTLP span and a `tracing` span. All
//! three name the route's template, and never the actual path or its parameters.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::Response;
use backtrail_protocol::messages::UPLOAD_ROUTE;
use opentelemetry::KeyValue;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanKind, Status, Tracer};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::{Instrument, debug, debug_span};

use super::signals::Telemetry;

/// The routes that are called all the time. They get an OTLP span only if their caller has one.
const ROUTINE_ROUTES: [&str; 4] = [UPLOAD_ROUTE, "/healthz", "/readyz", "/metrics"];

/// Returns the label for a method. A client can make up any method, so others share one label.
fn method_label(method: &Method) -> &'static str {
    let known = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"];
    known.into_iter().find(|&name| name == method.as_str()).unwrap_or("_OTHER")
}

/// Returns the W3C Trace Context headers of a request.
fn trace_headers(headers: &HeaderMap) -> HashMap<String, String> {
    let header = |name: &str| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned()));
    ["traceparent", "tracestate"].into_iter().filter_map(header).collect()
}

pub(crate) async fn observe_request(
    State(telemetry): State<Arc<Telemetry>>,
    request: Request,
    next: Next,
) -> Response {
    let start = Instant::now();
    let matched_path = request.extensions().get::<MatchedPath>();
    let route = matched_path.map_or("other", MatchedPath::as_str).to_owned();
    let method = method_label(request.method());

    let trace_headers = trace_headers(request.headers());
    let wants_span = !trace_headers.is_empty() || !ROUTINE_ROUTES.contains(&route.as_str());
    let otlp_span = telemetry.tracer.as_ref().filter(|_| wants_span).map(|tracer| {
        let parent = TraceContextPropagator::new().extract(&trace_headers);
        let builder = tracer.span_builder(format!("{method} {route}")).with_kind(SpanKind::Server);
        builder.start_with_context(tracer, &parent)
    });

    let log_span = debug_span!("request", %method, %route);
    let response = next.run(request).instrument(log_span.clone()).await;
    let status = response.status();
    let elapsed = start.elapsed();
    log_span.in_scope(|| debug!(status = status.as_u16(), ?elapsed, "responded"));

    let attributes = [
        KeyValue::new("http.request.method", method),
        KeyValue::new("http.route", route),
        KeyValue::new("http.response.status_code", i64::from(status.as_u16())),
    ];
    telemetry.instruments.request_duration.record(elapsed.as_secs_f64(), &attributes);
    if let Some(mut span) = otlp_span {
        span.set_attributes(attributes);
        if status.is_server_error() {
            span.set_status(Status::error(""));
        }
        span.end();
    }
    response
}
