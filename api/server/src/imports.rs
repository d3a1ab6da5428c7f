//! Takes logs into the store.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, BodyDataStream, Bytes};
use axum::extract::State;
use axum::http::StatusCode;
use backtrail_graph::text::escape;
use backtrail_graph::{Graph, SourceOrigin, Span};
use backtrail_ingest::{
    DateOptions, Error, ExternalLogSummary, ImportOutcome, Policy, RedactionSettings,
};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};
use utoipa::{IntoParams, ToSchema};

use crate::extract::Given;
use crate::orders::{self, AdminCommand};
use crate::{AppState, Problem};

/// Of a log that is refused.
const MAX_UNREAD_BYTES: u64 = 1 << 30;
/// Only a few imports run at once, so a sender that has gone quiet must give up its turn.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const MAX_HOST_BYTES: usize = 255;
const STILL_REDACTED: &str =
    "secrets were redacted all the same, since the server does not run with --no-redact";

fn is_false(flag: &bool) -> bool {
    !flag
}

/// The log is the request's body.
#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[into_params(parameter_in = Query)]
pub struct Import {
    /// Take the log as this host's.
    pub host: Option<String>,
    /// The zone of local times, as `ausearch -i` prints them: such as `Europe/Paris` or `+02:00`.
    pub timezone: Option<String>,
    /// How to read a date such as 05/06/2019: `dmy`, `mdy` or `ymd`.
    pub date_order: Option<String>,
    /// Also hide the values of the flags and variables that have these names.
    pub redact: Vec<String>,
    /// Keep secrets in command lines. This has an effect only on a server that runs with `--no-redact`.
    pub no_redact: bool,
    /// More logs follow. The graph is then brought up to date once, by `imports/finish`.
    pub more: bool,
    /// Only for the store's owner: Backtrail recorded the log into this store.
    #[serde(skip_serializing_if = "is_false")]
    #[param(ignore)]
    pub is_collected: bool,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    /// `btl`, `auditd`, `laurel`, `auditbeat`, `tetragon` or `tracee`; several are joined by `+`.
    pub format: String,
    /// The first of `hosts`.
    pub host: String,
    pub hosts: Vec<String>,
    pub start: Option<String>,
    pub end: Option<String>,
    /// How many were used, and how many of those the store lacked.
    pub events: u64,
    pub new_events: u64,
    pub skipped: Vec<Skipped>,
    /// The same as `events`.
    pub records: u64,
    /// For another sensor's log, those of all its hosts' logs, or 0 if the graph is yet to have it.
    pub edges: u64,
    /// By the collector.
    pub lost: u64,
    pub already_imported: bool,
    /// The byte offsets of what could not be read in a `.btl`, and what is wrong with any log.
    pub damage: Vec<u64>,
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Skipped {
    pub reason: String,
    pub count: u64,
    /// The first few, counted from 1.
    pub lines: Vec<u64>,
}

/// What one sensor's logs of one host have come to.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Rebuilt {
    pub host: String,
    pub sensor: String,
    pub edges: u64,
    pub gaps: usize,
}

/// Brings the graph up to date with the logs that it has been given.
#[derive(Serialize, Deserialize)]
pub struct Finish;

impl AdminCommand for Finish {
    type Reply = Vec<Rebuilt>;
    const ROUTE: &str = "/api/v1/imports/finish";

    fn execute(self, graph: &Graph, policy: &Policy) -> backtrail_graph::Result<Vec<Rebuilt>> {
        graph.refresh()?;
        let rebuilt = backtrail_ingest::replay(graph, policy)?.into_iter().map(|done| Rebuilt {
            host: escape(done.host.as_bytes()),
            sensor: done.sensor.to_string(),
            edges: done.edges,
            gaps: done.gaps,
        });
        Ok(rebuilt.collect())
    }
}

impl Imported {
    fn new(format: String, hosts: Vec<String>, span: Option<Span>, events: [u64; 2]) -> Self {
        let hosts = Vec::from_iter(hosts.iter().map(|host| escape(host.as_bytes())));
        Self {
            format,
            host: hosts.first().cloned().unwrap_or_default(),
            hosts,
            start: span.map(|span| span.start.to_string()),
            end: span.map(|span| span.end.to_string()),
            events: events[0],
            new_events: events[1],
            records: events[0],
            already_imported: events[1] == 0,
            ..Self::default()
        }
    }

    fn of_recording(done: backtrail_ingest::ImportedRecording) -> Self {
        let (records, damage) = (done.summary.records, done.summary.damage.iter());
        let events = [records, if done.was_already_imported { 0 } else { records }];
        Self {
            edges: done.edges,
            lost: done.summary.lost,
            already_imported: done.was_already_imported,
            faults: damage.clone().map(ToString::to_string).collect(),
            damage: damage.map(|damage| damage.offset).collect(),
            ..Self::new("btl".to_owned(), vec![done.host], Some(done.span), events)
        }
    }

    fn of_sensor(done: ExternalLogSummary) -> Self {
        let format = Vec::from_iter(done.formats.iter().map(ToString::to_string)).join("+");
        let skipped = done.tally.skipped.into_iter().map(|(reason, skipped)| Skipped {
            reason: reason.to_owned(),
            count: skipped.count,
            lines: skipped.lines,
        });
        let events = [done.events, done.new_events.min(done.events)];
        Self {
            skipped: skipped.collect(),
            warnings: done.warning.into_iter().collect(),
            faults: Vec::from_iter(done.read_error),
            ..Self::new(format, Vec::from_iter(done.hosts), done.span, events)
        }
    }

