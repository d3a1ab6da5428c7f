//! The routes that agents call: to enrol, to begin a run, and to upload their logs.
//!
//! An agent's host may be compromised, so everything that an agent sends is treated as hostile.
//!
//! A *run* is one start of an agent. The *intake* writes uploads to the store's *inbox*, and reads
//! them later. In a cluster, only the server that holds a host's *lease*, its *owner*, takes them.

use std::time::Instant;

use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use backtrail_catalog::Token;
use backtrail_graph::Time;
use backtrail_ingest::Observer;
use backtrail_ingest::intake::{StreamKind, Upload, UploadOutcome};
use backtrail_protocol::messages::{
    Enrolment, Hello, LogKind, MAX_ADDRESSES, MAX_EARLIER_RUNS, MAX_HOST_BYTES, MAX_UPLOAD_BYTES,
    UploadAck, UploadParams, Welcome, is_name_char,
};
use tokio::sync::oneshot;
use tracing::{debug, instrument};

use super::support::{JsonResult, SharedState};
use crate::Problem;
use crate::fleet::{AgentSession, HelloVerdict};
use crate::http::extract::{JsonBody, QueryParams, read_body};
use crate::http::{SECRET_DIGITS, SECRET_PREFIX};
use crate::state::AppState;
use crate::telemetry::UploadLabel;

/// The longest version, and the longest name of a boot, an instance, a run or a log.
const MAX_NAME_BYTES: usize = 100;
/// The longest body of an upload. Compression can make data a little longer than it was.
const MAX_UPLOAD_BODY_BYTES: usize = MAX_UPLOAD_BYTES + 1024;

/// Checks the length and the characters of a field's value. Only a version may contain `+`.
fn check_name(field: &str, value: &str, max_bytes: usize) -> Result<(), Problem> {
    let is_allowed =
        |character| is_name_char(character) || (character == '+' && field == "version");
    if (1..=max_bytes).contains(&value.len()) && value.chars().all(is_allowed) {
        return Ok(());
    }
    Err(Problem::bad_request(format!(
        "`{field}` has 1 to {max_bytes} letters, digits, dots, dashes and underscores"
    )))
}

/// Returns the refusal for an agent whose host another server of the cluster still owns.
fn not_owner() -> Problem {
    Problem::too_many_requests("waiting for another server to hand this host over")
}

/// Enrol an agent
///
/// Makes the `secret` that the agent has chosen its token, and gives its host a name. That is the
/// name asked for, with a number appended if another agent has it. A request with an enrolled
/// agent's own token enrols a clone of that agent's machine, and raises an alert.
#[utoipa::path(
    post, path = "/api/v1/agents", request_body = Enrolment,
    responses((status = 200, description = "The host's name, and the key to seal logs for", body = Welcome)),
)]
pub(super) async fn enrol(
    State(state): SharedState,
    Extension(token): Extension<Token>,
    JsonBody(enrolment): JsonBody<Enrolment>,
) -> JsonResult<Welcome> {
    check_name("host", &enrolment.host, MAX_HOST_BYTES)?;
    let digits = enrolment.secret.strip_prefix(SECRET_PREFIX).unwrap_or_default();
    if digits.len() != SECRET_DIGITS || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(Problem::bad_request("`secret` is bt_ and 64 random hexadecimal digits"));
    }
    // This is a task of its own, so that a client that hangs up cannot leave it half done.
    let fleet = state.fleet.clone();
    let host = tokio::spawn(async move { fleet.enrol(&token, enrolment).await }).await??;
    Ok(Json(state.fleet.welcome(host)))
}

