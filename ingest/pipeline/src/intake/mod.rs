//! Takes the logs that grow while a server runs: those that agents send, and the local collector's.
//!
//! An agent's piece is acknowledged once it is durable as it came. It is then read into slices in memory, and
//! every so often those become one on disk, in one commit with a checkpoint. So after a crash each stream goes
//! on from its checkpoint, and no record counts twice.

mod continuity;
mod followed;
mod group_commit;
mod host_info;
mod lease;
mod live;
mod original;
mod stream;
mod workers;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use backtrail_graph::{Graph, Result};
use parking_lot::{Condvar, Mutex};

pub use self::followed::FollowedLog;
use self::group_commit::Submission;
pub use self::group_commit::{Upload, UploadOutcome};
pub use self::host_info::HostInfo;
pub use self::original::OriginalReader;
use self::stream::Stream;
pub use self::stream::{StreamKind, checkpoint_offset, host_of_label};
use crate::{Observer, Policy, Progress};

pub const MAX_ADDRESSES: usize = 64;
const READ_QUANTUM: Duration = Duration::from_millis(10);
const MAX_READERS: usize = 16;

#[derive(Default)]
struct HostState {
    /// Oldest first.
    streams: Mutex<Vec<Arc<Stream>>>,
    info: Mutex<HostInfo>,
    /// In a cluster, what its streams are written through while this server has them.
    leased_graph: Mutex<Option<Graph>>,
    /// Until when another server is asking about it.
    watched_until: Mutex<Option<Instant>>,
    lag_ns: AtomicU64,
    lost: AtomicU64,
}

/// How far the server has got with what a host has sent.
#[derive(Default)]
pub struct IngestLag {
    pub backlog_bytes: u64,
    /// How long the first of those has waited.
    pub backlog_age: Duration,
    /// From the latest time that could be asked about until then, when last something was read.
    pub lag: Duration,
    /// How far the store is behind what is in memory.
    pub unflushed: Duration,
    /// By the kernel, in what has been read since the intake started.
    pub lost: u64,
}

pub struct Intake {
    graph: Graph,
    pub policy: Policy,
    observer: Arc<dyn Observer>,
    started: Instant,
    hosts: Mutex<HashMap<String, Arc<HostState>>>,
    /// The local collector's stream, which belongs to no agent's host.
    local_stream: Mutex<Option<Arc<Stream>>>,
    uploads: Sender<Option<Submission>>,
    /// Held while uploads are judged and written, and while a host comes or goes.
    commit_lock: Mutex<()>,
    /// The recordings that have something to read.
    queue: (Mutex<VecDeque<Arc<Stream>>>, Condvar),
    stopping: (AtomicBool, Mutex<()>, Condvar),
    busy_hosts: AtomicUsize,
    is_over_memory_limit: AtomicBool,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Intake {
    /// Goes on with what an earlier server left, which in a cluster waits for `adopt`. Its threads run until `stop`.
    pub fn start(graph: Graph, policy: Policy, observer: Arc<dyn Observer>) -> Result<Arc<Self>> {
        let ((offers, offered), started) = (mpsc::channel(), Instant::now());
        let (hosts, counting, queue, stopping, busy_hosts, is_overfull, threads) =
            Default::default();
        let intake = Arc::new(Self {
            graph,
            policy,
            observer,
            started,
            hosts,
            local_stream: Mutex::default(),
            uploads: offers,
            commit_lock: counting,
            queue,
            stopping,
            busy_hosts,
            is_over_memory_limit: is_overfull,
            threads,
        });
        if !intake.graph.is_shared() {
            intake
                .recover_streams(&intake.graph, None)?
                .into_iter()
                .for_each(|stream| intake.insert(stream));
        }
        intake.spawn("counter", move |intake| group_commit::run(intake, &offered));
        intake.spawn("keeper", workers::run_flusher);
        intake.spawn("audit", workers::run_audit_importer);
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).clamp(2, MAX_READERS) {
            intake.spawn("reader", workers::run_reader);
        }
        Ok(intake)
    }

    fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Self) + Send + 'static) {
        let (intake, builder) = (self.clone(), thread::Builder::new().name(name.to_owned()));
        self.threads.lock().push(builder.spawn(move || work(&intake)).expect("a thread can start"));
    }

    /// `reply` is called on another thread, unless the intake has stopped.
    pub fn submit(&self, upload: Upload, reply: impl FnOnce(UploadOutcome) + Send + 'static) {
        let _ = self.uploads.send(Some((upload, Box::new(reply))));
    }

    pub fn update_host_info(&self, host: &str, change: impl FnOnce(&mut HostInfo)) {
        change(&mut self.host(host).info.lock());
    }

    /// No more will come of the logs that this sender has begun.
    pub fn close_streams(&self, host: &str, sender: &str) {
        self.host(host)
            .streams
            .lock()
            .iter()
            .filter(|stream| stream.label.sender == sender)
            .for_each(|stream| stream.is_closed.store(true, SeqCst));
    }

    pub fn ingest_lag(&self, host: &str) -> IngestLag {
        let host = self.host(host);
        let streams = host.streams.lock();
        let arrivals =
            streams.iter().filter_map(|it| Some(it.arrivals.lock().front()?.1.elapsed()));
        IngestLag {
            backlog_bytes: streams.iter().map(|stream| stream.backlog_bytes()).sum(),
            backlog_age: arrivals.max().unwrap_or_default(),
            unflushed: streams.iter().filter_map(|it| it.flush_lag()).max().unwrap_or_default(),
            lag: Duration::from_nanos(host.lag_ns.load(SeqCst)),
            lost: host.lost.load(SeqCst),
        }
    }

    /// Stores what is only in memory, for whoever reads the store's files. It gives up after `patience`.
    pub fn flush_all(&self, patience: Duration) -> Result<()> {
        let start = Instant::now();
        let streams = self
            .streams(StreamKind::Recording)
            .into_iter()
            .take_while(|_| start.elapsed() < patience);
        streams
            .filter(|it| it.unflushed().since.is_some())
            .for_each(|it| workers::flush_stream(self, &it));
        self.graph.sync()
    }

    /// The same for one host.
    pub fn flush_host(&self, host: &str) {
        let streams = self.host(host).streams.lock().clone();
        streams
            .iter()
            .filter(|it| it.label.kind == StreamKind::Recording)
            .for_each(|it| workers::flush_stream(self, it));
    }

    /// Nothing is lost by it, or by not calling it.
    pub fn stop(&self) {
        self.stopping.0.store(true, SeqCst);
        let _ = self.uploads.send(None);
        drop((self.queue.0.lock(), self.stopping.1.lock()));
        self.queue.1.notify_all();
        self.stopping.2.notify_all();
        self.threads.lock().drain(..).for_each(|thread| drop(thread.join()));
    }

    fn is_stopping(&self) -> bool {
        self.stopping.0.load(SeqCst)
    }

    /// False if it is time to stop.
    fn sleep(&self, length: Duration) -> bool {
        self.stopping.2.wait_while_for(
            &mut self.stopping.1.lock(),
            |()| !self.is_stopping(),
            length,
        );
        !self.is_stopping()
    }

    fn host(&self, name: &str) -> Arc<HostState> {
        let mut hosts = self.hosts.lock();
        hosts
            .get(name)
            .cloned()
            .unwrap_or_else(|| hosts.entry(name.to_owned()).or_default().clone())
    }

    fn streams(&self, kind: StreamKind) -> Vec<Arc<Stream>> {
        let hosts = Vec::from_iter(self.hosts.lock().values().cloned());
        let all = hosts.iter().flat_map(|host| host.streams.lock().clone());
        let local = self.local_stream.lock().clone();
        all.chain(local).filter(|stream| stream.label.kind == kind).collect()
    }

    fn insert(&self, stream: Arc<Stream>) {
        if stream.is_local() {
            *self.local_stream.lock() = Some(stream.clone());
        } else {
            self.host(&stream.label.host).streams.lock().push(stream.clone());
        }
        self.enqueue(&stream);
    }

    fn remove(&self, stream: &Stream) {
        if stream.is_local() {
            *self.local_stream.lock() = None;
            return;
        }
        self.host(&stream.label.host)
            .streams
            .lock()
            .retain(|other| !std::ptr::eq(&**other, stream));
    }

    fn enqueue(&self, stream: &Arc<Stream>) {
        if stream.label.kind == StreamKind::Recording && !stream.is_queued.swap(true, SeqCst) {
            self.queue.0.lock().push_back(stream.clone());
            self.queue.1.notify_one();
        }
    }

    fn dequeue(&self) -> Option<Arc<Stream>> {
        let mut queue = self.queue.0.lock();
        self.queue.1.wait_while(&mut queue, |it| it.is_empty() && !self.is_stopping());
        let stream = queue.pop_front();
        drop(queue);
        stream.filter(|_| !self.is_stopping()).inspect(|it| it.is_queued.store(false, SeqCst))
    }

    fn note_progress(&self, stream: &Stream, progress: &Progress) {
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
