//! Plays the receiving end of a webhook, one HTTP request at a time.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use crate::process::wait_until;

pub struct WebhookRequest {
    pub path: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// Waits for one request on a non-blocking listener, and replies with `status`, such as `200 OK`.
/// Header lines may follow in `status`, each after a CRLF.
pub fn receive_webhook(listener: &TcpListener, status: &str) -> WebhookRequest {
    let mut connection = None;
    wait_until("a webhook comes", || {
        connection = listener.accept().ok();
        connection.is_some()
    });
    let (stream, _) = connection.unwrap();
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let headers: BTreeMap<_, _> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    let body_len = headers["content-length"].parse().unwrap();
    let mut body = String::new();
    reader.by_ref().take(body_len).read_to_string(&mut body).unwrap();
    write!(reader.get_mut(), "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
        .unwrap();
    WebhookRequest { path: head[0].split(' ').nth(1).unwrap().to_owned(), headers, body }
}
