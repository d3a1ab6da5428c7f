//! Writes the log of requests in batches, so that no answer waits for the disk. If the catalog fails, the
//! queue fills and requests wait.

use std::time::Duration;

use backtrail_catalog::{Catalog, Request};
use tokio::sync::{mpsc, oneshot};

const WAITING: usize = 1024;
const AGAIN: Duration = Duration::from_secs(1);

enum Item {
    Entry(Request),
    /// Dropped once all before it are written.
    Mark(#[expect(dead_code)] oneshot::Sender<()>),
}

pub(crate) struct Log(mpsc::Sender<Item>);

impl Log {
    pub fn start(catalog: Catalog) -> Self {
        let (sender, mut receiver) = mpsc::channel(WAITING);
        tokio::spawn(async move {
            let mut items = Vec::new();
            while receiver.recv_many(&mut items, WAITING).await > 0 {
                let (mut entries, mut marks) = (Vec::new(), Vec::new());
                for item in items.drain(..) {
                    match item {
                        Item::Entry(entry) => entries.push(entry),
                        mark => marks.push(mark),
                    }
                }
                while !entries.is_empty()
                    && catalog.log(&entries).await.inspect_err(crate::warn).is_err()
                {
                    tokio::time::sleep(AGAIN).await;
                }
            }
        });
        Self(sender)
    }

    pub async fn add(&self, entry: Request) {
        let _ = self.0.send(Item::Entry(entry)).await;
    }

    pub async fn flush(&self) {
        let (mark, passed) = oneshot::channel();
        let _ = self.0.send(Item::Mark(mark)).await;
        let _ = passed.await;
    }
}
