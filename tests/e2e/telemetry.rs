//! Tests the server's own telemetry: the traces, metrics and logs that it exports over OTLP, and
//! the metrics that Prometheus scrapes. None of it may contain recorded text.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use backtrail_tests::{Cgroup, Fixture, Network, Server, wait_until};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

// These are the ids that the test sends in a W3C `traceparent` header. Here a trace is
// OpenTelemetry's, and not a query of the graph.
const TRACE_ID: u128 = 0x0af7_6519_16cd_43dd_8448_eb21_1c80_319c;
const PARENT_SPAN_ID: u64 = 0xb7ad_6b71_6920_3331;

/// One HTTP request that the server has sent to the OTLP collector.
struct Export {
    /// The request line and the headers.
    head: String,
    body: Vec<u8>,
}

/// Starts a fake OTLP collector on the standard port, and returns the channel of its requests.
fn start_otlp_collector() -> Receiver<Export> {
    let listener = TcpListener::bind("127.0.0.1:4318").unwrap();
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        for stream in listener.incoming() {
            let sender = sender.clone();
            thread::spawn(move || serve_connection(stream.unwrap(), &sender));
        }
    });
    receiver
}

/// Accepts each request on a connection, and passes it on. Returns `None` when the connection ends.
fn serve_connection(stream: TcpStream, received: &Sender<Export>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            stream.read_line(&mut head).ok().filter(|&len| len > 0)?;
        }
        let len =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
        let mut body = vec![0; len];
        stream.read_exact(&mut body).ok()?;
        received.send(Export { head, body }).ok()?;
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").ok()?;
    }
}

#[test]
fn traces_metrics_and_logs_go_out_without_recorded_text() {
    let fixture = Fixture::default();
    let cgroup = Cgroup::default();
    let network = Network::new(&fixture);
    let received = start_otlp_collector();
    let mut serve = fixture.backtrail(&[
        "serve",
        "--listen",
        "192.0.2.1:7447",
        "--tls-cert",
        "cert.pem",
        "--tls-key",
        "key.pem",
    ]);
    serve.env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318").env("NO_PROXY", "127.0.0.1");
    serve.env("OTEL_SERVICE_NAME", "trail-7").env("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=blue");
    let server = Server::as_configured(&fixture, serve);
    let _agent =
        network.start_agent("", "state", &format!("--host one --cgroup {}", cgroup.path()));
    network.run_in(
        &cgroup,
        "dd if=/dev/zero bs=1 count=9 status=none | dd bs=1 of=confidential status=none",
    );
    let traceparent = format!("traceparent: 00-{TRACE_ID:032x}-{PARENT_SPAN_ID:016x}-01");
    let route = format!("trace/back?target={}", fixture.path("confidential"));
    wait_until("the file can be traced", || {
        server.get(&route, &["-H", &traceparent]).status == 200
    });
    // An unknown path and method are a client's text too, and must not become labels.
    server.fetch("/confidential", &["-X", "CONFIDENTIAL"]);

    assert_prometheus_metrics(&server);
    assert!(server.stop());
    assert_otlp_exports(&received.try_iter().collect::<Vec<_>>());
}

/// Asserts that `/metrics` has counted the test's work, and has each metric that the packaged
/// alerting rules use.
fn assert_prometheus_metrics(server: &Server<'_>) {
    let scraped = String::from_utf8(server.fetch_as("", "/metrics", &[]).body).unwrap();
    let metric_value = |prefix: &str| {
        let line = scraped
            .lines()
            .find(|line| line.starts_with(prefix))
            .unwrap_or_else(|| panic!("{prefix} in {scraped}"));
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    let counted = [
        "backtrail_records_total",
        "backtrail_suppressed_total{reason=\"repeat\"}",
        "backtrail_ingest_lag_seconds_count",
        "backtrail_upload_bytes_total",
        "backtrail_store_bytes",
        "backtrail_agents{state=\"live\"}",
    ];
    assert!(
        counted.iter().all(|name| metric_value(name) > 0.0)
            && metric_value("backtrail_kernel_lost_total") == 0.0,
        "{scraped}"
    );
    assert!(
        scraped.contains("http_route=\"/api/v1/trace/back\"")
            && !scraped.to_lowercase().contains("confidential")
    );
    let rules = include_str!("../../packaging/prometheus/rules.yml");
    let words =
        rules.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    for name in
        words.filter(|word| word.starts_with("backtrail_") || word.starts_with("http_server"))
    {
        metric_value(name);
    }
}

/// Asserts that the exports have the configured service name and header, and the expected span,
/// metrics and events.
fn assert_otlp_exports(exports: &[Export]) {
    assert!(exports.iter().all(|Export { head, body }| {
        let text = String::from_utf8_lossy(body).to_lowercase();
        head.contains("x-tenant: blue")
            && text.contains("trail-7")
            && !text.contains("confidential")
    }));
    let bodies = |path| {
        exports
            .iter()
            .filter(move |export| export.head.starts_with(path))
            .map(|export| &export.body[..])
    };
    let spans = bodies("POST /v1/traces")
        .flat_map(|body| ExportTraceServiceRequest::decode(body).unwrap().resource_spans);
    let span = spans
        .flat_map(|resource| resource.scope_spans)
        .flat_map(|scope| scope.spans)
        .find(|span| span.name == "GET /api/v1/trace/back")
        .unwrap();
    assert_eq!(
        (span.trace_id, span.parent_span_id),
        (TRACE_ID.to_be_bytes().into(), PARENT_SPAN_ID.to_be_bytes().into())
    );
    let metrics = bodies("POST /v1/metrics")
        .flat_map(|body| ExportMetricsServiceRequest::decode(body).unwrap().resource_metrics);
    let names: Vec<_> = metrics
        .flat_map(|resource| resource.scope_metrics)
        .flat_map(|scope| scope.metrics)
        .map(|metric| metric.name)
        .collect();
    for name in [
        "backtrail.kernel.lost",
        "backtrail.suppressed",
        "backtrail.spool",
        "backtrail.ingest.lag",
        "http.server.request.duration",
    ] {
        assert!(names.iter().any(|exported| exported == name), "{name} in {names:?}");
    }
    let logs = bodies("POST /v1/logs")
        .flat_map(|body| ExportLogsServiceRequest::decode(body).unwrap().resource_logs);
    let events = logs
        .flat_map(|resource| resource.scope_logs)
        .flat_map(|scope| scope.log_records)
        .map(|record| record.event_name);
    assert_eq!(events.collect::<Vec<_>>(), ["server.started", "agent.enrolled", "server.stopped"]);
}
