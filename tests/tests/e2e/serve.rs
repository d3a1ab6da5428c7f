//! The REST API.

use backtrail_tests::{Scene, Server};

#[test]
fn the_routes_answer_as_the_commands_do() {
    let scene = Scene::default();
    scene.record_shell(&[], "cat a > out");
    let server = Server::start(&scene);
    let ok = "200 application/json".to_owned();
    let back =
        server.get(&format!("trace/back?target=file:{}&view=story&at=now", scene.path("out")), &[]);
    assert_eq!(back, (ok.clone(), scene.json(&["back", "out", "--view", "story"])));
    let forward = server.get(&format!("trace/forward?target={}&max-nodes=2", scene.path("a")), &[]);
    assert_eq!(forward, (ok, scene.json(&["forward", "a", "--max-nodes", "2"])));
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
        ("elsewhere", &[], 404),
        ("trace/back?target=/x", &["-X", "POST"], 405),
        ("trace/back?target=/x", &["-H", "Host: rebound.example"], 421),
    ] {
        let (head, body) = server.get(route, flags);
        assert_eq!(head, format!("{status} application/problem+json"), "{route}");
        assert!(body["status"] == status && body["detail"].is_string());
    }
}

#[test]
fn a_served_store_is_locked_to_writers() {
    let scene = Scene::default();
    scene.record_shell(&["-o", "log"], "true");
    let _server = Server::start(&scene);
    for script in ["$B import log", "$B record -- touch ran", "$B serve --listen 127.0.0.1:0"] {
        let error = String::from_utf8(scene.shell(script).stderr).unwrap();
        assert!(
            error.contains("locked by another backtrail; stop") && error.lines().count() == 1,
            "{error}"
        );
    }
    assert!(!scene.root.join("ran").exists());
    let error = String::from_utf8(scene.shell("$B serve --listen 192.0.2.1:7447").stderr).unwrap();
    assert!(error.contains("use a loopback address"));
}
