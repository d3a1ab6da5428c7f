//! Traces, metrics and logs. None of them has recorded text, or what anyone has asked.

mod instruments;
mod providers;
pub(crate) mod requests;

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use axum::http::StatusCode;
use backtrail_graph::Graph;
use backtrail_ingest::{Observer, Progress};
use opentelemetry::KeyValue;
use opentelemetry::logs::{LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::logs::SdkLogger;
use opentelemetry_sdk::trace::SdkTracer;
use parking_lot::Mutex;

use self::instruments::{Instruments, OUTCOMES};
use self::providers::{NAME, Providers};
use crate::fleet::Fleet;

/// A full disk fails every upload.
const TROUBLE_EVERY: Duration = Duration::from_secs(10);

pub struct Telemetry {
    providers: Providers,
    instruments: Instruments,
    tracer: Option<SdkTracer>,
    logger: Option<SdkLogger>,
    last_trouble: Mutex<Option<Instant>>,
}

impl Telemetry {
    pub fn from_environment() -> Result<Arc<Self>, String> {
        let providers = Providers::from_environment()?;
        Ok(Arc::new(Self {
            instruments: Instruments::new(&providers.metrics.meter(NAME)),
            tracer: providers.traces.as_ref().map(|provider| provider.tracer(NAME)),
            logger: providers.logs.as_ref().map(|provider| provider.logger(NAME)),
            last_trouble: Mutex::default(),
            providers,
        }))
    }

    pub(crate) fn observe(&self, fleet: &Arc<Fleet>, graph: Graph) {
        instruments::observe(&self.providers.metrics.meter(NAME), &Arc::downgrade(fleet), graph);
    }

    pub(crate) fn event(&self, name: &'static str, host: Option<&str>) {
        let Some(logger) = &self.logger else { return };
        let (mut record, is_bad) =
            (logger.create_log_record(), matches!(name, "agent.silent" | "server.trouble"));
        record.set_timestamp(SystemTime::now());
        record.set_event_name(name);
        record.set_body(name.into());
        record.set_severity_number(if is_bad { Severity::Warn } else { Severity::Info });
        record.add_attributes(host.map(|host| ("backtrail.host", host.to_owned())));
        logger.emit(record);
    }

    /// With the status of its problem, if it had one.
    pub(crate) fn upload(&self, failure: Option<u16>) {
        let outcome = match failure {
            None => 0,
            Some(status) if status == StatusCode::TOO_MANY_REQUESTS => 1,
            Some(..500) => 2,
            Some(_) => 3,
        };
        self.instruments.uploads.add(1, &[KeyValue::new("outcome", OUTCOMES[outcome])]);
    }

    pub(crate) fn uploaded(&self, bytes: u64) {
        self.instruments.uploaded.add(bytes, &[]);
    }

    /// In Prometheus's text format.
    pub(crate) fn scrape(&self) -> String {
        prometheus::TextEncoder::new()
            .encode_to_string(&self.providers.registry.gather())
            .unwrap_or_default()
    }

    pub(crate) fn shut_down(&self) {
        self.providers.shut_down();
    }
}

impl Observer for Telemetry {
    fn report_progress(&self, more: &Progress) {
        // A hostile log can claim any number, and the sums would wrap.
        let (Instruments { records, lost, syscalls, suppressed, lag, .. }, most) =
            (&self.instruments, u32::MAX.into());
        for (counter, count) in
            [(records, more.records), (lost, more.lost), (syscalls, more.syscalls)]
        {
            counter.add(count.min(most), &[]);
        }
        for &(reason, count) in more.suppressed.iter().filter(|(_, count)| *count > 0) {
            suppressed.add(count.min(most), &[KeyValue::new("reason", reason)]);
        }
        if let Some(ns) = more.lag_ns {
            lag.record(ns as f64 / 1e9, &[]);
        }
    }

    /// Its text goes only to standard error.
    fn report_error(&self, what: &dyn Display) {
        let last = &mut *self.last_trouble.lock();
        if last.is_none_or(|time| time.elapsed() > TROUBLE_EVERY) {
            *last = Some(Instant::now());
            crate::warn(&what);
            self.event("server.trouble", None);
        }
    }
}
