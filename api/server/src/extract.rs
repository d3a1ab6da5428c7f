//! The parts of a request, each with a problem for when it is wrong.

use std::time::Duration;

use axum::body::{HttpBody, to_bytes};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use backtrail_protocol::messages::MAX_JSON_BYTES;
use serde::de::DeserializeOwned;

use crate::Problem;

const MAX_SENDING: Duration = Duration::from_secs(60);

/// The query string. A parameter that is a list is given once for each item.
pub struct Given<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Given<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let given = serde_path_to_error::deserialize(serde_html_form::Deserializer::new(pairs));
        given.map(Self).map_err(|error| {
            Problem::new(StatusCode::BAD_REQUEST, format!("bad parameters: {error}"))
        })
    }
}

/// The one variable part of the path.
pub struct Id(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let id = Path::from_request_parts(parts, state).await;
        id.map(|Path(id)| Self(id))
            .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error.body_text()))
    }
}

pub async fn body(request: Request, max_bytes: usize) -> Result<Vec<u8>, Problem> {
    body_within(request, max_bytes, MAX_SENDING).await
}

async fn body_within(
    request: Request,
    max_bytes: usize,
    patience: Duration,
) -> Result<Vec<u8>, Problem> {
    let too_large = || {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("this route takes a whole body of at most {} KiB", max_bytes >> 10),
        )
    };
    if request.body().size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    let read = tokio::time::timeout(patience, to_bytes(request.into_body(), max_bytes)).await;
    let read =
        read.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body took over a minute"))?;
    read.map(Vec::from).map_err(|_| too_large())
}

/// A body of JSON, whatever its content type says.
pub struct Sent<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Sent<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let bytes = body(request, MAX_JSON_BYTES).await?;
        let sent =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&bytes));
        sent.map(Self)
            .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("bad body: {error}")))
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
        let refusal = |body: Body, patience: Duration| {
            runtime.block_on(body_within(Request::new(body), 1024, patience)).unwrap_err()
        };
        let stalled = Body::from_stream(stream::pending::<std::io::Result<Bytes>>());
        assert_eq!(refusal(stalled, Duration::ZERO).status, 408);
        let endless = stream::repeat_with(|| std::io::Result::Ok(Bytes::from_static(b" ")));
        let problem = refusal(Body::from_stream(endless), MAX_SENDING);
        assert!(problem.status == 413 && problem.detail.contains("at most 1 KiB"));
    }
}
