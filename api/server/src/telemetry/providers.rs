//! Where signals go, as the standard `OTEL_` variables say.

use std::env;

use opentelemetry_otlp::{LogExporter, MetricExporter, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus::Registry;

pub(super) const NAME: &str = "backtrail";

pub(super) struct Providers {
    pub metrics: SdkMeterProvider,
    pub traces: Option<SdkTracerProvider>,
    pub logs: Option<SdkLoggerProvider>,
    pub registry: Registry,
}

fn variable(name: &str) -> Option<String> {
    env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty())
}

/// Unlike the standard's default, nothing is sent until an endpoint or an exporter is named.
fn is_wanted(signal: &str) -> Result<bool, String> {
    let otlp = |name| {
        variable(&format!("EXPORTER_OTLP_{signal}_{name}"))
            .or(variable(&format!("EXPORTER_OTLP_{name}")))
    };
    let is_wanted = match variable(&format!("{signal}_EXPORTER")).as_deref() {
        _ if variable("SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) => false,
        None => otlp("ENDPOINT").is_some(),
        Some("otlp") => true,
        Some("none") => false,
        Some("prometheus") if signal == "METRICS" => false,
        Some(other) => {
            return Err(format!("OTEL_{signal}_EXPORTER is {other:?}; give otlp or none"));
        }
    };
    match otlp("PROTOCOL").filter(|protocol| is_wanted && protocol != "http/protobuf") {
        Some(other) => Err(format!(
            "the OTLP protocol is {other:?}; give http/protobuf, which collectors take on port 4318"
        )),
        None => Ok(is_wanted),
    }
}

impl Providers {
    pub fn from_environment() -> Result<Self, String> {
        backtrail_protocol::tls::install_crypto_provider();
        let failure =
            |error: &dyn ToString| format!("cannot send telemetry: {}", error.to_string());
        let version = opentelemetry::KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
        let mut resource = Resource::builder().with_attribute(version);
        if variable("SERVICE_NAME")
            .or(variable("RESOURCE_ATTRIBUTES").filter(|it| it.contains("service.name=")))
            .is_none()
        {
            resource = resource.with_service_name(NAME);
        }
        let (resource, registry) = (resource.build(), Registry::new());

        let scraped = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .scope_info_enabled(false)
            .without_target_info();
        let scraped = scraped.build().map_err(|error| failure(&error))?;
        let mut metrics =
            SdkMeterProvider::builder().with_resource(resource.clone()).with_reader(scraped);
        if is_wanted("METRICS")? {
            metrics = metrics.with_periodic_exporter(
                MetricExporter::builder().with_http().build().map_err(|error| failure(&error))?,
            );
        }
        let spans = is_wanted("TRACES")?.then(|| SpanExporter::builder().with_http().build());
        let traces = spans.transpose().map_err(|error| failure(&error))?.map(|exporter| {
            SdkTracerProvider::builder()
                .with_resource(resource.clone())
                .with_batch_exporter(exporter)
                .build()
        });
        let records = is_wanted("LOGS")?.then(|| LogExporter::builder().with_http().build());
        let logs = records.transpose().map_err(|error| failure(&error))?.map(|exporter| {
            SdkLoggerProvider::builder()
                .with_resource(resource)
                .with_batch_exporter(exporter)
                .build()
        });
        Ok(Self { metrics: metrics.build(), traces, logs, registry })
    }

    /// Sends what is waiting. A collector that is away holds it up for some seconds.
    pub fn shut_down(&self) {
        std::thread::scope(|threads| {
            threads.spawn(|| self.traces.as_ref().map(SdkTracerProvider::shutdown));
            threads.spawn(|| self.logs.as_ref().map(SdkLoggerProvider::shutdown));
            let _ = self.metrics.shutdown();
        });
    }
}
