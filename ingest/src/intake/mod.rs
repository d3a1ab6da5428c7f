//! Takes the logs that agents send, a piece at a time.
//!
//! A piece is acknowledged once it is durable as it came. It is then read into slices in memory, and every
//! so often those become one on disk, in one commit with a bookmark: where the reading is, and all that it
//! remembers. So after a crash each stream goes on from its bookmark, and no record counts twice.

mod counter;
mod original;
mod recording;
mod sealed;
mod site;
mod stream;
mod tenure;
mod workers;

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use backtrail_graph::{Graph, Result};

use self::counter::Offer;
pub use self::counter::{Upload, Verdict};
pub use self::original::Original;
pub use self::sealed::Sealing;
pub use self::site::Site;
use self::stream::Stream;
pub use self::stream::{Kind, bookmark_offset, host_of_label};
use crate::{Observer, Progress, Redaction};

pub const MAX_ADDRESSES: usize = 64;
const TURN: Duration = Duration::from_millis(10);
const MAX_READERS: usize = 16;

/// No lock here guards anything that is used after a panic has left it half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct Host {
    /// Oldest first.
    streams: Mutex<Vec<Arc<Stream>>>,
    site: Mutex<Site>,
    /// In a cluster, what its streams are written through while this server has them.
    tenure: Mutex<Option<Graph>>,
    /// Until when another server is asking about it.
    watched: Mutex<Option<Instant>>,
    lag_ns: AtomicU64,
    lost: AtomicU64,
}

/// How far the server has got with what a host has sent.
#[derive(Default)]
pub struct Standing {
    pub backlog_bytes: u64,
    /// How long the first of those has waited.
    pub waited: Duration,
    /// From the latest time that could be asked about until then, when last something was read.
    pub lag: Duration,
    /// How far the store is behind what is in memory.
    pub unstored: Duration,
    /// By the kernel, in what has been read since the intake started.
    pub lost: u64,
}

pub struct Intake {
    graph: Graph,
    redaction: Redaction,
    pub sealing: Sealing,
    observer: Arc<dyn Observer>,
    started: Instant,
    hosts: Mutex<HashMap<String, Arc<Host>>>,
    offers: Sender<Option<Offer>>,
    /// Held while uploads are judged and written, and while a host comes or goes.
    counting: Mutex<()>,
    /// The recordings that have something to read.
    queue: (Mutex<VecDeque<Arc<Stream>>>, Condvar),
    stopping: (AtomicBool, Mutex<()>, Condvar),
    busy_hosts: AtomicUsize,
    is_overfull: AtomicBool,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Intake {
    /// Goes on with what an earlier server left, which in a cluster waits for `adopt`. Its threads run until `stop`.
    pub fn start(
        graph: Graph,
        redaction: Redaction,
        sealing: Sealing,
        observer: Arc<dyn Observer>,
    ) -> Result<Arc<Self>> {
        let ((offers, offered), started) = (mpsc::channel(), Instant::now());
        let (hosts, counting, queue, stopping, busy_hosts, is_overfull, threads) =
            Default::default();
        let intake = Arc::new(Self {
            graph,
            redaction,
            sealing,
            observer,
            started,
            hosts,
            offers,
            counting,
            queue,
            stopping,
            busy_hosts,
            is_overfull,
            threads,
        });
        if !intake.graph.is_shared() {
            intake
                .recover(&intake.graph, None)?
                .into_iter()
                .for_each(|stream| intake.insert(stream));
        }
        intake.spawn("counter", move |intake| counter::run(intake, &offered));
        intake.spawn("keeper", workers::keep);
        intake.spawn("audit", workers::import_audit);
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).clamp(2, MAX_READERS) {
            intake.spawn("reader", workers::read);
        }
        Ok(intake)
    }

    fn spawn(self: &Arc<Self>, name: &str, work: impl FnOnce(&Self) + Send + 'static) {
        let (intake, builder) = (self.clone(), thread::Builder::new().name(name.to_owned()));
        lock(&self.threads).push(builder.spawn(move || work(&intake)).expect("a thread can start"));
    }

    /// `reply` is called on another thread, unless the intake has stopped.
    pub fn offer(&self, upload: Upload, reply: impl FnOnce(Verdict) + Send + 'static) {
        let _ = self.offers.send(Some((upload, Box::new(reply))));
    }

    pub fn update_site(&self, host: &str, change: impl FnOnce(&mut Site)) {
        change(&mut lock(&self.host(host).site));
    }

