//! Tests `backtrail serve`: its routes answer as the commands do, its errors are problem documents,
//! and commands reach a served store through the server.
//!
//! A *problem document* is an error in the JSON form of RFC 9457. A `Fixture` starts with the
//! source files `a` to `d`, each of which holds its own name. In scripts, `$B` is the `backtrail`
//! binary.

use backtrail_tests::{DEMO_LOG, Fixture, Response, Server};
use serde_json::Value;

#[test]
fn the_routes_answer_as_the_commands_do() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], "cat a > x; cat x b > out");
    let [a, out] = ["a", "out"].map(|name| fixture.path(name));
    let id = fixture.search("file:x")[0]["id"].as_str().unwrap().to_owned();
    // Each case is a route and the command that must give the same answer.
    let cases = [
        (format!("trace/back?target=file:{out}&view=story&at=now"), "back out --view story"),
        (format!("trace/forward?target={a}&max-nodes=2"), "forward a --max-nodes 2"),
        (
            format!("trace/back?target={out}&exclude=x&exclude=/usr"),
            "back out --exclude x --exclude /usr",
        ),
        (format!("trace/story?target=id:{id}"), "story x"),
        (format!("trace/path?from={a}&to={out}"), "path a out"),
        ("search?query=exe:cat&query=arg:b&limit=1".to_owned(), "search exe:cat arg:b --limit 1"),
        (format!("nodes/{id}?limit=2"), "show x --limit 2"),
    ];
    let run_command = |command: &str, flags: &[&str]| {
        fixture.json(&[&command.split(' ').collect::<Vec<_>>(), flags].concat())
    };
    let without_server: Vec<_> =
        cases.iter().map(|(_, command)| run_command(command, &[])).collect();
    assert_eq!(
        fixture.file_names_in(&without_server[4]),
        ["a", "out", "x"].map(str::to_owned).into()
    );

    let server = Server::start(&fixture);
    for ((route, command), expected) in cases.iter().zip(without_server) {
        let Response { status, content_type, body } = server.get(route, &["--compressed"]);
        assert_eq!((status, &*content_type, &body), (200, "application/json", &expected));
        assert_eq!(run_command(command, &[]), expected);
        let token = &server.token;
        let url = &server.url;
        let remote = format!(
            "BACKTRAIL_TOKEN={token} $B {command} --server {url} --data nowhere --format json"
        );
        assert_eq!(
            serde_json::from_slice::<Value>(&fixture.shell(&remote).stdout).unwrap(),
            expected
        );
    }
    let (route, _) = &cases[0];
    let compressed = server.fetch(&format!("/api/v1/{route}"), &["-H", "Accept-Encoding: gzip"]);
    // These bytes are gzip's magic number.
    assert!(compressed.body.starts_with(b"\x1f\x8b"));
    for format in ["opm", "prov", "dot", "csv", "markdown"] {
        let Response { body, .. } =
            server.fetch(&format!("/api/v1/trace/back?target={out}&format={format}"), &[]);
        assert_eq!(
            String::from_utf8(body).unwrap(),
            fixture.run(&["back", "out", "--format", format])
        );
    }
}

#[test]
fn every_parameter_of_the_document_is_taken_and_no_value_is_a_server_error() {
    let fixture = Fixture::default();
    fixture.run(&["import", DEMO_LOG]);
    let server = Server::start(&fixture);
    let document: Value = serde_json::from_slice(&server.fetch("/openapi.json", &[]).body).unwrap();
    let paths = document["paths"].as_object().unwrap();
    let id = &fixture.search("exe:tar")[0]["id"];
    assert!(paths.len() >= 10);
    for (path, item) in paths.iter().filter(|(_, item)| item["get"].is_object()) {
        let parameters = item["get"]["parameters"].as_array().into_iter().flatten();
        let parameters: Vec<_> =
            parameters.filter(|parameter| parameter["in"] == "query").collect();
        let example_of = |parameter: &&Value| {
            format!(
                "{}={}&",
                parameter["name"].as_str().unwrap(),
                parameter["example"].as_str().unwrap()
            )
        };
        let required: String = parameters
            .iter()
            .filter(|parameter| parameter["required"] == true)
            .map(example_of)
            .collect();
        let url = format!("{}?{required}", path.replace("{id}", id.as_str().unwrap()));
        // The id is a node's, so the catalog has no item by it.
        let is_catalog_item = path.contains("{id}") && !path.contains("nodes");
        assert_eq!(
            server.fetch(&url, &[]).status,
            if is_catalog_item { 404 } else { 200 },
            "{url}"
        );
        for name in parameters.iter().map(|parameter| parameter["name"].as_str().unwrap()) {
            for value in ["0", "18446744073709551615", "%ff%00*"] {
                let Response { status, body, .. } =
                    server.fetch(&format!("{url}{name}={value}"), &[]);
                let is_unknown = String::from_utf8_lossy(&body).contains("unknown field");
                assert!(
                    matches!(status / 100, 2 | 4) && !is_unknown,
                    "{url}{name}={value}: {status}"
                );
            }
        }
    }
}

#[test]
fn errors_are_problems() {
    let fixture = Fixture::default();
    let server = Server::start(&fixture);
    for (route, flags, status) in [
        ("trace/back?target=/nowhere", &[][..], 404),
        ("trace/back", &[], 400),
        ("trace/back?target=/x&at=never", &[], 400),
        ("trace/back?target=/x&since=now", &[], 400),
        ("trace/back?target=/x&att=now", &[], 400),
        ("trace/back?target=/x&max-memory=9GB", &[], 400),
        ("../../owner/prune", &["-X", "POST"], 404),
        ("elsewhere", &[], 404),
        ("trace/back?target=/x", &["-X", "POST"], 405),
    ] {
        let response = server.get(route, flags);
        assert_eq!(response.status, status, "{route}");
        assert_eq!(response.content_type, "application/problem+json", "{route}");
        assert!(response.body["status"] == status && response.body["detail"].is_string());
    }
}

#[test]
fn a_start_that_fails_leaves_the_sign_in_link_to_the_next() {
    let fixture = Fixture::default();
    let failed = fixture.shell("$B serve --listen 127.0.0.1:0 --seal-key missing");
    assert!(String::from_utf8(failed.stderr).unwrap().contains("cannot use the key"));
    assert!(Server::start(&fixture).sign_in.is_some());
}

#[test]
fn commands_write_to_a_served_store_through_its_server() {
    let fixture = Fixture::default();
    fixture.record_shell(&["-o", "log"], "cat a > out");
    let server = Server::start(&fixture);
    let refusal = fixture.shell("$B import --host other /bin/sh - < log");
    assert!(
        !refusal.status.success()
            && String::from_utf8(refusal.stderr).unwrap().contains("no event in a known format")
    );
    fixture.record_shell(&[], "cat b > more");
    assert_eq!([fixture.traced_sources("out"), fixture.traced_sources("more")], ["a", "b"]);
    assert_eq!(server.get("hosts", &[]).body["hosts"].as_array().unwrap().len(), 2);
    let error = fixture.shell_stderr("$B serve --listen 127.0.0.1:0");
    assert!(error.contains("locked by another backtrail; stop"), "{error}");

    drop(server);
    fixture.run(&["import", "log"]);
    let error = fixture.shell_stderr("$B serve --listen 192.0.2.1:7447");
    assert!(error.contains("choose another address"));
}
