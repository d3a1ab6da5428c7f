//! The API's error type, an RFC 9457 problem, and the HTTP status that each internal error maps to.

use std::fmt;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// An error response, in the format of RFC 9457.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The type of the problem, which is always `about:blank`.
    #[serde(rename = "type")]
    kind: String,
    /// The standard reason phrase of the status code.
    title: String,
    /// The HTTP status code.
    pub status: u16,
    /// A sentence that gives the cause and the remedy.
    pub detail: String,
    /// For a malformed alert, the name of the field that is wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            kind: "about:blank".to_owned(),
            title: status.canonical_reason().unwrap_or_default().to_owned(),
            status: status.as_u16(),
            detail: detail.to_string(),
            field: None,
        }
    }

    pub(crate) fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }

    pub(crate) fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub(crate) fn too_many_requests(detail: impl ToString) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, detail)
    }

    pub(crate) fn unavailable(detail: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.detail)
    }
}

impl std::error::Error for Problem {}

impl From<backtrail_graph::Error> for Problem {
    fn from(error: backtrail_graph::Error) -> Self {
        use backtrail_graph::Error;
        let status = match error {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::NoMatch(_) => StatusCode::NOT_FOUND,
            Error::Ambiguous(_) | Error::SourceBusy | Error::TakenOver => StatusCode::CONFLICT,
            Error::DiskFull(_) => StatusCode::INSUFFICIENT_STORAGE,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl From<backtrail_catalog::Error> for Problem {
    fn from(error: backtrail_catalog::Error) -> Self {
        use backtrail_catalog::Error;
        let status = match error {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::InvalidDocument(_) | Error::Corrupt(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Error::Open(..) | Error::Database(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<backtrail_alerts::MalformedAlert> for Problem {
    fn from(error: backtrail_alerts::MalformedAlert) -> Self {
        let mut problem = Self::bad_request(&error);
        problem.field = error.field;
        problem
    }
}

impl From<tokio::task::JoinError> for Problem {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status_code(), [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response()
    }
}