    /// No more will come of the logs that this sender has begun.
    pub fn close(&self, host: &str, sender: &str) {
        lock(&self.host(host).streams)
            .iter()
            .filter(|stream| stream.label.sender == sender)
            .for_each(|stream| stream.is_closed.store(true, SeqCst));
    }

    pub fn standing(&self, host: &str) -> Standing {
        let host = self.host(host);
        let streams = lock(&host.streams);
        let arrivals =
            streams.iter().filter_map(|it| Some(lock(&it.arrivals).front()?.1.elapsed()));
        Standing {
            backlog_bytes: streams.iter().map(|stream| stream.backlog()).sum(),
            waited: arrivals.max().unwrap_or_default(),
            unstored: streams.iter().filter_map(|it| it.unstored()).max().unwrap_or_default(),
            lag: Duration::from_nanos(host.lag_ns.load(SeqCst)),
            lost: host.lost.load(SeqCst),
        }
    }

    /// Stores what is only in memory, for whoever reads the store's files. It gives up after `patience`.
    pub fn keep_all(&self, patience: Duration) -> Result<()> {
        let start = Instant::now();
        let streams =
            self.streams(Kind::Recording).into_iter().take_while(|_| start.elapsed() < patience);
        streams
            .filter(|it| it.unkept().since.is_some())
            .for_each(|it| workers::keep_one(self, &it));
        self.graph.sync()
    }

    /// The same for one host.
    pub fn keep(&self, host: &str) {
        let streams = lock(&self.host(host).streams).clone();
        streams
            .iter()
            .filter(|it| it.label.kind == Kind::Recording)
            .for_each(|it| workers::keep_one(self, it));
    }

    /// Nothing is lost by it, or by not calling it.
    pub fn stop(&self) {
        self.stopping.0.store(true, SeqCst);
        let _ = self.offers.send(None);
        drop((lock(&self.queue.0), lock(&self.stopping.1)));
        [&self.queue.1, &self.stopping.2].into_iter().for_each(Condvar::notify_all);
        lock(&self.threads).drain(..).for_each(|thread| drop(thread.join()));
    }

    fn is_stopping(&self) -> bool {
        self.stopping.0.load(SeqCst)
    }

    /// False if it is time to stop.
    fn rest(&self, length: Duration) -> bool {
        drop(
            self.stopping
                .2
                .wait_timeout_while(lock(&self.stopping.1), length, |()| !self.is_stopping()),
        );
        !self.is_stopping()
    }

    fn host(&self, name: &str) -> Arc<Host> {
        let mut hosts = lock(&self.hosts);
        hosts
            .get(name)
            .cloned()
            .unwrap_or_else(|| hosts.entry(name.to_owned()).or_default().clone())
    }

    fn streams(&self, kind: Kind) -> Vec<Arc<Stream>> {
        let hosts = Vec::from_iter(lock(&self.hosts).values().cloned());
        let all = hosts.iter().flat_map(|host| lock(&host.streams).clone());
        all.filter(|stream| stream.label.kind == kind).collect()
    }

    fn insert(&self, stream: Arc<Stream>) {
        lock(&self.host(&stream.label.host).streams).push(stream.clone());
        self.enqueue(&stream);
    }

    fn remove(&self, stream: &Stream) {
        lock(&self.host(&stream.label.host).streams)
            .retain(|other| !std::ptr::eq(&**other, stream));
    }

    fn enqueue(&self, stream: &Arc<Stream>) {
        if stream.label.kind == Kind::Recording && !stream.is_queued.swap(true, SeqCst) {
            lock(&self.queue.0).push_back(stream.clone());
            self.queue.1.notify_one();
        }
    }

    fn dequeue(&self) -> Option<Arc<Stream>> {
        let waited =
            self.queue.1.wait_while(lock(&self.queue.0), |it| it.is_empty() && !self.is_stopping());
        let stream = waited.unwrap_or_else(PoisonError::into_inner).pop_front();
        stream.filter(|_| !self.is_stopping()).inspect(|it| it.is_queued.store(false, SeqCst))
    }

    fn note_progress(&self, host: &str, progress: &Progress) {
        let host = self.host(host);
        progress.lag_ns.into_iter().for_each(|ns| host.lag_ns.store(ns, SeqCst));
        host.lost.fetch_add(progress.lost, SeqCst);
        self.observer.progress(progress);
    }
}
