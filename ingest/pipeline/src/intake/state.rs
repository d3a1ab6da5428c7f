//! The state that the intake's threads share: each host's streams, the queue of streams that have
//! something to read, and the signal to stop.
//!
//! The *intake* reads growing logs, called *streams*, into *slices* (batches of edges and facts) in
//! memory, and later *flushes* those to the store. `lease.rs` explains leases and fences.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use backtrail_graph::Graph;
use parking_lot::{Condvar, Mutex};

use super::host_info::HostInfo;
use super::label::StreamKind;
use super::stream::Stream;
use super::upload::Submission;
use crate::{Observer, Policy, Progress};

/// What the intake knows of one agent's host.
#[derive(Default)]
pub(super) struct HostState {
    /// The host's unfinished streams, oldest first.
    pub streams: Mutex<Vec<Arc<Stream>>>,
    pub info: Mutex<HostInfo>,
    /// In a cluster, the fenced graph through which the streams are written while this server holds
    /// the host's lease.
    pub leased_graph: Mutex<Option<Graph>>,
    /// The time until which the host is flushed early, because another server is querying it.
    pub watched_until: Mutex<Option<Instant>>,
    /// The current value of [`IngestLag::lag`].
    lag_ns: AtomicU64,
    /// The current value of [`IngestLag::lost`].
    lost: AtomicU64,
}

/// How far the server is behind what a host has sent.
#[derive(Default)]
pub struct IngestLag {
    /// The number of bytes that have been received and not yet read.
    pub backlog_bytes: u64,
    /// How long the oldest of those bytes has waited.
    pub backlog_age: Duration,
    /// How old the latest time that queries could see was, when the host's log was last read.
    pub lag: Duration,
    /// How far the store is behind the slices in memory.
    pub unflushed: Duration,
    /// The number of records that the kernel lost, in what has been read since the intake started.
    pub lost: u64,
}

