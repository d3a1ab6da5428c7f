//! In a cluster, a host's streams are one server's at a time.

use std::sync::Arc;
use std::time::Instant;

use backtrail_graph::{Graph, Result};

use super::Intake;
use super::stream::{Label, Stream};

impl Intake {
    /// Those that the store has, of one host or of all.
    pub(super) fn recover_streams(
        &self,
        graph: &Graph,
        host: Option<&str>,
    ) -> Result<Vec<Arc<Stream>>> {
        let mut streams = Vec::new();
        for (key, label) in &graph.stream_labels()? {
            let label = Label::parse(label)?;
            if host.is_none_or(|host| host == label.host) {
                streams.push(Arc::new(Stream::recover(graph, key, label)?));
            }
        }
        Ok(streams)
    }

    /// `None` if the host is not this server's.
    pub(super) fn graph_of(&self, host: &str) -> Option<Graph> {
        match self.graph.is_shared() {
            true => self.host(host).leased_graph.lock().clone(),
            false => Some(self.graph.clone()),
        }
    }

    /// Goes on from the host's bookmarks. `fenced` has shut out whoever had it before.
    pub fn adopt(&self, host: &str, fenced: Graph) -> Result<()> {
        self.release(host);
        let streams = self.recover_streams(&fenced, Some(host))?;
        let _counting = self.commit_lock.lock();
        streams.into_iter().for_each(|stream| self.insert(stream));
        *self.host(host).leased_graph.lock() = Some(fenced);
        Ok(())
    }

    /// What is only in memory is forgotten, and is read again by whoever adopts the host.
    pub fn release(&self, host: &str) {
        let (host, counting) = (self.host(host), self.commit_lock.lock());
        *host.leased_graph.lock() = None;
        let streams = std::mem::take(&mut *host.streams.lock());
        drop(counting);
        streams.iter().for_each(|stream| stream.discard_unflushed());
    }

    /// Has what is read of the host stored at once, until then.
    pub fn watch(&self, host: &str, until: Instant) {
        *self.host(host).watched_until.lock() = Some(until);
    }

    pub(super) fn is_watched(&self, host: &str) -> bool {
        self.host(host).watched_until.lock().is_some_and(|until| Instant::now() < until)
    }
}
