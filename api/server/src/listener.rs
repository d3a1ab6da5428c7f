//! The public port, with or without TLS.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use axum::Router;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::signal::unix::{SignalKind, signal};

/// For a request's head, and so for an idle connection too.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const LAST_REQUESTS: Duration = Duration::from_secs(20);

pub struct Listener {
    socket: TcpListener,
    tls: Option<(RustlsConfig, [PathBuf; 2])>,
    head_timeout: Duration,
}

fn load([certificate, key]: &[PathBuf; 2]) -> Result<ServerConfig, String> {
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|error| {
        format!("cannot read the certificate {certificate:?}: {error}; give a PEM file")
    })?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| {
        format!("cannot read the key {key:?}: {error}; give a PEM file without a password")
    })?;
    let config = ServerConfig::builder_with_provider(backtrail_protocol::tls::crypto_provider())
        .with_safe_default_protocol_versions();
    let config = config.and_then(|it| it.with_no_client_auth().with_single_cert(chain, secret));
    config.map_err(|error| format!("cannot use {certificate:?} with {key:?}: {error}"))
}

impl Listener {
    /// `tls` is the files of the certificate and of its key.
    pub fn bind(address: SocketAddr, tls: Option<[PathBuf; 2]>) -> Result<Self, String> {
        let tls = tls
            .map(|files| {
                load(&files).map(|config| (RustlsConfig::from_config(config.into()), files))
            })
            .transpose()?;
        let socket = TcpListener::bind(address).map_err(|error| {
            format!("cannot listen on {address}: {error}; choose another address with --listen")
        })?;
        // A whole fleet connects at once after a restart.
        let _ = nix::sys::socket::listen(&socket, nix::sys::socket::Backlog::MAXCONN);
        Ok(Self { socket, tls, head_timeout: HEAD_TIMEOUT })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub(crate) async fn serve(
        self,
        router: Router,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let (handle, service) =
            (Handle::new(), router.into_make_service_with_connect_info::<SocketAddr>());
        let mut server = axum_server::from_tcp(self.socket)?.http1_only().handle(handle.clone());
        server.http_builder().http1().header_read_timeout(self.head_timeout);
        // An answer goes out in pieces, and the last must not wait for the others to be acknowledged.
        let plain = NoDelayAcceptor::new();
        let served = async {
            let Some((config, files)) = self.tls else {
                return server.acceptor(plain).serve(service).await;
            };
            let acceptor = RustlsAcceptor::new(config.clone()).acceptor(plain);
            tokio::select! {
                served = server.acceptor(acceptor).serve(service) => served,
                failed = reload_on_hangup(&config, &files) => failed,
            }
        };
        let stopping = async {
            stop.await;
            handle.graceful_shutdown(Some(LAST_REQUESTS));
            std::future::pending().await
        };
        tokio::select! { served = served => served, never = stopping => never }
    }
}

async fn reload_on_hangup(config: &RustlsConfig, files: &[PathBuf; 2]) -> io::Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    loop {
        hangups.recv().await;
        match load(files) {
            Ok(new) => config.reload_from_config(new.into()),
            Err(error) => crate::warn(&format_args!("{error}; the last one stays in use")),
        }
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
            tokio::select! {
                served = listener.serve(Router::new(), std::future::pending::<()>()) => panic!("{served:?}"),
                closed = closed => assert!(closed.unwrap().is_ok()),
            }
        });
    }
}
