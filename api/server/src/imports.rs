//! Importing one log into the store: the parameters, the import itself, and its summary. Both the
//! REST routes and `backtrail import` use it.
//!
//! Another sensor's log first goes into its host's *journal* of stored events. A *replay* then
//! turns the journal into the graph.

use std::io::Read;

use axum::http::StatusCode;
use backtrail_graph::text::escape;
use backtrail_graph::{Graph, SourceOrigin, Span};
use backtrail_ingest::{
    DateOptions, Error, ExternalLogSummary, ImportOutcome, ImportedRecording, Policy,
    RedactionSettings,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Problem;
use crate::admin::AdminCommand;

/// The value of [`ImportSummary::format`] for Backtrail's own logs.
pub const RECORDING_FORMAT: &str = "btl";
const MAX_HOST_BYTES: usize = 255;
const STILL_REDACTED: &str =
    "secrets were redacted all the same, since the server does not run with --no-redact";

/// The query parameters of an import. The log itself is the request's body.
#[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[into_params(parameter_in = Query)]
pub struct ImportParams {
    /// The host to attribute the log to. The default is the host that the log names, or else
    /// `localhost`.
    pub host: Option<String>,
    /// The time zone of the local times that `ausearch -i` prints, such as `Europe/Paris` or
    /// `+02:00`.
    pub timezone: Option<String>,
    /// The order of day, month and year in a date such as 05/06/2019: `dmy`, `mdy` or `ymd`.
    pub date_order: Option<String>,
    /// The name of a further flag or variable whose value is redacted from command lines. Repeat
    /// the parameter for each name.
    pub redact: Vec<String>,
    /// Whether to turn the built-in redaction rules off. This has an effect only on a server that
    /// runs with `--no-redact`. The default is false.
    pub no_redact: bool,
    /// Whether more logs follow. If so, the graph is brought up to date only once, by
    /// `POST /api/v1/imports/finish`. The default is false.
    pub more: bool,
    /// Whether Backtrail recorded the log into this very store. Only the store's owner may say so.
    #[serde(skip_serializing_if = "is_false")]
    #[param(ignore)]
    pub is_collected: bool,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

/// The summary of one imported log.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Imported)]
pub struct ImportSummary {
    /// The detected format: `btl`, `auditd`, `laurel`, `auditbeat`, `tetragon` or `tracee`. If the
    /// log mixes several, they are joined by `+`.
    pub format: String,
    /// The first of `hosts`.
    pub host: String,
    /// The hosts whose events the log contains.
    pub hosts: Vec<String>,
    /// The start of the time that the log covers, in RFC 3339.
    pub start: Option<String>,
    /// The end of the time that the log covers, in RFC 3339.
    pub end: Option<String>,
    /// The number of events that were used.
    pub events: u64,
    /// The number of used events that the store did not have before.
    pub new_events: u64,
    /// The lines that were not used, grouped by reason.
    pub skipped: Vec<SkippedLines>,
    /// The same number as `events`.
    pub records: u64,
    /// The number of edges made from a `.btl` log. For another sensor's log, it counts the edges
    /// from all logs of its hosts, and is 0 until the graph has been brought up to date.
    pub edges: u64,
    /// The number of events that the collector lost while it recorded.
    pub lost: u64,
    /// Whether the store had the whole log already.
    pub already_imported: bool,
    /// The byte offsets at which a `.btl` log could not be read.
    pub damage: Vec<u64>,
    /// A description of each part of the log that could not be read.
    pub faults: Vec<String>,
    /// Other things to know about the import.
    pub warnings: Vec<String>,
}

/// The lines of a log that were skipped for one reason.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Skipped)]
pub struct SkippedLines {
    /// Why the lines were skipped.
    pub reason: String,
    /// The number of lines.
    pub count: u64,
    /// The numbers of the first few skipped lines, counted from 1.
    pub lines: Vec<u64>,
}

/// The part of the graph that was built from one sensor's logs of one host.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Rebuilt)]
pub struct ReplaySummary {
    /// The name of the host.
    pub host: String,
    /// The name of the sensor.
    pub sensor: String,
    /// The number of edges.
    pub edges: u64,
    /// The number of gaps, which are times for which data is missing.
    pub gaps: usize,
}

/// Brings the graph up to date, by replaying the journals that imports have added to.
#[derive(Serialize, Deserialize)]
pub struct FinishImports;

impl AdminCommand for FinishImports {
    type Reply = Vec<ReplaySummary>;
    const ROUTE: &str = "/api/v1/imports/finish";

    fn execute(self, graph: &Graph, policy: &Policy) -> backtrail_graph::Result<Self::Reply> {
        graph.refresh()?;
        let replays = backtrail_ingest::replay(graph, policy)?;
        let summaries = replays.into_iter().map(|replay| ReplaySummary {
            host: escape(replay.host.as_bytes()),
            sensor: replay.sensor.to_string(),
            edges: replay.edges,
            gaps: replay.gaps,
        });
        Ok(summaries.collect())
    }
}

impl ImportSummary {
    /// Fills in the fields that do not depend on the kind of log.
    fn new(format: String, hosts: &[String], span: Option<Span>, events: u64) -> Self {
        let hosts: Vec<_> = hosts.iter().map(|host| escape(host.as_bytes())).collect();
        Self {
            format,
            host: hosts.first().cloned().unwrap_or_default(),
            hosts,
            start: span.map(|span| span.start.to_string()),
            end: span.map(|span| span.end.to_string()),
            events,
            records: events,
            ..Self::default()
        }
    }

    fn from_recording(recording: ImportedRecording) -> Self {
        let log = &recording.summary;
        let format = RECORDING_FORMAT.to_owned();
        Self {
            new_events: if recording.was_already_imported { 0 } else { log.records },
            edges: recording.edges,
            lost: log.lost,
            already_imported: recording.was_already_imported,
            damage: log.damage.iter().map(|damage| damage.offset).collect(),
            faults: log.damage.iter().map(ToString::to_string).collect(),
            ..Self::new(format, &[recording.host], Some(recording.span), log.records)
        }
    }

    fn from_external_log(log: ExternalLogSummary) -> Self {
        let formats: Vec<_> = log.formats.iter().map(ToString::to_string).collect();
        let hosts: Vec<_> = log.hosts.into_iter().collect();
        let skipped = log.stats.skipped.into_iter().map(|(reason, skipped)| SkippedLines {
            reason: reason.to_owned(),
            count: skipped.count,
            lines: skipped.lines,
        });
        let new_events = log.new_events.min(log.events);
        Self {
            new_events,
            already_imported: new_events == 0,
            skipped: skipped.collect(),
            faults: log.read_error.into_iter().collect(),
            warnings: log.warning.into_iter().collect(),
            ..Self::new(formats.join("+"), &hosts, log.span, log.events)
        }
    }

    /// Adds the edges that replays have made for this log's hosts. A recording is never replayed.
    pub fn add_replayed_edges(&mut self, replays: &[ReplaySummary]) {
        if self.format == RECORDING_FORMAT {
            return;
        }
        let of_own_hosts = replays.iter().filter(|replay| self.hosts.contains(&replay.host));
        self.edges += of_own_hosts.map(|replay| replay.edges).sum::<u64>();
    }
}

impl ImportParams {
    fn redaction(&self) -> RedactionSettings {
        RedactionSettings { names: self.redact.clone(), skips_built_in: self.no_redact }
    }

    /// Checks the parameters, and returns the options for reading local times.
    pub fn validate(&self) -> Result<DateOptions, Problem> {
        if self.host.as_ref().is_some_and(|host| host.len() > MAX_HOST_BYTES) {
            let detail = format!("a host's name has at most {MAX_HOST_BYTES} bytes");
            return Err(Problem::bad_request(detail));
        }
        DateOptions::parse(self.timezone.as_deref(), self.date_order.as_deref())
            .map_err(Problem::bad_request)
    }

    /// Imports a log of any known format, and blocks until that is done.
    ///
    /// A problem with a 4xx status is about the log, and any other is about the store. The
    /// parameters can add to the redaction of `policy`, and never take from it.
    pub fn import(
        &self,
        graph: &Graph,
        policy: &Policy,
        log: impl Read,
    ) -> Result<ImportSummary, Problem> {
        let import = backtrail_ingest::Import {
            policy: policy.tightened(&self.redaction()),
            origin: if self.is_collected { SourceOrigin::Collector } else { SourceOrigin::Import },
            host: self.host.as_deref().filter(|host| !host.is_empty()),
            dates: self.validate()?,
        };
        let outcome = import.run_any_format(graph, log).map_err(|error| match error {
            Error::Store(error) => Problem::from(error),
            Error::Sensor(error) if error.is_not_a_log() => {
                Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error)
            }
            other => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, other),
        });
        // The replay also runs after an error, because the events before that have been journalled.
        let needs_replay = !self.more && !matches!(outcome, Ok(ImportOutcome::Recording(_)));
        let replays =
            if needs_replay { FinishImports.execute(graph, policy) } else { Ok(Vec::new()) };
        let mut summary = match outcome? {
            ImportOutcome::Recording(recording) => ImportSummary::from_recording(recording),
            ImportOutcome::External(log) => ImportSummary::from_external_log(log),
        };
        summary.add_replayed_edges(&replays?);
        if self.no_redact && !policy.redaction.skips_built_in {
            summary.warnings.push(STILL_REDACTED.to_owned());
        }
        Ok(summary)
    }
}
