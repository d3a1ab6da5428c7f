//! The route that returns an original: a sealed log, byte for byte as its agent sent it. Originals
//! have unredacted command lines, so only admins may fetch them.

use std::io;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use backtrail_graph::Time;
use backtrail_ingest::intake::OriginalReader;
use futures_util::{StreamExt, stream};
use tokio::task::spawn_blocking;

use super::support::SharedState;
use crate::Problem;
use crate::http::extract::{NoParams, PathParam, QueryParams};

/// Download the sealed log of a session
///
/// Returns the log as its agent sent it, for `backtrail verify`. Parts that are older than the
/// server's `--keep-originals`, seven days by default, have expired and are missing. The status is
/// 404 if no part is left. The log has unredacted command lines.
#[utoipa::path(
    get, path = "/api/v1/originals/{id}", operation_id = "original",
    params(("id" = String, Path, description = "The fingerprint of the session, from `/api/v1/sessions`")),
    responses((
        status = 200, description = "The `.btl` log",
        body = String, content_type = "application/octet-stream",
    )),
)]
pub(super) async fn download(
    State(state): SharedState,
    PathParam(fingerprint): PathParam,
    _: QueryParams<NoParams>,
) -> Result<Response, Problem> {
    let sources = state.graph.sources_where(|source| {
        source.seal.as_ref().is_some_and(|seal| seal.fingerprint == fingerprint)
    });
    // A copy that came later, or from another host, does not take the place of the first.
    let first_pinned = sources.into_iter().min_by_key(|source| {
        source.seal.as_ref().and_then(|seal| seal.pinned_at).unwrap_or(Time::MAX)
    });
    let source = first_pinned.ok_or_else(|| {
        Problem::not_found("no session has that fingerprint; `backtrail sessions` lists them")
    })?;
    state.ownership.await_remote_flush(std::slice::from_ref(&source.id.host)).await;
    let open = move || {
        state.intake.flush_host(&source.id.host);
        OriginalReader::new(&state.graph, &source.key)
    };
    let reader = spawn_blocking(open).await??;

    // The first part is read before the response begins, so that its absence can still be a 404.
    let Some((first_part, reader)) = read_part(reader).await? else {
        return Err(Problem::not_found("that session's original has expired, or was not kept"));
    };
    let later_parts = stream::try_unfold(reader, async |reader| {
        read_part(reader).await.map_err(io::Error::other)
    });
    let body = Body::from_stream(stream::once(async { Ok(first_part) }).chain(later_parts));
    Ok(([(CONTENT_TYPE, "application/octet-stream")], body).into_response())
}

/// Reads the next part on a blocking thread, and gives the reader back with it.
async fn read_part(
    mut reader: OriginalReader,
) -> Result<Option<(Vec<u8>, OriginalReader)>, Problem> {
    spawn_blocking(move || Ok(reader.next_part()?.map(|part| (part, reader)))).await?
}
