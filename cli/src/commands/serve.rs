use std::net::{SocketAddr, TcpListener};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use backtrail_graph::keep::{self, Retention};
use backtrail_graph::{Graph, Time};
use tokio::signal::unix::{SignalKind, signal};

use super::keep::TOO_LARGE;
use crate::args::{Format, Serve};
use crate::socket::Socket;
use crate::{output, spent};

const PRUNE_EVERY: Duration = Duration::from_secs(60);

/// One that has its store and its ports, and has yet to answer.
pub struct Server {
    pub graph: Graph,
    pub address: SocketAddr,
    data: PathBuf,
    listener: TcpListener,
    owner: UnixListener,
    retention: Retention,
}

impl Server {
    pub fn open(data: &Path, args: &Serve) -> Result<Self> {
        let listen = args.listen;
        if !listen.ip().is_loopback() {
            bail!(
                "cannot listen on {listen}: the API has no access control; use a loopback address, and ssh -L from elsewhere"
            );
        }
        let listener = TcpListener::bind(listen).map_err(|error| {
            anyhow!("cannot listen on {listen}: {error}; choose another port with --listen")
        })?;
        let graph = Graph::open(data)?;
        let owner =
            Socket::listen(data).with_context(|| format!("cannot make a socket in {data:?}"))?;
        let (address, retention) = (listener.local_addr()?, args.keep.retention());
        Ok(Self { graph, address, data: data.to_owned(), listener, owner, retention })
    }

    pub async fn answer(self, stop: impl Future<Output = ()> + Send + 'static) -> Result<()> {
        let Self { graph, data, listener, owner, retention, .. } = self;
        let ((running, stopped), pruned) = (mpsc::channel(), graph.clone());
        let pruner = thread::spawn(move || keep_pruning(&pruned, &data, &retention, &stopped));
        listener.set_nonblocking(true)?;
        owner.set_nonblocking(true)?;
        let (listener, owner) = (listener.try_into()?, Some(owner.try_into()?));
        let served = backtrail_api::serve_with_owner(graph, listener, owner, stop).await;
        drop(running);
        pruner.join().map_err(|_| anyhow!("retention has failed"))?;
        Ok(served?)
    }
}

/// Each trouble is told once, for as long as it lasts.
fn keep_pruning(graph: &Graph, data: &Path, retention: &Retention, stopped: &Receiver<()>) {
    let mut last = None;
    while *retention != Retention::default() {
        let pruned = keep::prune(graph, retention, Time::now()).map_err(anyhow::Error::from);
        let trouble = match pruned.and_then(|done| spent::free(data, &done.spent).map(|()| done)) {
            Ok(done) => done.is_too_large.then(|| TOO_LARGE.to_owned()),
            Err(error) => Some(format!("retention has failed, and will be tried again: {error:#}")),
        };
        trouble.iter().filter(|_| trouble != last).for_each(output::warn);
        last = trouble;
        if stopped.recv_timeout(PRUNE_EVERY) != Err(RecvTimeoutError::Timeout) {
            break;
        }
    }
}

pub fn announce(format: Format, address: SocketAddr) -> std::io::Result<()> {
    let url = format!("http://{address}");
    output::print(format, &serde_json::json!({ "url": url }), |_| vec![format!("serving on {url}")])
}

#[tokio::main]
pub async fn run(data: &Path, format: Format, args: Serve) -> Result<()> {
    let server = Server::open(data, &args)?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    announce(format, server.address)?;
    let stop = async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    server.answer(stop).await
}
