//! Tokens, roles, limits and the rest of the catalog.

use std::fs;

use backtrail_tests::{Scene, Server, on_both_catalogs, wait_until};
use serde_json::{Value, json};

on_both_catalogs!(
    every_route_is_closed_to_all_but_its_roles,
    tokens_expire_and_are_revoked_and_their_requests_are_logged,
    investigations_keep_their_notes_across_restarts,
);

fn roles_for(method: &str, path: &str) -> &'static str {
    match (method, path.strip_prefix("/api/v1/").unwrap()) {
        ("post", "alerts") => "sensor analyst admin",
        ("post", "agents") => "enrol admin",
        ("post", "agent/hello" | "agent/upload" | "agent/profiles") => "",
        ("post", "imports" | "imports/finish") => "sensor admin",
        (
            _,
            "tokens" | "tokens/{id}" | "log" | "outbox" | "outbox/{id}" | "hosts/{name}"
            | "originals/{id}",
        ) => "admin",
        _ => "analyst admin",
    }
}

fn every_route_is_closed_to_all_but_its_roles(scene: &Scene) {
    let tokens =
        ["sensor", "analyst", "admin", "enrol"].map(|role| (role, scene.token(role, role)));
    let server = Server::start(scene);
    let (status, document) = server.call("", "GET", "/openapi.json", None);
    assert_eq!(status, 200);
    let mut guarded = 0;
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let url = path.replace("{id}", "none").replace("{name}", "none");
            let status =
                |token: &str| server.call(token, &method.to_uppercase(), &url, Some(&json!({}))).0;
            if matches!(&**path, "/healthz" | "/readyz" | "/metrics") {
                assert_eq!(status(""), 200);
                continue;
            }
            guarded += 1;
            assert_eq!([status(""), status("bt_wrong")], [401; 2], "{method} {path}");
            for (role, token) in &tokens {
                let (status, is_allowed) = (status(token), roles_for(method, path).contains(role));
                assert!(
                    status < 500 && status != 401 && status != 405,
                    "{method} {path} as {role}: {status}"
                );
                assert_eq!(status != 403, is_allowed, "{method} {path} as {role}");
                assert_eq!(operation["security"].to_string().contains(role), is_allowed);
            }
        }
    }
    assert!(guarded >= 30, "{guarded}");
    assert_eq!(server.call("", "GET", "/api/v1/unheard-of", None).0, 401);

    let in_address = |route: &str, token: &str| {
        server
            .call("", "POST", &format!("/api/v1/{route}?token={token}"), Some(&json!({"pid": 1})))
            .0
    };
    assert_eq!(
        tokens.each_ref().map(|(_, token)| in_address("alerts", token)),
        [200, 403, 403, 403]
    );
    assert_eq!(in_address("imports", &tokens[0].1), 401);
    assert!(!server.get("log?limit=1000", &[]).1.to_string().contains(&tokens[1].1));
}

