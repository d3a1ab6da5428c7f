//! Tests access to the REST API (roles, the life cycle of tokens, the request log and rate limits),
//! and the catalog's investigations, errors and backups.
//!
//! The *catalog* is the SQL database for everything but the graph, and an *investigation* is a
//! saved view of the explorer, with notes. In scripts, `$B` is the `backtrail` binary. Dropping a
//! `Server` kills it, as in a crash.

use backtrail_tests::{Fixture, Response, Server, on_both_catalogs, wait_until};
use serde_json::{Value, json};

on_both_catalogs!(
    every_route_is_closed_to_all_but_its_roles,
    tokens_expire_and_are_revoked_and_their_requests_are_logged,
    investigations_keep_their_notes_across_restarts,
);

/// Returns the roles that may use an operation, separated by spaces. The agents' own routes are
/// open to no role, since they take an agent's credential.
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

fn every_route_is_closed_to_all_but_its_roles(fixture: &Fixture) {
    let tokens = ["sensor", "analyst", "admin", "enrol"]
        .map(|role| (role, fixture.create_token(role, role)));
    let server = Server::start(fixture);
    let Response { status, body: document, .. } = server.request("", "GET", "/openapi.json", None);
    assert_eq!(status, 200);
    let mut guarded_count = 0;
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let url = path.replace("{id}", "none").replace("{name}", "none");
            let status = |token: &str| {
                server.request(token, &method.to_uppercase(), &url, Some(&json!({}))).status
            };
            if matches!(&**path, "/healthz" | "/readyz" | "/metrics") {
                assert_eq!(status(""), 200);
                continue;
            }
            guarded_count += 1;
            assert_eq!([status(""), status("bt_wrong")], [401; 2], "{method} {path}");
            for (role, token) in &tokens {
                let status = status(token);
                let is_allowed = roles_for(method, path).contains(role);
                assert!(
                    status < 500 && status != 401 && status != 405,
                    "{method} {path} as {role}: {status}"
                );
                assert_eq!(status != 403, is_allowed, "{method} {path} as {role}");
                assert_eq!(operation["security"].to_string().contains(role), is_allowed);
            }
        }
    }
    assert!(guarded_count >= 30, "{guarded_count}");
    assert_eq!(server.request("", "GET", "/api/v1/unheard-of", None).status, 401);

    // Only a sensor's token, and only for alerts, is accepted in the URL. No token reaches the log.
    let status_with_token_in_url = |route: &str, token: &str| {
        server
            .request(
                "",
                "POST",
                &format!("/api/v1/{route}?token={token}"),
                Some(&json!({"pid": 1})),
            )
            .status
    };
    assert_eq!(
        tokens.each_ref().map(|(_, token)| status_with_token_in_url("alerts", token)),
        [200, 403, 403, 403]
    );
    let [(_, sensor_token), (_, analyst_token), ..] = &tokens;
    assert_eq!(status_with_token_in_url("imports", sensor_token), 401);
    assert!(!server.get("log?limit=1000", &[]).body.to_string().contains(analyst_token));
}