fn check_hello_fields(hello: &Hello) -> Result<(), Problem> {
    check_name("version", &hello.version, MAX_NAME_BYTES)?;
    check_name("boot", &hello.boot, MAX_NAME_BYTES)?;
    check_name("instance", &hello.instance, MAX_NAME_BYTES)?;
    check_name("run", &hello.run, MAX_NAME_BYTES)?;
    if hello.addresses.len() > MAX_ADDRESSES || hello.earlier_runs.len() > MAX_EARLIER_RUNS {
        return Err(Problem::bad_request(format!(
            "give at most {MAX_ADDRESSES} `addresses` and {MAX_EARLIER_RUNS} `earlier_runs`"
        )));
    }
    Ok(())
}

/// Begin a run of an agent
///
/// An agent calls this before its first upload. The status is 409 if another machine has the same
/// token, so that the caller is a clone. It is 429 while the server cannot yet tell a reboot from a
/// clone, or while another server still owns the host; the agent then tries again.
#[utoipa::path(
    post, path = "/api/v1/agent/hello", request_body = Hello,
    responses((status = 200, description = "The host's name, and the key to seal logs for", body = Welcome)),
)]
pub(super) async fn hello(
    State(state): SharedState,
    Extension(token): Extension<Token>,
    JsonBody(hello): JsonBody<Hello>,
) -> JsonResult<Welcome> {
    check_hello_fields(&hello)?;
    let fleet = &state.fleet;
    let session = fleet.session_for_token(&token).await?;
    let is_owner = state.ownership.claim(&session).await?;
    let agent = {
        let mut tracker = session.tracker.lock();
        match tracker.check_hello(&hello, Instant::now(), fleet.call_timeout()) {
            HelloVerdict::Accept if !is_owner || !tracker.is_local() => return Err(not_owner()),
            HelloVerdict::Accept => tracker.accept_hello(hello, Instant::now()),
            HelloVerdict::Wait => {
                let detail = "waiting to see whether this machine has rebooted or is a clone";
                return Err(Problem::too_many_requests(detail));
            }
            HelloVerdict::FromClone => {
                let detail = "another machine has this credential";
                return Err(Problem::new(StatusCode::CONFLICT, detail));
            }
        }
        fleet.update_gap(&mut tracker);
        tracker.agent.clone()
    };
    debug!(host = agent.host, version = agent.version, "an agent has begun a run");
    fleet.publish_host_info(&agent);
    state.catalog.update_agents(std::slice::from_ref(&agent)).await?;
    Ok(Json(fleet.welcome(agent.host)))
}

/// Upload part of an agent's log
///
/// Appends the body, of at most 1 MiB, to a log of the agent's own host, and responds once that is
/// durable. Without `log`, the request is only a heartbeat. The status is 409 if `run` is not the
/// agent's latest run, and 429 if the agent should try again later.
#[utoipa::path(
    post, path = "/api/v1/agent/upload", params(UploadParams),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, description = "How much of the log is durable", body = UploadAck)),
)]
pub(super) async fn upload(
    State(state): SharedState,
    Extension(token): Extension<Token>,
    QueryParams(params): QueryParams<UploadParams>,
    request: Request,
) -> JsonResult<UploadAck> {
    let fleet = &state.fleet;
    let session = fleet.session_for_token(&token).await?;
    if !state.ownership.claim(&session).await? {
        return Err(not_owner());
    }
    let host = {
        let mut tracker = session.tracker.lock();
        if params.run.is_empty() || params.run != tracker.agent.run {
            let detail = "that is not the agent's latest run; say hello";
            return Err(Problem::new(StatusCode::CONFLICT, detail));
        }
        tracker.begin_upload(&params, Instant::now(), fleet.call_timeout());
        tracker.agent.host.clone()
    };
    state.intake.update_host_info(&host, |info| info.measure_clock(params.boot_ns, Time::now()));

    let result = match &params.log {
        Some(log) => {
            let result = store_upload(&state, &session, &host, log, &params, request).await;
            state.telemetry.count_upload(UploadLabel::from_result(&result));
            result
        }
        // A heartbeat has nothing to store.
        None => Ok(StoreOutcome { received: None, is_stored: true }),
    };
    let is_stored = result.as_ref().is_ok_and(|outcome| outcome.is_stored);
    let mut tracker = session.tracker.lock();
    tracker.finish_upload(&params, is_stored, Instant::now());
    fleet.update_gap(&mut tracker);

    let heartbeat_ms = fleet.heartbeat_interval().as_millis() as u64;
    Ok(Json(UploadAck { received: result?.received, heartbeat_ms }))
}

