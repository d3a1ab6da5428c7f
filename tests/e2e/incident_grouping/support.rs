//! Records a server whose requests are separate root causes, and sends alerts about their work.
//!
//! A request has a name. For the request `one`, the server runs a shell that writes the files
//! `one.1` to `one.3`. All requests have the same server, inputs and commands, and each adds lines to
//! `access.log` and `debug.log`.

use std::thread;

use backtrail_tests::{Fixture, Server};
use serde_json::{Value, json};

const SERVER: &str = "listener = socket.create_server(('127.0.0.1', 0))
listener.settimeout(60)
os.symlink(str(listener.getsockname()[1]), 'port')
while True:
    connection, _ = listener.accept()
    name = connection.recv(100).decode()
    if not name: break
    os.system(f'rm -f {name}.?; for n in 1 2 3; do cat a > {name}.$n; done')
    for log in ['access.log', 'debug.log']:
        for _ in range(4): os.system(f'echo {name} >> {log}')
    connection.close()";

/// Attribution can tie requests from one address together, so each has its own. Those of a fixture's
/// first recording begin at 127.0.0.11, and the next at 127.0.1.11. The empty request stops the server.
const CLIENT: &str = "import os, socket, sys, time
while not os.path.islink('port'): time.sleep(0.01)
server = ('127.0.0.1', int(os.readlink('port')))
os.remove('port')
for number, name in enumerate(sys.argv[2:] + [''], 11):
    address = f'127.0.{sys.argv[1]}.{number}'
    with socket.create_connection(server, source_address=(address, 0)) as connection:
        connection.sendall(name.encode())
        if name: connection.recv(1)";

/// Records the server while it answers these requests, and imports the recording for `host`.
pub fn record_requests(fixture: &Fixture, host: &str, names: &[&str]) {
    let log_name = |number: u8| format!("requests{number}.btl");
    let number = (0..u8::MAX).find(|&number| !fixture.exists(&log_name(number))).unwrap();
    let log = log_name(number);
    thread::scope(|threads| {
        threads.spawn(|| fixture.record_python(&["-o", &log], SERVER));
        let client = ["/usr/bin/python3", "-ISc", CLIENT, &number.to_string()];
        fixture.run_program(&[&client, names].concat());
    });
    fixture.run(&["import", "--host", host, &log]);
}

/// Returns an alert that surely matches a file, and so is never matched again.
pub fn sure_alert(fixture: &Fixture, file: &str, severity: &str) -> Value {
    json!({"title": file, "severity": severity, "path": fixture.path(file)})
}

/// Returns an alert that matches a file only weakly, and so is matched again when it is resent.
pub fn weak_alert(fixture: &Fixture, file: &str, severity: &str) -> Value {
    json!({"title": file, "severity": severity, "path": fixture.path(file), "command": "nc 192.0.2.1 9"})
}

/// Sends an alert, and returns it as it is now stored.
pub fn send(server: &Server<'_>, alert: &Value) -> Value {
    let enriched = server.request_ok("POST", "alerts", alert);
    assert_eq!(enriched["status"], "matched", "{enriched}");
    enriched
}

/// Returns the route of the incident with this id, followed by `suffix`.
pub fn route(id: &Value, suffix: &str) -> String {
    format!("incidents/{}{suffix}", id.as_str().unwrap())
}

pub fn incident(server: &Server<'_>, id: &Value) -> Value {
    server.get(&route(id, ""), &[]).body
}

pub fn incidents(server: &Server<'_>) -> Vec<Value> {
    server.get("incidents", &[]).body["incidents"].as_array().unwrap().clone()
}

/// Returns the sorted titles of an incident's alerts.
pub fn alert_titles(server: &Server<'_>, id: &Value) -> Vec<String> {
    let incident = incident(server, id);
    let alerts = incident["alerts"].as_array().unwrap().iter();
    let mut titles: Vec<_> =
        alerts.map(|alert| alert["alert"]["title"].as_str().unwrap().to_owned()).collect();
    titles.sort();
    titles
}

/// Splits one alert off from its incident, and returns the new incident.
pub fn split(server: &Server<'_>, alert: &Value) -> Value {
    let body = json!({"alerts": [alert["id"]]});
    server.request_ok("POST", &route(&alert["incident"], "/split"), &body)
}

pub fn merge(server: &Server<'_>, target: &Value, other: &Value) -> Value {
    server.request_ok("POST", &route(target, "/merge"), &json!({"incidents": [other]}))
}

/// Returns the key of an enriched alert's attribution.
pub fn key(alert: &Value) -> &str {
    alert["story"]["attribution"]["key"].as_str().expect("the story has an attribution")
}
