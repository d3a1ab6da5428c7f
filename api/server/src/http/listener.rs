//! The server's public TCP port, with or without TLS. SIGHUP reloads the certificate and its key.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::Router;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::signal::unix::{SignalKind, signal};
use tracing::{debug, error};

use crate::config::TlsFiles;

/// How long a client may take to send a request's head. This also closes idle connections.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the requests that are in flight at a shutdown may take to finish.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<Tls>,
    head_timeout: Duration,
}

/// A TLS configuration in use, and the files from which it is reloaded.
struct Tls {
    config: RustlsConfig,
    files: TlsFiles,
}

impl Tls {
    /// Runs until it is dropped, unless the signal handler cannot be installed.
    async fn reload_on_hangup(&self) -> io::Result<()> {
        let mut hangups = signal(SignalKind::hangup())?;
        loop {
            hangups.recv().await;
            match load_tls_config(&self.files) {
                Ok(config) => {
                    self.config.reload_from_config(config.into());
                    debug!("reloaded the TLS certificate");
                }
                Err(error) => error!("{error}; the last one stays in use"),
            }
        }
    }
}

fn load_tls_config(files: &TlsFiles) -> Result<rustls::ServerConfig> {
    let TlsFiles { certificate, key } = files;
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect).map_err(
        |error| anyhow!("cannot read the certificate {certificate:?}: {error}; give a PEM file"),
    )?;
    let private_key = PrivateKeyDer::from_pem_file(key).map_err(|error| {
        anyhow!("cannot read the key {key:?}: {error}; give a PEM file without a password")
    })?;
    rustls::ServerConfig::builder_with_provider(backtrail_protocol::tls::crypto_provider())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private_key))
        .map_err(|error| anyhow!("cannot use {certificate:?} with {key:?}: {error}"))
}

impl Listener {
    pub fn bind(address: SocketAddr, tls_files: Option<TlsFiles>) -> Result<Self> {
        let mut tls = None;
        if let Some(files) = tls_files {
            let config = RustlsConfig::from_config(load_tls_config(&files)?.into());
            tls = Some(Tls { config, files });
        }
        let socket = TcpListener::bind(address).map_err(|error| {
            anyhow!("cannot listen on {address}: {error}; choose another address with --listen")
        })?;
        // The backlog is raised because a whole fleet connects at once after a restart.
        let _ = nix::sys::socket::listen(&socket, nix::sys::socket::Backlog::MAXCONN);
        Ok(Self { socket, tls, head_timeout: HEAD_TIMEOUT })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Serves `router` until `stop` is ready and the requests in flight have finished.
    pub async fn serve(self, router: Router, stop: impl Future<Output = ()>) -> io::Result<()> {
        let handle = Handle::new();
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        let mut server = axum_server::from_tcp(self.socket)?.http1_only().handle(handle.clone());
        server.http_builder().http1().header_read_timeout(self.head_timeout);
        // A response goes out in chunks, and the last must not wait for the ACK of the others.
        let no_delay = NoDelayAcceptor::new();
        let serving = async {
            let Some(tls) = self.tls else {
                return server.acceptor(no_delay).serve(service).await;
            };
            let acceptor = RustlsAcceptor::new(tls.config.clone()).acceptor(no_delay);
            tokio::select! {
                served = server.acceptor(acceptor).serve(service) => served,
                failed = tls.reload_on_hangup() => failed,
            }
        };
        let stopping = async {
            stop.await;
            handle.graceful_shutdown(Some(SHUTDOWN_GRACE));
            std::future::pending().await
        };
        tokio::select! { served = serving => served, never = stopping => never }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn a_connection_without_a_request_is_closed() {
        let mut listener = Listener::bind("127.0.0.1:0".parse().unwrap(), None).unwrap();
        listener.head_timeout = Duration::from_millis(10);
        let mut idle = TcpStream::connect(listener.address().unwrap()).unwrap();
        idle.set_read_timeout(Some(HEAD_TIMEOUT / 2)).unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let closed = runtime.spawn_blocking(move || idle.read_to_end(&mut Vec::new()));
        runtime.block_on(async {
            let serving = listener.serve(Router::new(), std::future::pending::<()>());
            tokio::select! {
                served = serving => panic!("{served:?}"),
                closed = closed => assert!(closed.unwrap().is_ok()),
            }
        });
    }
}
