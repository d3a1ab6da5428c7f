//! The routes under `/api/v1/imports`, which stream a log from a request's body into the store.

use std::io::{self, Read};
use std::time::Duration;

use axum::Json;
use axum::body::{Body, BodyDataStream, Bytes};
use axum::extract::State;
use futures_util::{TryStreamExt, stream};
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};
use tracing::debug;

use super::support::{JsonResult, SharedState, execute};
use crate::http::extract::QueryParams;
use crate::imports::{FinishImports, ImportParams, ImportSummary, ReplaySummary};
use crate::state::AppState;

/// How much more of a refused log is read and discarded, so that its sender can hear the refusal.
const MAX_DRAINED_BYTES: u64 = 1 << 30;
/// How long a body may pause. Few imports run at once, so a quiet sender must give up its slot.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Import a log
///
/// The body is one log of Backtrail, auditd, LAUREL, Auditbeat, Tetragon or Tracee, either plain or
/// compressed with gzip or zstd. Its format is detected, and importing it again changes nothing.
/// The status is 415 if the body is not a log, and 422 if the log cannot be used as it is.
#[utoipa::path(
    post, path = "/api/v1/imports", params(ImportParams),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, description = "The summary of the imported log", body = ImportSummary)),
)]
pub(super) async fn import(
    State(state): SharedState,
    QueryParams(params): QueryParams<ImportParams>,
    body: Body,
) -> JsonResult<ImportSummary> {
    let params = ImportParams { is_collected: false, ..params };
    import_body(&state, params, with_idle_timeout(body, IDLE_TIMEOUT)).await
}

/// Finish a series of imports
///
/// Brings the graph up to date with the logs that were imported with `more=true`.
#[utoipa::path(
    post, path = "/api/v1/imports/finish",
    responses((
        status = 200, description = "An entry for each host and sensor whose graph was updated",
        body = Vec<ReplaySummary>,
    )),
)]
pub(super) async fn finish(State(state): SharedState) -> JsonResult<Vec<ReplaySummary>> {
    execute(&state, FinishImports).await
}

/// Waits for a free import slot, and then imports the body on a blocking thread.
pub(super) async fn import_body(
    state: &AppState,
    params: ImportParams,
    body: Body,
) -> JsonResult<ImportSummary> {
    let chunks = body.into_data_stream().map_err(io::Error::other);
    let mut log = SyncIoBridge::new(StreamReader::new(chunks));
    let graph = state.graph.clone();
    let intake = state.intake.clone();
    let slot = state.import_slots.clone().acquire_owned().await;
    let import = move || {
        let _slot = slot;
        let summary = params.import(&graph, &intake.policy, &mut log);
        // A client that is cut off while it is still sending would not learn the reason.
        let _ = io::copy(&mut log.take(MAX_DRAINED_BYTES), &mut io::sink());
        summary
    };
    let result = spawn_blocking(import).await;
    // Even an import that has failed may have added events.
    state.enricher.retry_now().await;
    let summary = result??;
    debug!(format = summary.format, new_events = summary.new_events, "imported a log");
    Ok(Json(summary))
}

/// Wraps a body so that it ends in an error once nothing has arrived for `timeout`.
fn with_idle_timeout(body: Body, timeout: Duration) -> Body {
    let next = move |chunks| next_chunk(chunks, timeout);
    Body::from_stream(stream::try_unfold(body.into_data_stream(), next))
}

async fn next_chunk(
    mut chunks: BodyDataStream,
    timeout: Duration,
) -> io::Result<Option<(Bytes, BodyDataStream)>> {
    let Ok(next) = tokio::time::timeout(timeout, chunks.try_next()).await else {
        return Err(io::Error::other(format!("nothing came for {timeout:?}")));
    };
    Ok(next.map_err(io::Error::other)?.map(|chunk| (chunk, chunks)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_that_goes_silent_is_ended() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let read = |body: Body| {
            runtime.block_on(axum::body::to_bytes(with_idle_timeout(body, Duration::ZERO), 100))
        };
        assert_eq!(read(Body::from("a line")).unwrap(), "a line");
        let silent = Body::from_stream(stream::pending::<io::Result<Bytes>>());
        assert!(read(silent).unwrap_err().to_string().contains("nothing came for"));
    }
}
