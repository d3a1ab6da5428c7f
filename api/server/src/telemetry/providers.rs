//! Builds the OpenTelemetry providers. Metrics always go to the Prometheus registry behind
//! `/metrics`, and each signal also goes out over OTLP if the standard `OTEL_` variables say so.

use std::env;
use std::fmt::Display;

use anyhow::{Result, anyhow, bail};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{LogExporter, MetricExporter, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus::Registry;

/// The default name of the service, and the name of the instrumentation scope.
pub(super) const SERVICE_NAME: &str = "backtrail";

pub(super) struct Providers {
    pub metrics: SdkMeterProvider,
    pub traces: Option<SdkTracerProvider>,
    pub logs: Option<SdkLoggerProvider>,
    pub prometheus: Registry,
}

/// Returns the value of the variable `OTEL_{name}`. An empty value counts as unset.
fn otel_var(name: &str) -> Option<String> {
    env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty())
}

/// Returns whether to export a signal over OTLP. `signal` is `METRICS`, `TRACES` or `LOGS`.
///
/// Unlike in the specification, nothing is sent until an endpoint or an exporter is named.
fn is_exported(signal: &str) -> Result<bool> {
    if otel_var("SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    let otlp_setting = |name| {
        otel_var(&format!("EXPORTER_OTLP_{signal}_{name}"))
            .or_else(|| otel_var(&format!("EXPORTER_OTLP_{name}")))
    };
    let is_exported = match otel_var(&format!("{signal}_EXPORTER")).as_deref() {
        None => otlp_setting("ENDPOINT").is_some(),
        Some("otlp") => true,
        Some("none") => false,
        Some("prometheus") if signal == "METRICS" => false,
        Some(other) => bail!("OTEL_{signal}_EXPORTER is {other:?}; give otlp or none"),
    };
    if is_exported
        && let Some(protocol) = otlp_setting("PROTOCOL")
        && protocol != "http/protobuf"
    {
        bail!(
            "the OTLP protocol is {protocol:?}; \
             give http/protobuf, which collectors take on port 4318"
        );
    }
    Ok(is_exported)
}

/// Describes this process. Its service name is the default one unless a variable gives another.
fn resource() -> Resource {
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let builder = Resource::builder().with_attribute(version);
    let is_named = otel_var("SERVICE_NAME").is_some()
        || otel_var("RESOURCE_ATTRIBUTES").is_some_and(|list| list.contains("service.name="));
    if is_named { builder.build() } else { builder.with_service_name(SERVICE_NAME).build() }
}

fn exporter_error(error: impl Display) -> anyhow::Error {
    anyhow!("cannot send telemetry: {error}")
}

impl Providers {
    pub fn from_environment() -> Result<Self> {
        backtrail_protocol::tls::install_crypto_provider();
        let resource = resource();
        let prometheus = Registry::new();
        let prometheus_reader = opentelemetry_prometheus::exporter()
            .with_registry(prometheus.clone())
            .scope_info_enabled(false)
            .without_target_info()
            .build()
            .map_err(exporter_error)?;
        let mut metrics = SdkMeterProvider::builder()
            .with_resource(resource.clone())
            .with_reader(prometheus_reader);
        if is_exported("METRICS")? {
            let exporter = MetricExporter::builder().with_http().build().map_err(exporter_error)?;
            metrics = metrics.with_periodic_exporter(exporter);
        }

        let mut traces = None;
        if is_exported("TRACES")? {
            let exporter = SpanExporter::builder().with_http().build().map_err(exporter_error)?;
            let builder = SdkTracerProvider::builder().with_resource(resource.clone());
            traces = Some(builder.with_batch_exporter(exporter).build());
        }

        let mut logs = None;
        if is_exported("LOGS")? {
            let exporter = LogExporter::builder().with_http().build().map_err(exporter_error)?;
            let builder = SdkLoggerProvider::builder().with_resource(resource);
            logs = Some(builder.with_batch_exporter(exporter).build());
        }
        Ok(Self { metrics: metrics.build(), traces, logs, prometheus })
    }

    /// Sends what is still queued. An unreachable collector holds each signal up for some seconds,
    /// so the three shut down in parallel.
    pub fn shut_down(&self) {
        std::thread::scope(|scope| {
            scope.spawn(|| self.traces.as_ref().map(SdkTracerProvider::shutdown));
            scope.spawn(|| self.logs.as_ref().map(SdkLoggerProvider::shutdown));
            let _ = self.metrics.shutdown();
        });
    }
}