/// The state of a log after an upload to it.
struct StoreOutcome {
    /// The number of the log's bytes that are durable, or `None` if the log takes no more.
    received: Option<u64>,
    /// Whether those bytes end exactly with this upload.
    is_stored: bool,
}

/// Reads an upload's body, hands it to the intake, and waits until it is durable.
#[instrument(name = "upload", level = "debug", skip_all, fields(%host, offset = params.offset))]
async fn store_upload(
    state: &AppState,
    session: &AgentSession,
    host: &str,
    log: &str,
    params: &UploadParams,
    request: Request,
) -> Result<StoreOutcome, Problem> {
    check_name("log", log, MAX_NAME_BYTES)?;
    // An audit log is decompressed, so only a recording's announced length says what it will take.
    let known_len = request.body().size_hint().exact().filter(|_| params.kind == LogKind::Btl);
    let memory_kib = known_len.unwrap_or(u64::MAX).min(MAX_UPLOAD_BYTES as u64).div_ceil(1024);
    let too_many = |_| Problem::too_many_requests("too many uploads at once");
    let _slot = session.upload_slots.try_acquire().map_err(too_many)?;
    let _memory = state.upload_memory_kib.try_acquire_many(memory_kib as u32).map_err(too_many)?;

    let body = read_body(request, MAX_UPLOAD_BODY_BYTES).await?;
    let (kind, bytes) = match params.kind {
        LogKind::Btl => (StreamKind::Recording, body),
        LogKind::Audit => (StreamKind::Audit, decompress_audit_log(body)?),
    };
    let len = bytes.len() as u64;
    let upload = Upload {
        host: host.to_owned(),
        sender: session.tracker.lock().agent.id.clone(),
        name: log.to_owned(),
        kind,
        offset: params.offset,
        bytes,
        is_continuation: params.continuation,
        is_from_earlier_run: params.earlier_run,
        is_last: params.last,
    };
    let (outcome_sender, outcome) = oneshot::channel();
    state.intake.submit(upload, move |outcome| drop(outcome_sender.send(outcome)));
    let outcome = outcome.await.map_err(|_| Problem::unavailable("the server is stopping"))?;

    // If the lease has passed on meanwhile, the next owner may have read the inbox before this
    // upload was in it. The upload must then not be acknowledged.
    if !state.ownership.owns(host) {
        return Err(not_owner());
    }
    match outcome {
        UploadOutcome::Received(received) => {
            let is_stored = params.offset.checked_add(len) == Some(received);
            if is_stored {
                state.telemetry.count_stored_bytes(len);
            }
            debug!(log, len, received, is_stored, "the intake has answered");
            Ok(StoreOutcome { received: Some(received), is_stored })
        }
        UploadOutcome::Closed => Ok(StoreOutcome { received: None, is_stored: false }),
        UploadOutcome::NotOwner => Err(not_owner()),
        UploadOutcome::Busy => {
            Err(Problem::too_many_requests("the server has yet to read this host's last uploads"))
        }
        UploadOutcome::Invalid(reason) => {
            Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, reason))
        }
        UploadOutcome::Failed(error) => {
            state.telemetry.report_error(&error);
            Err(Problem::unavailable("the server cannot write to its store"))
        }
    }
}

fn decompress_audit_log(compressed: Vec<u8>) -> Result<Vec<u8>, Problem> {
    zstd::bulk::decompress(&compressed, MAX_UPLOAD_BYTES).map_err(|_| {
        Problem::bad_request("a piece of an audit log is at most 1 MiB, compressed with zstd")
    })
}
