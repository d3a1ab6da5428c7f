//! Writes the log of requests in batches, so that no answer waits for the disk.
//!
//! While the catalog takes no writes, as on a full disk, entries wait in memory and requests are still answered. An
//! entry that does not fit there, or is still waiting when the server stops, is written to standard error instead.

use std::time::Duration;

use backtrail_catalog::{Catalog, LoggedRequest};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

const QUEUE_LEN: usize = 1024;
const MAX_BACKLOG_BYTES: usize = 16 << 20;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

enum Item {
    Entry(LoggedRequest),
    /// This is dropped once an attempt has been made to write all entries before it.
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Log(mpsc::Sender<Item>);

/// The entries that the catalog has yet to take.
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
            return print(&entry);
        }
        self.bytes += bytes;
        self.entries.push(entry);
    }

    async fn write(&mut self, catalog: &Catalog) -> backtrail_catalog::Result<()> {
        while !self.entries.is_empty() {
            let count = self.entries.len().min(QUEUE_LEN);
            catalog.log_requests(&self.entries[..count]).await?;
            self.entries.drain(..count);
        }
        self.bytes = 0;
        Ok(())
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.entries.iter().for_each(print);
    }
}

fn print(entry: &LoggedRequest) {
    let json = serde_json::to_string(entry).expect("it is plain data");
    crate::warn(&format_args!("the catalog could not log this request: {json}"));
}

async fn run(catalog: Catalog, mut receiver: mpsc::Receiver<Item>) {
    let mut backlog = Backlog::default();
    let mut retry_at = None;
    loop {
        let mut items = Vec::new();
        let received = receiver.recv_many(&mut items, QUEUE_LEN);
        let is_closed = match retry_at {
            Some(deadline) => timeout_at(deadline, received).await == Ok(0),
            None => received.await == 0,
        };
        if is_closed {
            return;
        }
        let mut flushes = Vec::new();
        for item in items {
            match item {
                Item::Entry(entry) => backlog.push(entry),
                Item::Flush(flush) => flushes.push(flush),
            }
        }
        if flushes.is_empty() && retry_at.is_some_and(|deadline| Instant::now() < deadline) {
            continue;
        }
        retry_at = match backlog.write(&catalog).await {
            Ok(()) => None,
            Err(error) => {
                if retry_at.is_none() {
                    crate::warn(&format_args!("{error}; the request log waits in memory"));
                }
                Some(Instant::now() + RETRY_INTERVAL)
            }
        };
    }
}

impl Log {
    pub fn start(catalog: Catalog) -> Self {
        let (sender, receiver) = mpsc::channel(QUEUE_LEN);
        tokio::spawn(run(catalog, receiver));
        Self(sender)
    }

    pub async fn add(&self, entry: LoggedRequest) {
        let _ = self.0.send(Item::Entry(entry)).await;
    }

    pub async fn flush(&self) {
        let (flush, attempted) = oneshot::channel();
        let _ = self.0.send(Item::Flush(flush)).await;
        let _ = attempted.await;
    }
}
