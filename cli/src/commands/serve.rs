use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use backtrail_graph::Graph;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::Format;
use crate::output;

pub fn bind(listen: SocketAddr) -> Result<TcpListener> {
    if !listen.ip().is_loopback() {
        bail!(
            "cannot listen on {listen}: the API has no access control; use a loopback address, and ssh -L from elsewhere"
        );
    }
    TcpListener::bind(listen).map_err(|error| {
        anyhow!("cannot listen on {listen}: {error}; choose another port with --listen")
    })
}

pub fn announce(format: Format, address: SocketAddr) -> std::io::Result<()> {
    let url = format!("http://{address}");
    output::print(format, &serde_json::json!({ "url": url }), |_| vec![format!("serving on {url}")])
}

pub async fn answer(
    graph: Arc<Graph>,
    listener: TcpListener,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<()> {
    listener.set_nonblocking(true)?;
    Ok(backtrail_api::serve(graph, listener.try_into()?, stop).await?)
}

#[tokio::main]
pub async fn run(data: &Path, format: Format, listen: SocketAddr) -> Result<()> {
    let listener = bind(listen)?;
    let graph = Graph::open(data)?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    announce(format, listener.local_addr()?)?;
    let stop = async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    answer(Arc::new(graph), listener, stop).await
}
