//! Ingests the logs that grow while a server runs: those that agents upload, and the local
//! collector's. Each such log is a *stream*.
//!
//! A *piece* of an agent's log is acknowledged once it is durable in the store's *inbox*, as it
//! arrived. A reader thread then turns it into slices in memory, which queries see at once. From time
//! to time a *flush* stores a stream's slices as one, in the same commit as its checkpoint. After a
//! crash each stream resumes from its checkpoint, so no record is lost or counted twice.
//!
//! This file starts and stops the threads. `state` has what they share.
//!
//! *Slices* are batches of edges and facts, and a *checkpoint* is the saved state of a log's
//! reader.

mod audit_stream;
mod continuity;
mod followed;
mod group_commit;
mod host_info;
mod label;
mod lease;
mod live;
mod original;
mod reader;
mod recording_stream;
mod state;
mod stream;
mod upload;
mod workers;

use std::sync::Arc;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use backtrail_graph::{Graph, Result};

pub use self::followed::FollowedLog;
pub use self::host_info::{HostInfo, MAX_ADDRESSES};
pub use self::label::{StreamKind, host_of_label};
pub use self::original::OriginalReader;
pub use self::state::{IngestLag, Intake};
pub use self::stream::checkpoint_offset;
use self::upload::Submission;
pub use self::upload::{Upload, UploadOutcome};
use crate::{Observer, Policy};

const MAX_READER_THREADS: usize = 16;

impl Intake {
    /// Starts the intake's threads, which run until [`Intake::stop`]. The streams that an earlier
    /// server has left are resumed at once, or in a cluster by [`Intake::adopt`].
    pub fn start(graph: Graph, policy: Policy, observer: Arc<dyn Observer>) -> Result<Arc<Self>> {
        let (sender, receiver) = mpsc::channel();
        let intake = Arc::new(Self::new(graph, policy, observer, sender));
        if !intake.needs_leases {
            for stream in lease::recover_streams(&intake.graph, None)? {
                intake.insert(stream);
            }
        }
        intake.spawn("group-commit", move |intake| group_commit::run(intake, &receiver));
        intake.spawn("flusher", workers::run_flusher);
        intake.spawn("audit", workers::run_audit_importer);
        let cpus = thread::available_parallelism().map_or(1, usize::from);
        for _ in 0..cpus.clamp(2, MAX_READER_THREADS) {
            intake.spawn("reader", workers::run_reader);
        }
        Ok(intake)
    }

    fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Self) + Send + 'static) {
        let intake = self.clone();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || work(&intake));
        self.threads.lock().push(thread.expect("a thread can start"));
    }

    /// Queues an upload for the next group commit. `reply` is called with the outcome on another
    /// thread. If the intake has stopped, it is dropped without being called.
    pub fn submit(&self, upload: Upload, reply: impl FnOnce(UploadOutcome) + Send + 'static) {
        let _ = self.uploads.send(Some(Submission { upload, reply: Box::new(reply) }));
    }

    /// Stores all slices that are only in memory, for a process that reads the store's files. Streams
    /// that have not been reached after `timeout` are skipped.
    pub fn flush_all(&self, timeout: Duration) -> Result<()> {
        let start = Instant::now();
        for stream in self.streams(StreamKind::Recording) {
            if start.elapsed() >= timeout {
                break;
            }
            if stream.unflushed().since.is_some() {
                workers::flush_stream(self, &stream);
            }
        }
        self.graph.sync()
    }

    /// Stores the slices of one host that are only in memory.
    pub fn flush_host(&self, host: &str) {
        let streams = self.host(host).streams.lock().clone();
        for stream in streams.iter().filter(|stream| stream.label.kind == StreamKind::Recording) {
            workers::flush_stream(self, stream);
        }
    }

    /// Stops the threads and waits for them. No data is lost by stopping, nor by exiting without it,
    /// because unflushed slices are rebuilt from the logs.
    pub fn stop(&self) {
        self.request_stop();
        for thread in self.threads.lock().drain(..) {
            let _ = thread.join();
        }
    }
}
