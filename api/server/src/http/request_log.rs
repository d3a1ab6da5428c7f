//! Writes the request log to the catalog in batches, so that no response waits for the disk.
//!
//! While the catalog takes no writes, as on a full disk, entries wait in memory and requests are
//! still answered. An entry that does not fit there, or is still waiting when the server stops, is
//! logged to standard error instead.

use std::time::Duration;

use axum::http::Uri;
use backtrail_catalog::{Catalog, LoggedRequest};
use backtrail_ingest::Redactor;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};
use tracing::{error, warn};

use super::log_redaction::redact_uri;

/// The capacity of the writer's queue, and the most entries that one write has.
const BATCH_LEN: usize = 1024;
const MAX_BACKLOG_BYTES: usize = 16 << 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The handle to the task that writes the request log.
pub(crate) struct RequestLog {
    queue: mpsc::Sender<Message>,
    redactor: Redactor,
}

enum Message {
    Entry(LoggedRequest),
    /// The writer drops this sender once it has tried to write all earlier entries.
    Flush(oneshot::Sender<()>),
}

impl RequestLog {
    /// Spawns the writer, which runs until the handle is dropped.
    pub fn start(catalog: Catalog, redactor: Redactor) -> Self {
        let (queue, receiver) = mpsc::channel(BATCH_LEN);
        tokio::spawn(run_writer(catalog, receiver));
        Self { queue, redactor }
    }

    /// Returns a request's path and query string as they may be stored.
    pub fn redact(&self, uri: &Uri) -> String {
        redact_uri(uri, &self.redactor)
    }

    pub async fn add(&self, entry: LoggedRequest) {
        let _ = self.queue.send(Message::Entry(entry)).await;
    }

    /// Waits until the writer has tried to write all entries that have been added.
    pub async fn flush(&self) {
        let (flush, attempted) = oneshot::channel();
        let _ = self.queue.send(Message::Flush(flush)).await;
        let _ = attempted.await;
    }
}

/// The entries that have not been written to the catalog yet.
#[derive(Default)]
struct Backlog {
    entries: Vec<LoggedRequest>,
    bytes: usize,
}

impl Backlog {
    fn push(&mut self, entry: LoggedRequest) {
        let bytes =
            size_of::<LoggedRequest>() + entry.path.len() + entry.name.len() + entry.token.len();
        if self.bytes + bytes > MAX_BACKLOG_BYTES {
            log_to_stderr(&entry);
            return;
        }
        self.bytes += bytes;
        self.entries.push(entry);
    }

    async fn write(&mut self, catalog: &Catalog) -> backtrail_catalog::Result<()> {
        while !self.entries.is_empty() {
            let count = self.entries.len().min(BATCH_LEN);
            catalog.log_requests(&self.entries[..count]).await?;
            self.entries.drain(..count);
        }
        self.bytes = 0;
        Ok(())
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.entries.iter().for_each(log_to_stderr);
    }
}

fn log_to_stderr(entry: &LoggedRequest) {
    let json = serde_json::to_string(entry).expect("an entry is plain data");
    error!("the catalog could not log this request: {json}");
}

async fn run_writer(catalog: Catalog, mut queue: mpsc::Receiver<Message>) {
    let mut backlog = Backlog::default();
    // After a failed write, this is the time of the next attempt.
    let mut retry_at = None;
    loop {
        let mut messages = Vec::new();
        let received = queue.recv_many(&mut messages, BATCH_LEN);
        let is_closed = match retry_at {
            Some(deadline) => timeout_at(deadline, received).await == Ok(0),
            None => received.await == 0,
        };
        if is_closed {
            return;
        }
        let mut flushes = Vec::new();
        for message in messages {
            match message {
                Message::Entry(entry) => backlog.push(entry),
                Message::Flush(flush) => flushes.push(flush),
            }
        }
        if flushes.is_empty() && retry_at.is_some_and(|deadline| Instant::now() < deadline) {
            continue;
        }
        retry_at = match backlog.write(&catalog).await {
            Ok(()) => None,
            Err(error) => {
                if retry_at.is_none() {
                    warn!("{error}; the request log waits in memory");
                }
                Some(Instant::now() + RETRY_INTERVAL)
            }
        };
    }
}
