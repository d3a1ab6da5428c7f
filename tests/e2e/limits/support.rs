//! Helpers for the tests of limits: they send requests and run commands at a limit and just past
//! it.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use backtrail_tests::{Fixture, Response, Server, binary_path, hello_body};
use serde_json::{Value, json};

/// Returns a text of `len` bytes.
pub fn filler(len: usize) -> String {
    "x".repeat(len)
}

/// Returns a well-formed credential for an agent, which differs for each number.
pub fn agent_secret(number: usize) -> String {
    format!("bt_{number:064x}")
}

pub fn get(server: &Server<'_>, route: &str) -> Response {
    server.request(&server.token, "GET", &format!("/api/v1/{route}"), None)
}

pub fn post(server: &Server<'_>, token: &str, route: &str, body: Value) -> Response {
    server.request(token, "POST", &format!("/api/v1/{route}"), Some(&body))
}

/// Asserts that a request of size `max` succeeds, and that one of size `max + 1` gets the status
/// 400 with `cause` in its detail.
#[track_caller]
pub fn assert_limit(max: usize, cause: &str, request: impl Fn(usize) -> Response) {
    let Response { status, body, .. } = request(max);
    assert_eq!(status, 200, "{body}");
    let Response { status, body, .. } = request(max + 1);
    assert!(status == 400 && body["detail"].as_str().unwrap().contains(cause), "{body}");
}

/// A request whose connection is still open, and of whose response only the status has been read.
pub struct OpenRequest {
    /// The first status that came, which may be the interim 100.
    pub status: u16,
    reader: BufReader<TcpStream>,
}

/// Sends a POST over a bare connection, with three headers. `remainder` has any further headers,
/// the empty line and any body.
pub fn start_post(server: &Server<'_>, token: &str, route: &str, remainder: &str) -> OpenRequest {
    let mut stream = TcpStream::connect(server.url.strip_prefix("http://").unwrap()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(50))).unwrap();
    let headers = format!("Host: x\r\nConnection: close\r\nAuthorization: Bearer {token}");
    let request = format!("POST /api/v1/{route} HTTP/1.1\r\n{headers}\r\n{remainder}");
    stream.write_all(request.as_bytes()).unwrap();
    let mut reader = BufReader::new(stream);
    let mut status_line = String::new();
    reader.read_line(&mut status_line).unwrap();
    OpenRequest { status: status_line[9..12].parse().unwrap(), reader }
}

/// Returns the last two headers of a request whose body of `len` bytes never comes. The server
/// answers with the status 100 if it begins to read the body.
pub fn announce_body(len: usize) -> String {
    format!("Expect: 100-continue\r\nContent-Length: {len}\r\n\r\n")
}

#[track_caller]
pub fn assert_refused(request: OpenRequest, status: u16, cause: &str) {
    assert_eq!(request.status, status);
    let reply = io::read_to_string(request.reader).unwrap();
    assert!(reply.contains(cause), "{reply}");
}

/// Enrols a fake agent with `agent_secret(number)`, starts its run 1, and returns that secret.
pub fn enrol_agent(server: &Server<'_>, host: &str, number: usize) -> String {
    let secret = agent_secret(number);
    server.request_ok("POST", "agents", &json!({"host": host, "secret": secret}));
    assert_eq!(post(server, &secret, "agent/hello", hello_body()).status, 200);
    secret
}

/// Asserts that a script exits with `code`, and has `cause` in its standard error. `$A` is the path
/// of the agent's binary.
#[track_caller]
pub fn assert_exit(fixture: &Fixture, script: &str, code: i32, cause: &str) {
    let output = fixture.shell(&format!("A='{}'; {script}", binary_path("backtrail-agent")));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(code) && stderr.contains(cause), "{script}: {stderr}");
}
