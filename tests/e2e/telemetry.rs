//! What the server sends over OTLP, and shows Prometheus.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Sender};
use std::thread;

use backtrail_tests::{Cgroup, Network, Scene, wait_until};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

const TRACE: u128 = 0x0af7_6519_16cd_43dd_8448_eb21_1c80_319c;
const PARENT: u64 = 0xb7ad_6b71_6920_3331;

/// Passes on the head and the body of each request.
fn collect(stream: TcpStream, received: &Sender<(String, Vec<u8>)>) -> Option<()> {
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
        received.send((head, body)).ok()?;
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").ok()?;
    }
}

#[test]
fn traces_metrics_and_logs_go_out_without_recorded_text() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let network = Network::new(&scene);
    let (collector, (sender, received)) =
        (TcpListener::bind("127.0.0.1:4318").unwrap(), mpsc::channel());
    thread::spawn(move || {
        for stream in collector.incoming() {
            let sender = sender.clone();
            thread::spawn(move || collect(stream.unwrap(), &sender));
        }
    });
    let mut serve = scene.backtrail(&[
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
    let server = backtrail_tests::Server::as_configured(&scene, serve);
    let _agent = network.agent("", "state", &format!("--host one --cgroup {}", cgroup.path()));
    assert!(
        network
            .start_in(
                &cgroup,
                "",
                "dd if=/dev/zero bs=1 count=9 status=none | dd bs=1 of=confidential status=none"
            )
            .wait()
            .unwrap()
            .success()
    );
    let (parent, route) = (
        format!("traceparent: 00-{TRACE:032x}-{PARENT:016x}-01"),
        format!("trace/back?target={}", scene.path("confidential")),
    );
    wait_until("it can be traced", || server.get(&route, &["-H", &parent]).0.starts_with("200"));
    server.fetch("/confidential", &["-X", "CONFIDENTIAL"]);

    let scraped = String::from_utf8(server.fetch_as("", "/metrics", &[]).1).unwrap();
    let value = |start: &str| {
        let line = scraped
            .lines()
            .find(|line| line.starts_with(start))
            .unwrap_or_else(|| panic!("{start} in {scraped}"));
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
        counted.iter().all(|name| value(name) > 0.0) && value("backtrail_kernel_lost_total") == 0.0,
        "{scraped}"
    );
    assert!(
        scraped.contains("http_route=\"/api/v1/trace/back\"")
            && !scraped.to_lowercase().contains("confidential")
    );
    let rules = include_str!("../../packaging/prometheus/rules.yml");
    let words = rules.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    for name in
        words.filter(|word| word.starts_with("backtrail_") || word.starts_with("http_server"))
    {
        value(name);
    }

    assert!(server.stop());
    let all = Vec::from_iter(received.try_iter());
    assert!(all.iter().all(|(head, body)| {
        let text = String::from_utf8_lossy(body).to_lowercase();
        head.contains("x-tenant: blue")
            && text.contains("trail-7")
            && !text.contains("confidential")
    }));
    let bodies = |path| {
        all.iter().filter(move |(head, _)| head.starts_with(path)).map(|(_, body)| &body[..])
    };
    let spans = bodies("POST /v1/traces")
        .flat_map(|body| ExportTraceServiceRequest::decode(body).unwrap().resource_spans);
    let span = spans
        .flat_map(|it| it.scope_spans)
        .flat_map(|it| it.spans)
        .find(|span| span.name == "GET /api/v1/trace/back")
        .unwrap();
    assert_eq!(
        (span.trace_id, span.parent_span_id),
        (TRACE.to_be_bytes().into(), PARENT.to_be_bytes().into())
    );
    let metrics = bodies("POST /v1/metrics")
        .flat_map(|body| ExportMetricsServiceRequest::decode(body).unwrap().resource_metrics);
    let names = Vec::from_iter(
        metrics.flat_map(|it| it.scope_metrics).flat_map(|it| it.metrics).map(|metric| metric.name),
    );
    for name in [
        "backtrail.kernel.lost",
        "backtrail.suppressed",
        "backtrail.spool",
        "backtrail.ingest.lag",
        "http.server.request.duration",
    ] {
        assert!(names.iter().any(|it| it == name), "{name} in {names:?}");
    }
    let logs = bodies("POST /v1/logs")
        .flat_map(|body| ExportLogsServiceRequest::decode(body).unwrap().resource_logs);
    let events = logs
        .flat_map(|it| it.scope_logs)
        .flat_map(|it| it.log_records)
        .map(|record| record.event_name);
    assert_eq!(Vec::from_iter(events), ["server.started", "agent.enrolled", "server.stopped"]);
}
