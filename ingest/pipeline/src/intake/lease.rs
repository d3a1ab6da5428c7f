//! Hands a host's streams over between the servers of a cluster. Only the server that holds a host's
//! *lease* may write its streams. The server decides who holds it, and this file acts on that.
//!
//! A *stream* is a growing log, whose uploads wait in the store's *inbox*. A *fence* is a number
//! that rises with each new lease, and the store refuses a commit that carries an earlier one.

use std::sync::Arc;
use std::time::Instant;

use backtrail_graph::{Graph, Result};

use super::label::Label;
use super::state::Intake;
use super::stream::Stream;

/// Resumes the streams in the inbox that belong to `host`, or all of them if it is `None`.
pub(super) fn recover_streams(graph: &Graph, host: Option<&str>) -> Result<Vec<Arc<Stream>>> {
    let mut streams = Vec::new();
    for (key, label) in &graph.stream_labels()? {
        let label = Label::parse(label)?;
        if host.is_none_or(|host| host == label.host) {
            streams.push(Arc::new(Stream::recover(graph, key, label)?));
        }
    }
    Ok(streams)
}

impl Intake {
    /// Returns the graph to write the host's streams to, or `None` if this server lacks its lease.
    pub(super) fn graph_of(&self, host: &str) -> Option<Graph> {
        if self.needs_leases {
            self.host(host).leased_graph.lock().clone()
        } else {
            Some(self.graph.clone())
        }
    }

    /// Takes over a host, and resumes its streams from their checkpoints. `fenced` is a graph whose
    /// fence has shut out the server that held the lease before.
    pub fn adopt(&self, host: &str, fenced: Graph) -> Result<()> {
        self.release(host);
        let streams = recover_streams(&fenced, Some(host))?;
        let _commit_guard = self.commit_lock.lock();
        for stream in streams {
            self.insert(stream);
        }
        *self.host(host).leased_graph.lock() = Some(fenced);
        Ok(())
    }

    /// Gives up a host. Its unflushed slices are discarded, and the server that adopts the host
    /// rebuilds them from the inbox.
    pub fn release(&self, host: &str) {
        let host = self.host(host);
        let commit_guard = self.commit_lock.lock();
        *host.leased_graph.lock() = None;
        let streams = std::mem::take(&mut *host.streams.lock());
        drop(commit_guard);
        for stream in &streams {
            stream.discard_unflushed();
        }
    }

    /// Marks a host as *watched* until the given time, because another server is querying it. What
    /// is read of a watched host is flushed promptly, so that the other server sees it.
    pub fn watch(&self, host: &str, until: Instant) {
        *self.host(host).watched_until.lock() = Some(until);
    }

    pub(super) fn is_watched(&self, host: &str) -> bool {
        self.host(host).watched_until.lock().is_some_and(|until| Instant::now() < until)
    }
}