    pub fn count_edges(&mut self, rebuilt: &[Rebuilt]) {
        let own =
            rebuilt.iter().filter(|done| self.format != "btl" && self.hosts.contains(&done.host));
        self.edges += own.map(|done| done.edges).sum::<u64>();
    }
}

impl Import {
    pub const ROUTE: &str = "/owner/import";
    pub const PUBLIC_ROUTE: &str = "/api/v1/imports";

    pub fn redaction(&self) -> RedactionSettings {
        RedactionSettings { names: self.redact.clone(), skips_built_in: self.no_redact }
    }

    pub fn options(&self) -> Result<DateOptions, Problem> {
        if self.host.as_ref().is_some_and(|host| host.len() > MAX_HOST_BYTES) {
            let why = format!("a host's name has at most {MAX_HOST_BYTES} bytes");
            return Err(Problem::new(StatusCode::BAD_REQUEST, why));
        }
        DateOptions::parse(self.timezone.as_deref(), self.date_order.as_deref())
            .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error))
    }

    /// A problem that is the client's is about the log, and any other about the store. The request can
    /// add to the redaction of `policy`, and never take from it.
    pub fn run(&self, graph: &Graph, policy: &Policy, log: impl Read) -> Result<Imported, Problem> {
        let settings = backtrail_ingest::Import {
            policy: policy.tightened(&self.redaction()),
            origin: if self.is_collected { SourceOrigin::Collector } else { SourceOrigin::Import },
            host: self.host.as_deref().filter(|host| !host.is_empty()),
            options: self.options()?,
        };
        let taken = settings.run_any_format(graph, log).map_err(|error| match error {
            Error::Store(error) => Problem::from(error),
            Error::Sensor(error) if error.is_not_a_log() => {
                Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error)
            }
            other => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, other),
        });
        // What was read before an error is kept too.
        let is_due = !self.more && !matches!(taken, Ok(ImportOutcome::Recording(_)));
        let rebuilt = if is_due { Finish.execute(graph, policy) } else { Ok(Vec::new()) };
        let mut imported = match taken? {
            ImportOutcome::Recording(done) => Imported::of_recording(done),
            ImportOutcome::External(done) => Imported::of_sensor(done),
        };
        imported.count_edges(&rebuilt?);
        if self.no_redact && !policy.redaction.skips_built_in {
            imported.warnings.push(STILL_REDACTED.to_owned());
        }
        Ok(imported)
    }
}

/// It ends with an error once nothing has come for `patience`.
fn until_silent(body: Body, patience: Duration) -> Body {
    let pieces = futures_util::stream::try_unfold(body.into_data_stream(), move |rest| {
        next_piece(rest, patience)
    });
    Body::from_stream(pieces)
}

async fn next_piece(
    mut rest: BodyDataStream,
    patience: Duration,
) -> io::Result<Option<(Bytes, BodyDataStream)>> {
    let next = tokio::time::timeout(patience, rest.try_next()).await;
    let next = next.map_err(|_| io::Error::other(format!("nothing came for {patience:?}")))?;
    Ok(next.map_err(io::Error::other)?.map(|piece| (piece, rest)))
}

pub(crate) async fn of_owner(
    State(service): State<Arc<AppState>>,
    Given(order): Given<Import>,
    body: Body,
) -> Result<Json<Imported>, Problem> {
    let mut log =
        SyncIoBridge::new(StreamReader::new(body.into_data_stream().map_err(io::Error::other)));
    let (graph, turn) = (service.desk.graph.clone(), service.imports.clone().acquire_owned().await);
    let intake = service.fleet.intake.clone();
    let work = move || {
        let (_turn, done) = (turn, order.run(&graph, &intake.policy, &mut log));
        // A client that is cut off while it sends would not learn why.
        let _ = io::copy(&mut log.take(MAX_UNREAD_BYTES), &mut io::sink());
        done
    };
    let done = spawn_blocking(work).await;
    service.desk.hasten().await;
    Ok(Json(done??))
}

/// Import a log of any known format, compressed or not.
#[utoipa::path(
    post, path = "/api/v1/imports", params(Import),
    request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 200, description = "What the log held", body = Imported)),
)]
pub(crate) async fn import(
    service: State<Arc<AppState>>,
    Given(order): Given<Import>,
    body: Body,
) -> Result<Json<Imported>, Problem> {
    let body = until_silent(body, MAX_SILENCE);
    of_owner(service, Given(Import { is_collected: false, ..order }), body).await
}

/// Bring the graph up to date, after imports with `more`.
#[utoipa::path(
    post, path = "/api/v1/imports/finish",
    responses((status = 200, description = "What has changed", body = Vec<Rebuilt>)),
)]
pub(crate) async fn finish(
    State(service): State<Arc<AppState>>,
) -> Result<Json<Vec<Rebuilt>>, Problem> {
    orders::obey(State(service), Json(Finish)).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_that_goes_silent_is_ended() {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let read = |body: Body| {
            runtime.block_on(axum::body::to_bytes(until_silent(body, Duration::ZERO), 100))
        };
        assert_eq!(read(Body::from("a line")).unwrap(), "a line");
        let silent = Body::from_stream(futures_util::stream::pending::<io::Result<Bytes>>());
        assert!(read(silent).unwrap_err().to_string().contains("nothing came for"));
    }
}