/// A server's ingest of growing logs. Create it with [`Intake::start`].
pub struct Intake {
    pub(super) graph: Graph,
    /// Whether other servers write to the store too, so that a host's streams are written only under its lease.
    pub(super) needs_leases: bool,
    pub policy: Policy,
    pub(super) observer: Arc<dyn Observer>,
    pub(super) started: Instant,
    hosts: Mutex<HashMap<String, Arc<HostState>>>,
    /// The local collector's stream, which belongs to no agent's host.
    local_stream: Mutex<Option<Arc<Stream>>>,
    /// The channel to the group commit's thread. `None` tells that thread to stop.
    pub(super) uploads: Sender<Option<Submission>>,
    /// Held while uploads are validated and written, and while a host is adopted or released.
    pub(super) commit_lock: Mutex<()>,
    /// The recordings that have something to read.
    read_queue: Mutex<VecDeque<Arc<Stream>>>,
    read_queue_changed: Condvar,
    is_stopping: AtomicBool,
    /// The lock under which threads wait in `sleep`.
    sleep_lock: Mutex<()>,
    stop_requested: Condvar,
    /// The number of recordings with a backlog, among which the backlog's limit is divided.
    pub(super) busy_hosts: AtomicUsize,
    /// Whether unflushed slices take so much memory that reading must pause.
    pub(super) is_over_memory_limit: AtomicBool,
    pub(super) threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Intake {
    pub(super) fn new(
        graph: Graph,
        policy: Policy,
        observer: Arc<dyn Observer>,
        uploads: Sender<Option<Submission>>,
    ) -> Self {
        Self {
            needs_leases: graph.shared().is_some(),
            graph,
            policy,
            observer,
            started: Instant::now(),
            hosts: Mutex::default(),
            local_stream: Mutex::default(),
            uploads,
            commit_lock: Mutex::default(),
            read_queue: Mutex::default(),
            read_queue_changed: Condvar::new(),
            is_stopping: AtomicBool::new(false),
            sleep_lock: Mutex::default(),
            stop_requested: Condvar::new(),
            busy_hosts: AtomicUsize::new(0),
            is_over_memory_limit: AtomicBool::new(false),
            threads: Mutex::default(),
        }
    }

    /// Changes what is known of a host's boot, addresses and clock.
    pub fn update_host_info(&self, host: &str, change: impl FnOnce(&mut HostInfo)) {
        change(&mut self.host(host).info.lock());
    }

    /// Closes the streams that the agent `sender` has begun, because it will send no more of them.
    pub fn close_streams(&self, host: &str, sender: &str) {
        for stream in self.host(host).streams.lock().iter() {
            if stream.label.sender == sender {
                stream.is_closed.store(true, SeqCst);
            }
        }
    }

    /// Returns how far the server is behind what `host` has sent.
    pub fn ingest_lag(&self, host: &str) -> IngestLag {
        let host = self.host(host);
        let streams = host.streams.lock();
        let backlog_ages = streams.iter().filter_map(|stream| stream.backlog_age());
        let flush_lags = streams.iter().filter_map(|stream| stream.flush_lag());
        IngestLag {
            backlog_bytes: streams.iter().map(|stream| stream.backlog_bytes()).sum(),
            backlog_age: backlog_ages.max().unwrap_or_default(),
            unflushed: flush_lags.max().unwrap_or_default(),
            lag: Duration::from_nanos(host.lag_ns.load(SeqCst)),
            lost: host.lost.load(SeqCst),
        }
    }

    /// Tells all threads to stop, and wakes those that are waiting.
    pub(super) fn request_stop(&self) {
        self.is_stopping.store(true, SeqCst);
        let _ = self.uploads.send(None);
        // A thread checks the flag under one of these locks. Taking each ensures that a thread which
        // saw the old value is waiting by now, and cannot miss the notification.
        drop(self.read_queue.lock());
        drop(self.sleep_lock.lock());
        self.read_queue_changed.notify_all();
        self.stop_requested.notify_all();
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    /// Sleeps for `duration`. Returns false, at once, if the intake is stopping.
    pub(super) fn sleep(&self, duration: Duration) -> bool {
        let mut guard = self.sleep_lock.lock();
        self.stop_requested.wait_while_for(&mut guard, |()| !self.is_stopping(), duration);
        !self.is_stopping()
    }

    /// Returns the state of a host, which is created on first use.
    pub(super) fn host(&self, name: &str) -> Arc<HostState> {
        let mut hosts = self.hosts.lock();
        match hosts.get(name) {
            Some(host) => host.clone(),
            None => hosts.entry(name.to_owned()).or_default().clone(),
        }
    }

    /// Returns all streams of one kind, including the local collector's.
    pub(super) fn streams(&self, kind: StreamKind) -> Vec<Arc<Stream>> {
        let hosts: Vec<_> = self.hosts.lock().values().cloned().collect();
        let uploaded = hosts.iter().flat_map(|host| host.streams.lock().clone());
        let local = self.local_stream.lock().clone();
        uploaded.chain(local).filter(|stream| stream.label.kind == kind).collect()
    }

    /// Registers a stream, and queues it for reading.
    pub(super) fn insert(&self, stream: Arc<Stream>) {
        if stream.is_local() {
            *self.local_stream.lock() = Some(stream.clone());
        } else {
            self.host(&stream.label.host).streams.lock().push(stream.clone());
        }
        self.enqueue(&stream);
    }

    /// Unregisters a stream that has finished or has been abandoned.
    pub(super) fn remove(&self, stream: &Stream) {
        if stream.is_local() {
            *self.local_stream.lock() = None;
        } else {
            let host = self.host(&stream.label.host);
            host.streams.lock().retain(|other| !std::ptr::eq(&**other, stream));
        }
    }

    /// Queues a recording for a reader thread, unless it is queued already. Audit streams are not
    /// queued, because their thread polls them.
    pub(super) fn enqueue(&self, stream: &Arc<Stream>) {
        if stream.label.kind == StreamKind::Recording && !stream.is_queued.swap(true, SeqCst) {
            self.read_queue.lock().push_back(stream.clone());
            self.read_queue_changed.notify_one();
        }
    }

    /// Waits for a recording to read. Returns `None` if the intake is stopping.
    pub(super) fn dequeue(&self) -> Option<Arc<Stream>> {
        let mut queue = self.read_queue.lock();
        self.read_queue_changed
            .wait_while(&mut queue, |queue| queue.is_empty() && !self.is_stopping());
        let stream = queue.pop_front()?;
        drop(queue);
        if self.is_stopping() {
            return None;
        }
        stream.is_queued.store(false, SeqCst);
        Some(stream)
    }

    /// Adds what has been read from `stream` to its host's counters, and reports it to the observer.
    pub(super) fn note_progress(&self, stream: &Stream, progress: &Progress) {
        if !stream.is_local() {
            let host = self.host(&stream.label.host);
            if let Some(lag_ns) = progress.lag_ns {
                host.lag_ns.store(lag_ns, SeqCst);
            }
            host.lost.fetch_add(progress.lost, SeqCst);
        }
        self.observer.report_progress(progress);
    }
}
