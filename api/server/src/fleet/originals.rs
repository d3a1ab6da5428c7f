//! Sealed logs as their agents sent them. They have raw command lines, so they are for admins.

use std::io;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use backtrail_graph::Source;
use backtrail_ingest::intake::OriginalReader;
use futures_util::{StreamExt, stream};
use tokio::task::spawn_blocking;

use crate::Problem;
use crate::extract::{Given, Id};
use crate::questions::Status;
use crate::routes::Served;

async fn next_part(
    mut original: OriginalReader,
) -> Result<Option<(Vec<u8>, OriginalReader)>, Problem> {
    Ok(spawn_blocking(move || original.next_part().map(|part| part.zip(Some(original)))).await??)
}

/// What is left of a session's sealed log, for `backtrail verify`.
#[utoipa::path(
    get, path = "/api/v1/originals/{id}", params(("id" = String, Path, description = "The session's fingerprint")),
    responses((status = 200, description = "A .btl log", body = String, content_type = "application/octet-stream")),
)]
pub(crate) async fn original(
    State(service): Served,
    Id(fingerprint): Id,
    _: Given<Status>,
) -> Result<Response, Problem> {
    let missing = |why| Problem::new(StatusCode::NOT_FOUND, why);
    let has_it =
        |source: &Source| source.seal.as_ref().is_some_and(|seal| seal.fingerprint == fingerprint);
    let mut sources = service.desk.graph.sources_where(has_it);
    // A copy that came later, or from another host, does not take the place of the first.
    sources.sort_by_key(|source| {
        source.seal.as_ref().and_then(|seal| seal.pinned_at).unwrap_or(backtrail_graph::Time::MAX)
    });
    let source = sources.into_iter().next().ok_or_else(|| {
        missing("no session has that fingerprint; `backtrail sessions` lists them")
    })?;
    service.fleet.freshen(std::slice::from_ref(&source.id.host)).await;
    let original = spawn_blocking(move || {
        service.fleet.intake.flush_host(&source.id.host);
        OriginalReader::new(&service.desk.graph, &source.key)
    });
    let original = original.await??;
    let (first, original) = next_part(original)
        .await?
        .ok_or_else(|| missing("that session's original has expired, or was not kept"))?;
    let rest = stream::try_unfold(original, async |original| {
        next_part(original).await.map_err(|problem| io::Error::other(problem.detail))
    });
    let body = Body::from_stream(stream::once(async { Ok(first) }).chain(rest));
    Ok(([(CONTENT_TYPE, "application/octet-stream")], body).into_response())
}
