//! Extractors for the parts of a request. Unlike axum's own, they reject a request with a
//! [`Problem`] that names the wrong field, and they bound a body's size and duration.

use std::time::Duration;

use axum::body::{HttpBody, to_bytes};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use backtrail_protocol::messages::MAX_JSON_BYTES;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Problem;

/// How long a client may take to send a whole body.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// The parsed query string. A parameter that is a list is given once for each item.
pub(crate) struct QueryParams<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for QueryParams<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        serde_path_to_error::deserialize(serde_html_form::Deserializer::new(pairs))
            .map(Self)
            .map_err(|error| Problem::bad_request(format!("bad parameters: {error}")))
    }
}

/// The parameters of a route that takes none. Extracting them refuses any that are given.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoParams {}

/// The only variable segment of the route's path, such as an id.
pub(crate) struct PathParam(pub String);

impl<S: Send + Sync> FromRequestParts<S> for PathParam {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        match Path::from_request_parts(parts, state).await {
            Ok(Path(segment)) => Ok(Self(segment)),
            Err(rejection) => Err(Problem::bad_request(rejection.body_text())),
        }
    }
}

/// A body that is parsed as JSON, whatever its content type says.
pub(crate) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let bytes = read_body(request, MAX_JSON_BYTES).await?;
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&bytes))
            .map(Self)
            .map_err(|error| Problem::bad_request(format!("bad body: {error}")))
    }
}

/// Reads a whole body into memory. One that announces over `max_bytes` is refused unread.
pub(crate) async fn read_body(request: Request, max_bytes: usize) -> Result<Vec<u8>, Problem> {
    read_body_within(request, max_bytes, BODY_TIMEOUT).await
}

async fn read_body_within(
    request: Request,
    max_bytes: usize,
    timeout: Duration,
) -> Result<Vec<u8>, Problem> {
    let too_large = || {
        let detail = format!("this route takes a whole body of at most {} KiB", max_bytes >> 10);
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    };
    if request.body().size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(timeout, to_bytes(request.into_body(), max_bytes)).await {
        Ok(Ok(bytes)) => Ok(bytes.into()),
        Ok(Err(_)) => Err(too_large()),
        Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute")),
    }
}

#[cfg(test)]
mod tests {
    use axum::body::{Body, Bytes};
    use futures_util::stream;

    use super::*;

    #[test]
    fn a_body_that_stalls_or_never_ends_is_refused() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let refusal = |body: Body, timeout: Duration| {
            runtime.block_on(read_body_within(Request::new(body), 1024, timeout)).unwrap_err()
        };
        let stalled = Body::from_stream(stream::pending::<std::io::Result<Bytes>>());
        assert_eq!(refusal(stalled, Duration::ZERO).status, 408);
        let endless = stream::repeat_with(|| std::io::Result::Ok(Bytes::from_static(b" ")));
        let problem = refusal(Body::from_stream(endless), BODY_TIMEOUT);
        assert!(problem.status == 413 && problem.detail.contains("at most 1 KiB"));
    }
}
