//! The REST API.

use backtrail_tests::{Scene, Server};
use serde_json::Value;

#[test]
fn the_routes_answer_as_the_commands_do() {
    let scene = Scene::default();
    scene.record_shell(&[], "cat a > x; cat x b > out");
    let [a, out] = ["a", "out"].map(|name| scene.path(name));
    let id = scene.search("file:x")[0]["id"].as_str().unwrap().to_owned();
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
    let ask = |command: &str, flags: &[&str]| {
        scene.json(&[&Vec::from_iter(command.split(' ')), flags].concat())
    };
    let alone = Vec::from_iter(cases.iter().map(|(_, command)| ask(command, &[])));
    assert_eq!(scene.names(&alone[4]), ["a", "out", "x"].map(str::to_owned).into());

    let server = Server::start(&scene);
    for ((route, command), expected) in cases.iter().zip(alone) {
        assert_eq!(
            server.get(route, &["--compressed"]),
            ("200 application/json".to_owned(), expected.clone())
        );
        assert_eq!(ask(command, &[]), expected);
        let (token, url) = (&server.token, &server.url);
        let remote = format!(
            "BACKTRAIL_TOKEN={token} $B {command} --server {url} --data nowhere --format json"
        );
        assert_eq!(
            serde_json::from_slice::<Value>(&scene.shell(&remote).stdout).unwrap(),
            expected
        );
    }
    let zipped = server.fetch(&format!("/api/v1/{}", cases[0].0), &["-H", "Accept-Encoding: gzip"]);
    assert!(zipped.1.starts_with(b"\x1f\x8b"));
    for format in ["opm", "prov", "dot", "csv", "markdown"] {
        let (_, body) =
            server.fetch(&format!("/api/v1/trace/back?target={out}&format={format}"), &[]);
        assert_eq!(
            String::from_utf8(body).unwrap(),
            scene.run(&["back", "out", "--format", format])
        );
    }
}

#[test]
fn every_parameter_of_the_document_is_taken_and_no_value_is_a_server_error() {
    let scene = Scene::default();
    scene.run(&["import", concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/scripts/demo.btl")]);
    let server = Server::start(&scene);
    let document: Value = serde_json::from_slice(&server.fetch("/openapi.json", &[]).1).unwrap();
    let (paths, id) = (document["paths"].as_object().unwrap(), &scene.search("exe:tar")[0]["id"]);
    assert!(paths.len() >= 10);
    for (path, item) in paths.iter().filter(|(_, item)| item["get"].is_object()) {
        let all = item["get"]["parameters"].as_array().into_iter().flatten();
        let all = Vec::from_iter(all.filter(|parameter| parameter["in"] == "query"));
        let given = |p: &&Value| {
            format!("{}={}&", p["name"].as_str().unwrap(), p["example"].as_str().unwrap())
        };
        let required = String::from_iter(all.iter().filter(|p| p["required"] == true).map(given));
        let url = format!("{}?{required}", path.replace("{id}", id.as_str().unwrap()));
        let is_of_catalog = path.contains("{id}") && !path.contains("nodes");
        assert!(
            server.fetch(&url, &[]).0.starts_with(if is_of_catalog { "404" } else { "200" }),
            "{url}"
        );
        for name in all.iter().map(|parameter| parameter["name"].as_str().unwrap()) {
            for value in ["0", "18446744073709551615", "%ff%00*"] {
                let (head, body) = server.fetch(&format!("{url}{name}={value}"), &[]);
                let is_unknown = String::from_utf8_lossy(&body).contains("unknown field");
                assert!(head.starts_with(['2', '4']) && !is_unknown, "{url}{name}={value}: {head}");
            }
        }
    }
}

#[test]
fn errors_are_problems() {
    let scene = Scene::default();
    let server = Server::start(&scene);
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
        let (head, body) = server.get(route, flags);
        assert_eq!(head, format!("{status} application/problem+json"), "{route}");
        assert!(body["status"] == status && body["detail"].is_string());
    }
}

#[test]
fn a_start_that_fails_leaves_the_sign_in_link_to_the_next() {
    let scene = Scene::default();
    let failed = scene.shell("$B serve --listen 127.0.0.1:0 --seal-key missing");
    assert!(String::from_utf8(failed.stderr).unwrap().contains("cannot use the key"));
    assert!(Server::start(&scene).sign_in.is_some());
}

#[test]
fn commands_write_to_a_served_store_through_its_server() {
    let scene = Scene::default();
    scene.record_shell(&["-o", "log"], "cat a > out");
    let server = Server::start(&scene);
    let refusal = scene.shell("$B import --host other /bin/sh - < log");
    assert!(
        !refusal.status.success()
            && String::from_utf8(refusal.stderr).unwrap().contains("no event in a known format")
    );
    scene.record_shell(&[], "cat b > more");
    assert_eq!([scene.sources("out"), scene.sources("more")], ["a", "b"]);
    assert_eq!(server.get("hosts", &[]).1["hosts"].as_array().unwrap().len(), 2);
    let error = String::from_utf8(scene.shell("$B serve --listen 127.0.0.1:0").stderr).unwrap();
    assert!(error.contains("locked by another backtrail; stop"), "{error}");

    drop(server);
    scene.run(&["import", "log"]);
    let error = String::from_utf8(scene.shell("$B serve --listen 192.0.2.1:7447").stderr).unwrap();
    assert!(error.contains("choose another address"));
}
