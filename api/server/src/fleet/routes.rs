//! What agents call, and the list of them. All that an agent sends is hostile.

use std::time::Instant;

use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use backtrail_catalog::Token;
use backtrail_graph::Time;
use backtrail_ingest::intake::{StreamKind, Upload, UploadOutcome};
use backtrail_protocol::messages::{
    Enrolment, Hello, LogKind, MAX_ADDRESSES, MAX_EARLIER_RUNS, MAX_HOST_BYTES, MAX_UPLOAD_BYTES,
    UploadAck, UploadParams, Welcome, is_name_char,
};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use utoipa::ToSchema;

use super::member::Claim;
use super::tenure::elsewhere;
use super::{AgentStatus, Fleet, Seat};
use crate::Problem;
use crate::access::SECRET_DIGITS;
use crate::extract::{self, Given, Sent};
use crate::questions::Status;
use crate::records::Reply;
use crate::routes::Served;

pub const LIST: &str = backtrail_protocol::messages::ENROL_ROUTE;
const MAX_WORD_BYTES: usize = 100;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AgentList {
    pub agents: Vec<AgentStatus>,
}

fn invalid(why: impl ToString) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, why)
}

fn check_word(field: &str, word: &str, most: usize) -> Result<(), Problem> {
    let fits = (1..=most).contains(&word.len())
        && word.chars().all(|it| is_name_char(it) || (it == '+' && field == "version"));
    fits.then_some(()).ok_or_else(|| {
        invalid(format!("`{field}` has 1 to {most} letters, digits, dots, dashes and underscores"))
    })
}

fn busy(why: &str) -> Problem {
    Problem::new(StatusCode::TOO_MANY_REQUESTS, why)
}

/// Every agent, and how its host is doing.
#[utoipa::path(get, path = "/api/v1/agents", responses((status = 200, description = "By host", body = AgentList)))]
pub(crate) async fn agents(State(service): Served, _: Given<Status>) -> Json<AgentList> {
    Json(AgentList { agents: service.fleet.statuses() })
}

/// Give an agent a host and a token of its own.
#[utoipa::path(post, path = "/api/v1/agents", request_body = Enrolment, responses((status = 200, description = "Its name", body = Welcome)))]
pub(crate) async fn enrol(
    State(service): Served,
    Extension(token): Extension<Token>,
    Sent(new): Sent<Enrolment>,
) -> Reply<Welcome> {
    check_word("host", &new.host, MAX_HOST_BYTES)?;
    let digits = new.secret.strip_prefix("bt_").unwrap_or_default();
    if digits.len() != SECRET_DIGITS || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(invalid("`secret` is bt_ and 64 random hexadecimal digits"));
    }
    // A client that hangs up must not leave it half done.
    let fleet = service.fleet.clone();
    let host = tokio::spawn(async move { fleet.enrol(&token, new).await }).await??;
    Ok(Json(service.fleet.welcome(host)))
}

/// Begin a run of an agent. 409 says that another machine has its token, and 429 that this is not known yet.
#[utoipa::path(post, path = "/api/v1/agent/hello", request_body = Hello, responses((status = 200, description = "Its name", body = Welcome)))]
pub(crate) async fn hello(
    State(service): Served,
    Extension(token): Extension<Token>,
    Sent(hello): Sent<Hello>,
) -> Reply<Welcome> {
    let words = [
        ("version", &hello.version),
        ("boot", &hello.boot),
        ("instance", &hello.instance),
        ("run", &hello.run),
    ];
    words.into_iter().try_for_each(|(field, word)| check_word(field, word, MAX_WORD_BYTES))?;
    if hello.addresses.len() > MAX_ADDRESSES || hello.earlier_runs.len() > MAX_EARLIER_RUNS {
        return Err(invalid(format!(
            "give at most {MAX_ADDRESSES} `addresses` and {MAX_EARLIER_RUNS} `earlier_runs`"
        )));
    }
    let (fleet, seat) = (&service.fleet, service.fleet.seat_of(&token).await?);
    let is_own = fleet.claim(&seat).await?;
    let agent = {
        let member = &mut *seat.member.lock();
        match member.judge(&hello, Instant::now(), fleet.patience()) {
            Claim::Granted if !is_own || !member.is_own() => return Err(elsewhere()),
            Claim::Granted => member.greet(hello, Instant::now()),
            Claim::Wait => {
                return Err(busy("waiting to see whether this machine has rebooted or is a clone"));
            }
            Claim::Clone => {
                return Err(Problem::new(
                    StatusCode::CONFLICT,
                    "another machine has this credential",
                ));
            }
        }
        fleet.review(member);
        member.agent.clone()
    };
    fleet.show_site(&agent);
    service.desk.catalog.update_agents(std::slice::from_ref(&agent)).await?;
    Ok(Json(fleet.welcome(agent.host)))
}