fn tokens_expire_and_are_revoked_and_their_requests_are_logged(fixture: &Fixture) {
    let server = Server::start(fixture);
    let link = server.sign_in.clone().unwrap();
    let admin_token = link.strip_prefix(&format!("{}/#token=", server.url)).unwrap();
    assert_eq!(server.request(admin_token, "GET", "/api/v1/session", None).body["role"], "admin");

    let session = |token: &str| server.request(token.trim(), "GET", "/api/v1/session", None);
    let short_lived =
        fixture.run(&["token", "create", "brief", "--role", "analyst", "--expires", "10ms"]);
    wait_until("the token expires", || session(&short_lived).status == 401);
    assert!(session(&short_lived).body["detail"].as_str().unwrap().contains("expired"));

    let alice = fixture.create_token("al/ice", "analyst");
    server.request(&alice, "GET", "/api/v1/search?query=bt_agent", None);
    server.request(&alice, "GET", "/api/v1/tokens", None);
    let remote_revoke =
        format!("BACKTRAIL_TOKEN={admin_token} $B --server {} token revoke al/ice", server.url);
    fixture.shell_ok(&remote_revoke);
    assert!(session(&alice).body["detail"].as_str().unwrap().contains("revoked"));
    let log = server.get("log?name=al/ice", &[]).body;
    let logged = log["requests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|request| json!([request["path"], request["allowed"], request["address"]]));
    let expected = json!([
        ["/api/v1/tokens", false, "127.0.0.1"],
        ["/api/v1/search?query=bt_agent", true, "127.0.0.1"]
    ]);
    assert_eq!(logged.collect::<Value>(), expected);

    drop(server);
    let list = fixture.run(&["token", "list"]);
    assert!(
        list.contains("revoked") && list.contains("expired") && !list.contains(&alice),
        "{list}"
    );
    // No file of the store has the token's secret, which follows its prefix `bt_`.
    assert_eq!(fixture.shell(&format!("grep -r {} store", &alice[3..])).status.code(), Some(1));
    assert_eq!(Server::start(fixture).sign_in, None);
}

fn investigations_keep_their_notes_across_restarts(fixture: &Fixture) {
    let server = Server::start(fixture);
    let hostile = "'); DROP TABLE notes; --\u{0}\u{202e}<b>";
    let saved = server.request_ok(
        "POST",
        "investigations",
        &json!({"title": hostile, "query": "target=/x"}),
    );
    let route = format!("investigations/{}", saved["id"].as_str().unwrap());
    for text in [hostile, "second"] {
        server.request_ok("POST", &format!("{route}/notes"), &json!({"text": text, "node": "12"}));
    }
    let other = server.request_ok("POST", "investigations", &json!({"title": "other"}));
    server.request_ok("PUT", &route, &json!({"title": hostile, "query": "target=/y"}));
    drop(server);

    let server = Server::start(fixture);
    let found = server.get(&route, &[]).body;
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
    let page = server
        .get(&format!("investigations?before={}", found["updated"].as_str().unwrap()), &[])
        .body;
    assert_eq!(page["investigations"], json!([other]));
    let status = |method, route: &str, body| {
        server.request(&server.token, method, &format!("/api/v1/{route}"), Some(&body)).status
    };
    assert_eq!(status("POST", "investigations", json!({"title": "x", "incident": "none"})), 404);
    assert_eq!(status("POST", "investigations", json!({"title": " "})), 400);
    assert_eq!(status("GET", "investigations/%00", json!({})), 404);
    assert_eq!(status("DELETE", &route, json!({})), 204);
    assert_eq!(status("POST", &format!("{route}/notes"), json!({"text": "late"})), 404);
}

#[test]
fn bodies_and_rates_are_limited() {
    let fixture = Fixture::default();
    fixture.write("slow.toml", "requests_per_second = 1");
    fixture.write("large", vec![b' '; 9 << 20]);
    let server =
        Server::from_command(&fixture, fixture.backtrail(&["serve", "--config", "slow.toml"]));
    for route in ["alerts", "investigations"] {
        assert_eq!(server.post(route, "@large").body["status"], 413);
    }
    let other = fixture.create_token("other", "analyst");
    let status = |token: &str| server.request(token, "GET", "/api/v1/session", None).status;
    wait_until("a token is slowed", || status(&server.token) == 429);
    // Requests without a token have a rate limit of their own. curl repeats this one 1,000 times.
    let guesses =
        fixture.shell(&format!("curl -s --noproxy '*' '{}/api/v1/status?[1-1000]'", server.url));
    assert!(String::from_utf8(guesses.stdout).unwrap().contains("\"status\":429"));
    assert_eq!(status(&other), 200);
}

#[test]
fn a_bad_configuration_or_database_is_named_without_its_secrets() {
    let fixture = Fixture::default();
    let webhook = "[[webhook]]\nname = 'a'\nurl = 'http://127.0.0.1:1/hidden'\n";
    for (text, expected) in [
        (
            "publik_url = 'x'".to_owned(),
            "line 1: unknown key `publik_url`; did you mean `public_url`?",
        ),
        (webhook.to_owned(), "needs a `secret`"),
        (format!("{webhook}secret = 'hidden'"), "line 4: a secret has at least"),
    ] {
        fixture.write("c.toml", text);
        let error = fixture.shell_stderr("$B serve --config c.toml");
        assert!(error.contains(expected) && !error.contains("hidden"), "{error}");
    }
    let url = format!("postgres://me:hidden@localhost/x?host={}", fixture.path(""));
    let error = fixture.shell_stderr(&format!("$B token list --database-url '{url}'"));
    assert!(
        error.contains("cannot open the catalog in PostgreSQL") && !error.contains("hidden"),
        "{error}"
    );
}

#[test]
fn a_backup_has_the_catalog() {
    let fixture = Fixture::default();
    let server = Server::start(&fixture);
    fixture.run(&["backup", "copy"]);
    fixture.run(&["restore", "copy", "--data", "new"]);
    assert_eq!(fixture.json(&["token", "list", "--data", "new"]), server.get("tokens", &[]).body);
}