fn tokens_expire_and_are_revoked_and_their_requests_are_logged(scene: &Scene) {
    let server = Server::start(scene);
    let link = server.sign_in.clone().unwrap();
    let first = link.strip_prefix(&format!("{}/#token=", server.url)).unwrap();
    assert_eq!(server.call(first, "GET", "/api/v1/session", None).1["role"], "admin");

    let session = |token: &str| server.call(token.trim(), "GET", "/api/v1/session", None);
    let brief = scene.run(&["token", "create", "brief", "--role", "analyst", "--expires", "10ms"]);
    wait_until("it expires", || session(&brief).0 == 401);
    assert!(session(&brief).1["detail"].as_str().unwrap().contains("expired"));

    let alice = scene.token("al/ice", "analyst");
    server.call(&alice, "GET", "/api/v1/search?query=bt_agent", None);
    server.call(&alice, "GET", "/api/v1/tokens", None);
    let remote = format!("BACKTRAIL_TOKEN={first} $B --server {} token revoke al/ice", server.url);
    assert!(scene.shell(&remote).status.success());
    assert!(session(&alice).1["detail"].as_str().unwrap().contains("revoked"));
    let log = server.get("log?name=al/ice", &[]).1;
    let asked = log["requests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["path"], it["allowed"], it["address"]]));
    let expected = json!([
        ["/api/v1/tokens", false, "127.0.0.1"],
        ["/api/v1/search?query=bt_agent", true, "127.0.0.1"]
    ]);
    assert_eq!(Value::from_iter(asked), expected);

    drop(server);
    let list = scene.run(&["token", "list"]);
    assert!(
        list.contains("revoked") && list.contains("expired") && !list.contains(&alice),
        "{list}"
    );
    assert_eq!(scene.shell(&format!("grep -r {} store", &alice[3..])).status.code(), Some(1));
    assert_eq!(Server::start(scene).sign_in, None);
}

fn investigations_keep_their_notes_across_restarts(scene: &Scene) {
    let (server, hostile) = (Server::start(scene), "'); DROP TABLE notes; --\u{0}\u{202e}<b>");
    let saved =
        server.send("POST", "investigations", &json!({"title": hostile, "query": "target=/x"}));
    let route = format!("investigations/{}", saved["id"].as_str().unwrap());
    for text in [hostile, "second"] {
        server.send("POST", &format!("{route}/notes"), &json!({"text": text, "node": "12"}));
    }
    let other = server.send("POST", "investigations", &json!({"title": "other"}));
    server.send("PUT", &route, &json!({"title": hostile, "query": "target=/y"}));
    drop(server);

    let server = Server::start(scene);
    let found = server.get(&route, &[]).1;
    let notes = &found["notes"];
    assert_eq!(
        json!([
            found["title"],
            found["query"],
            notes[0]["text"],
            notes[1]["text"],
            notes[1]["author"]
        ]),
        json!([hostile, "target=/y", hostile, "second", "tester"])
    );
    let page =
        server.get(&format!("investigations?before={}", found["updated"].as_str().unwrap()), &[]).1;
    assert_eq!(page["investigations"], json!([other]));
    let status = |method, route: &str, body| {
        server.call(&server.token, method, &format!("/api/v1/{route}"), Some(&body)).0
    };
    assert_eq!(status("POST", "investigations", json!({"title": "x", "incident": "none"})), 404);
    assert_eq!(status("POST", "investigations", json!({"title": " "})), 400);
    assert_eq!(status("GET", "investigations/%00", json!({})), 404);
    assert_eq!(status("DELETE", &route, json!({})), 204);
    assert_eq!(status("POST", &format!("{route}/notes"), json!({"text": "late"})), 404);
}

#[test]
fn bodies_and_rates_are_limited() {
    let scene = Scene::default();
    fs::write(scene.path("slow.toml"), "requests_per_second = 1").unwrap();
    fs::write(scene.path("large"), vec![b' '; 9 << 20]).unwrap();
    let server = Server::from_command(&scene, scene.backtrail(&["serve", "--config", "slow.toml"]));
    for route in ["alerts", "investigations"] {
        assert_eq!(server.get(route, &["--data-binary", "@large"]).1["status"], 413);
    }
    let other = scene.token("other", "analyst");
    let status = |token: &str| server.call(token, "GET", "/api/v1/session", None).0;
    wait_until("a token is slowed", || status(&server.token) == 429);
    let guesses =
        scene.shell(&format!("curl -s --noproxy '*' '{}/api/v1/status?[1-1000]'", server.url));
    assert!(String::from_utf8(guesses.stdout).unwrap().contains("\"status\":429"));
    assert_eq!(status(&other), 200);
}

#[test]
fn a_bad_configuration_or_database_is_named_without_its_secrets() {
    let scene = Scene::default();
    let hook = "[[webhook]]\nname = 'a'\nurl = 'http://127.0.0.1:1/hidden'\n";
    for (text, expected) in [
        (
            "publik_url = 'x'".to_owned(),
            "line 1: unknown key `publik_url`; did you mean `public_url`?",
        ),
        (hook.to_owned(), "needs a `secret`"),
        (format!("{hook}secret = 'hidden'"), "line 4: a secret has at least"),
    ] {
        fs::write(scene.path("c.toml"), text).unwrap();
        let error = String::from_utf8(scene.shell("$B serve --config c.toml").stderr).unwrap();
        assert!(error.contains(expected) && !error.contains("hidden"), "{error}");
    }
    let url = format!("postgres://me:hidden@localhost/x?host={}", scene.path(""));
    let error =
        String::from_utf8(scene.shell(&format!("$B token list --database-url '{url}'")).stderr)
            .unwrap();
    assert!(
        error.contains("cannot open the catalog in PostgreSQL") && !error.contains("hidden"),
        "{error}"
    );
}

#[test]
fn a_backup_has_the_catalog() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    scene.run(&["backup", "copy"]);
    scene.run(&["restore", "copy", "--data", "new"]);
    assert_eq!(scene.json(&["token", "list", "--data", "new"]), server.get("tokens", &[]).1);
}
