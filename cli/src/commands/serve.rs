use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use backtrail_graph::Graph;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::Format;
use crate::output;

#[tokio::main]
pub async fn run(data: &Path, format: Format, listen: SocketAddr) -> Result<()> {
    if !listen.ip().is_loopback() {
        bail!(
            "cannot listen on {listen}: the API has no access control; use a loopback address, and ssh -L from elsewhere"
        );
    }
    let graph = Graph::open(data)?;
    let listener = TcpListener::bind(listen).await.map_err(|error| {
        anyhow!("cannot listen on {listen}: {error}; choose another port with --listen")
    })?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let url = format!("http://{}", listener.local_addr()?);
    output::print(format, &serde_json::json!({ "url": url }), |_| {
        vec![format!("serving on {url}")]
    })?;
    let stop = async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    Ok(backtrail_api::serve(graph, listener, stop).await?)
}
