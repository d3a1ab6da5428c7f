//! Keeps web pages out. One can point its own name at 127.0.0.1, but the `Host` header shows it.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::problem::Problem;

fn is_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// A page cannot read our answers, but its browser would send a POST for it.
fn is_from_other_site(request: &Request) -> bool {
    let [origin, host] = [header::ORIGIN, header::HOST]
        .map(|name| request.headers().get(name).map(HeaderValue::as_bytes));
    !request.method().is_safe()
        && origin.is_some_and(|origin| origin.strip_prefix(b"http://") != host)
}

pub async fn loopback_names_only(request: Request, next: Next) -> Response {
    let mut response = if is_from_other_site(&request) {
        let detail = "another site's page may not change the store";
        Problem::new(StatusCode::FORBIDDEN, detail).into_response()
    } else if request.headers().get(header::HOST).is_none_or(is_loopback) {
        next.run(request).await
    } else {
        let detail = "this server answers only to localhost and loopback addresses";
        Problem::new(StatusCode::MISDIRECTED_REQUEST, detail).into_response()
    };
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