/// Add a piece to a log of the agent's own host. It answers once that is durable.
#[utoipa::path(
    post, path = "/api/v1/agent/upload", params(UploadParams),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, description = "What the server has", body = UploadAck)),
)]
pub(crate) async fn upload(
    State(service): Served,
    Extension(token): Extension<Token>,
    Given(piece): Given<UploadParams>,
    request: Request,
) -> Reply<UploadAck> {
    let (fleet, seat) = (&service.fleet, service.fleet.seat_of(&token).await?);
    fleet.claim(&seat).await?.then_some(()).ok_or_else(elsewhere)?;
    let host = {
        let member = &mut *seat.member.lock();
        if piece.run.is_empty() || piece.run != member.agent.run {
            return Err(Problem::new(
                StatusCode::CONFLICT,
                "that is not the agent's latest run; say hello",
            ));
        }
        member.receive(&piece, Instant::now(), fleet.patience());
        member.agent.host.clone()
    };
    fleet.intake.update_host_info(&host, |site| site.measure_clock(piece.boot_ns, Time::now()));
    let stored = store(fleet, &seat, host, &piece, request).await;
    let member = &mut *seat.member.lock();
    member.settle(&piece, stored.as_ref().is_ok_and(|(_, is_taken)| *is_taken), Instant::now());
    fleet.review(member);
    piece
        .log
        .iter()
        .for_each(|_| fleet.telemetry.upload(stored.as_ref().err().map(|problem| problem.status)));
    Ok(Json(UploadAck { received: stored?.0, heartbeat_ms: fleet.heartbeat().as_millis() as u64 }))
}

/// Returns how much the server has of the log, and whether that ends with this piece.
async fn store(
    fleet: &Fleet,
    seat: &Seat,
    host: String,
    piece: &UploadParams,
    request: Request,
) -> Result<(Option<u64>, bool), Problem> {
    let Some(name) = piece.log.clone() else { return Ok((None, true)) };
    check_word("log", &name, MAX_WORD_BYTES)?;
    let len = request.body().size_hint().exact().filter(|_| piece.kind == LogKind::Btl);
    let kibibytes = len.unwrap_or(u64::MAX).min(MAX_UPLOAD_BYTES as u64).div_ceil(1024) as u32;
    let _room = seat
        .uploads
        .try_acquire()
        .ok()
        .zip(fleet.room.try_acquire_many(kibibytes).ok())
        .ok_or_else(|| busy("too many uploads at once"))?;
    let (kind, bytes) = match (piece.kind, extract::body(request, MAX_UPLOAD_BYTES + 1024).await?) {
        (LogKind::Btl, bytes) => (StreamKind::Recording, bytes),
        (LogKind::Audit, bytes) => {
            let text = zstd::bulk::decompress(&bytes, MAX_UPLOAD_BYTES);
            (
                StreamKind::Audit,
                text.map_err(|_| {
                    invalid("a piece of an audit log is at most 1 MiB, compressed with zstd")
                })?,
            )
        }
    };
    let ((reply, verdict), len) = (oneshot::channel(), bytes.len() as u64);
    let upload = Upload {
        host,
        sender: seat.member.lock().agent.id.clone(),
        name,
        kind,
        offset: piece.offset,
        bytes,
        is_continuation: piece.continuation,
        is_from_earlier_run: piece.earlier_run,
        is_last: piece.last,
    };
    let host = upload.host.clone();
    fleet.intake.submit(upload, move |verdict| drop(reply.send(verdict)));
    let unavailable = |why: String| Problem::new(StatusCode::SERVICE_UNAVAILABLE, why);
    match verdict.await.map_err(|_| unavailable("the server is stopping".to_owned()))? {
        // The next server may have looked at what there is before this was written.
        _ if !fleet.has(&host) => Err(elsewhere()),
        UploadOutcome::NotOwner => Err(elsewhere()),
        UploadOutcome::Received(received) => {
            let is_taken = piece.offset.checked_add(len) == Some(received);
            fleet.telemetry.uploaded(if is_taken { len } else { 0 });
            Ok((Some(received), is_taken))
        }
        UploadOutcome::Closed => Ok((None, false)),
        UploadOutcome::Busy => Err(busy("the server has yet to read this host's last uploads")),
        UploadOutcome::Invalid(why) => Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, why)),
        UploadOutcome::Failed(error) => {
            backtrail_ingest::Observer::report_error(&*fleet.telemetry, &error);
            Err(unavailable("the server cannot write to its store".to_owned()))
        }
    }
}
