//! Tests that secrets in command lines, alerts and requests stay out of the store, the catalog and
//! the webhooks. Every secret here contains `FAKE` and a digit.
//!
//! An *indicator* is a part of an argument that an investigator needs, such as a host or a path,
//! and that redaction must keep. In scripts, `$B` is the `backtrail` binary.

use std::net::TcpListener;

use backtrail_tests::{Fixture, Server, receive_webhook};
use serde_json::json;

/// A script in which `true` stands in for programs that take secrets as arguments.
const SCRIPT: &str = "echo root:FAKE1 | /bin/true chpasswd
/bin/true sqlplus app/FAKE2@db.example
/bin/true STRIPE_KEY=FAKE3 --key /etc/app/tls.key https://hooks.slack.com/services/T0/B0/FAKE4
/bin/true ghp_FAKE500000 --region north-pole > out
/bin/true postgres://app:FAKE6";

fn assert_no_secret_is_stored(fixture: &Fixture) {
    let grep = fixture.shell("grep -rl 'FAKE[0-9]' store");
    assert_eq!(grep.status.code(), Some(1), "{}", String::from_utf8_lossy(&grep.stdout));
}

#[test]
fn recorded_secrets_are_redacted_and_indicators_are_not() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], SCRIPT);
    let found = json!([fixture.search("exe:true"), fixture.search("arg:chpasswd")]).to_string();
    assert!(!found.contains("FAKE"), "{found}");
    for indicator in
        ["root:[redacted]", "@db.example", "/etc/app/tls.key", "hooks.slack.com/services/T0"]
    {
        assert!(found.contains(indicator), "{indicator} is not in {found}");
    }
}

#[test]
fn an_audit_title_that_was_cut_inside_a_password_is_redacted() {
    let fixture = Fixture::default();
    // The kernel keeps 128 bytes of a title, which here end before the `@`.
    let url = format!("postgres://app:{}@db.example", "FAKE1".repeat(30));
    fixture.record(&["-o", "log"], &["sh", "-c", "echo > out", &url]);
    let import = "$B dump --format audit log | grep -v type=EXECVE | $B import --host audited -";
    fixture.shell_ok(import);
    let answer = fixture.run(&["back", "out", "--host", "audited", "--format", "json"]);
    assert!(answer.contains("postgres://app:[redacted]\"") && !answer.contains("FAKE"), "{answer}");
}

#[test]
fn alerts_and_the_request_log_are_redacted() {
    let fixture = Fixture::default();
    let server = Server::start(&fixture);
    let alert = json!({
        "title": "Ran sh -c echo root:FAKE1 | chpasswd",
        "id": "https://siem.example/1?token=FAKE2",
        "exe": "/usr/bin/mysql -pFAKE3",
        "command": ["curl", "-H", "Authorization: Bearer FAKE4", "h.example"],
    });
    let stored = server.request_ok("POST", "alerts", &alert);
    assert_eq!(stored["alert"]["command"], "curl -H Authorization: Bearer [redacted] h.example");
    server.get("search?query=arg:ghp_FAKE500000&query=arg%3A--password%3DFAKE6&limit=1", &[]);
    assert_eq!(
        server.get("log", &[]).body["requests"][1]["path"],
        "/api/v1/search?query=arg%3A%5Bredacted%5D&query=arg%3A--password%3D%5Bredacted%5D&limit=1"
    );
    assert!(server.stop());
    assert_no_secret_is_stored(&fixture);
}

#[test]
fn slack_gets_arguments_only_if_its_configuration_asks_for_them() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], SCRIPT);
    let mut config = String::new();
    let listeners = [("bare", ""), ("full", "arguments = true")].map(|(name, setting)| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        config +=
            &format!("[[webhook]]\nname = '{name}'\nurl = '{url}'\nformat = 'slack'\n{setting}\n");
        listener
    });
    fixture.write("config.toml", config);
    let server =
        Server::from_command(&fixture, fixture.backtrail(&["serve", "--config", "config.toml"]));

    // The title quotes a part of the shell's script, which is an argument as a whole.
    let title = "Seen: COMMAND=/bin/true ghp_FAKE500000 --region north-pole";
    server.request_ok("POST", "alerts", &json!({"title": title, "path": fixture.path("out")}));
    let [bare, full] =
        listeners.each_ref().map(|listener| receive_webhook(listener, "200 OK").body);
    assert!(bare.contains("Seen: ...") && bare.contains("What was run"), "{bare}");
    for argument in ["north-pole", "chpasswd"] {
        assert!(!bare.contains(argument), "{bare}");
        assert!(full.contains(argument), "{full}");
    }
    assert!(!bare.contains("FAKE") && !full.contains("FAKE"), "{full}");
}

#[test]
fn only_a_slack_webhook_takes_the_arguments_setting() {
    let fixture = Fixture::default();
    let config = "[[webhook]]\nname = 'a'\nurl = 'http://127.0.0.1:1/'\n\
        secret = 'sixteen bytes or more'\narguments = false";
    fixture.write("config.toml", config);
    let error = fixture.shell_stderr("$B serve --config config.toml");
    assert!(error.contains("`arguments` is only for the format slack"), "{error}");
}
