//! `serve`.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use backtrail_api::{Desk, Listener, Telemetry};
use backtrail_catalog::{Catalog, LockName, NewToken, Role};
use backtrail_graph::Graph;
use backtrail_ingest::intake::Intake;
use backtrail_ingest::{Policy, SealPolicy};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigHandler, Signal};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::pruner::Pruner;
use crate::args::{Format, Serve};
use crate::socket::Socket;
use crate::store::Location;
use crate::{output, seal_key};

const SIGN_IN_NAME: &str = "first-start";
/// The link may end up in a service's log.
const SIGN_IN_LASTS: &str = "24h";
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// One that has its store and its ports, and has yet to answer.
pub struct Server {
    pub intake: Arc<Intake>,
    pub greeting: Greeting,
    catalog: Catalog,
    desk: Arc<Desk>,
    telemetry: Arc<Telemetry>,
    listener: Listener,
    owner: UnixListener,
    pruner: Pruner,
}

#[derive(Clone, Serialize)]
pub struct Greeting {
    url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    sign_in: Option<String>,
}

impl Greeting {
    pub fn print(&self, format: Format) -> std::io::Result<()> {
        let sign_in = self
            .sign_in
            .iter()
            .map(|link| format!("sign in as admin within {SIGN_IN_LASTS}: {link}"));
        output::print(format, self, |_| {
            [format!("serving on {}", self.url)].into_iter().chain(sign_in).collect()
        })
    }
}

/// Only the first start with a catalog makes one.
async fn first_token(catalog: &Catalog) -> Result<Option<String>> {
    if catalog
        .tokens()
        .await?
        .iter()
        .any(|token| token.name == SIGN_IN_NAME && token.role == Role::Admin)
    {
        return Ok(None);
    }
    let new = NewToken {
        name: SIGN_IN_NAME.into(),
        role: Role::Admin,
        expires: Some(SIGN_IN_LASTS.into()),
        uses: None,
    };
    Ok(Some(catalog.issue_token(new).await?.token))
}

/// Closing the catalog first moves its write-ahead log into the database, and then frees what the reserve has lent.
async fn close_catalog(catalog: &Catalog, graph: Option<&Graph>) {
    if let Some(graph) = graph {
        graph.lend_reserve(Catalog::BYTES_TO_OPEN);
    }
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, catalog.close()).await;
    if let Some(graph) = graph {
        graph.refill_reserve();
    }
}

impl Server {
    pub async fn open(at: &Location, args: &Serve) -> Result<Self> {
        let data = at.folder()?;
        if args.capture.cgroup.is_some() && !args.collect {
            bail!("`cgroup` is set, but nothing is recorded without `collect`");
        }
        if at.cluster()?.is_some() {
            ensure!(
                at.database_url.is_some(),
                "a cluster's servers share a catalog; name it with --database-url"
            );
            ensure!(
                args.seal_key.is_some(),
                "a cluster's servers share a key; give each the same --seal-key, from `backtrail keygen`"
            );
            ensure!(
                Socket::find(data).is_none(),
                "another server has {data:?}; give each a --data folder of its own"
            );
        }
        let tls = match (&args.tls_cert, &args.tls_key) {
            (Some(certificate), Some(key)) => Some([certificate, key].map(PathBuf::clone)),
            (None, None) => None,
            _ => bail!("give both --tls-cert and --tls-key"),
        };
        if tls.is_none() && !args.listen.ip().is_loopback() {
            output::warn("tokens and answers travel as plain HTTP; give --tls-cert and --tls-key");
        }
        let listener = Listener::bind(args.listen, tls).map_err(|error| anyhow!(error))?;
        let telemetry = Telemetry::from_environment().map_err(|error| anyhow!(error))?;
        // Each agent keeps a connection.
        let _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
        // A local store is opened first. If it is damaged the catalog stays untouched, and on a full disk it makes room.
        let local = if at.cluster()?.is_none() { Some(at.open(true)?) } else { None };
        if let Some(graph) = &local {
            graph.lend_reserve(Catalog::BYTES_TO_OPEN);
        }
        let catalog = Catalog::open(data, at.database_url.as_deref()).await?;
        let started =
            Self::start(at, args, local.clone(), catalog.clone(), listener, telemetry).await;
        match &started {
            Ok(server) => {
                // Where this fails, the catalog's writes need free space as they come.
                let _ = Catalog::preallocate(data);
                server.pruner.graph.refill_reserve();
            }
            Err(_) => close_catalog(&catalog, local.as_ref()).await,
        }
        started
    }

    async fn start(
        at: &Location,
        args: &Serve,
        local: Option<Graph>,
        catalog: Catalog,
        listener: Listener,
        telemetry: Arc<Telemetry>,
    ) -> Result<Self> {
        let data = at.folder()?;
        let mut config = args.config(at.settings.clone());
        let turn = catalog.lock(LockName::Startup).await?;
        let graph = local.map_or_else(|| at.open(true), Ok)?;
        let owner =
            Socket::listen(data).with_context(|| format!("cannot make a socket in {data:?}"))?;
        let key = seal_key::open(data, args.seal_key.as_deref())?;
        let sealing = SealPolicy { key, stores_originals: !args.keep_originals.is_zero() };
        let policy = Policy { sealing: Some(sealing), ..args.secrets.policy() };
        let intake = Intake::start(graph.clone(), policy.clone(), telemetry.clone())?;
        let (scheme, address) = (listener.scheme(), listener.address()?);
        let own = if address.ip().is_unspecified() {
            SocketAddr::from((Ipv4Addr::LOCALHOST, address.port()))
        } else {
            address
        };
        config.public_url = config.public_url.or_else(|| format!("{scheme}://{own}").parse().ok());
        // Last, since a start that fails after this has used the link up unseen.
        let sign_in =
            first_token(&catalog).await?.and_then(|token| config.link(&format!("#token={token}")));
        drop(turn);
        let desk = Desk::new(graph.clone(), catalog.clone(), config, policy.redactor());
        Ok(Self {
            pruner: Pruner {
                graph,
                policy,
                desk: desk.clone(),
                data: data.to_owned(),
                retention: args.keep.retention(),
                keep_originals: args.keep_originals,
            },
            intake,
            greeting: Greeting { url: format!("{scheme}://{address}"), sign_in },
            catalog,
            desk,
            telemetry,
            listener,
            owner,
        })
    }

    pub async fn answer(self, stop: impl Future<Output = ()> + Send + 'static) -> Result<()> {
        let Self { catalog, desk, telemetry, listener, owner, intake, pruner, .. } = self;
        let graph = pruner.graph.clone();
        let (running, stopped) = mpsc::channel();
        let pruner = thread::spawn(move || pruner.run(&stopped));
        owner.set_nonblocking(true)?;
        let served =
            backtrail_api::serve(desk, telemetry, intake, listener, owner.try_into()?, stop).await;
        drop(running);
        pruner.join().map_err(|_| anyhow!("retention has failed"))?;
        close_catalog(&catalog, Some(&graph)).await;
        Ok(served?)
    }
}

/// SIGHUP asks for a reload, and so must stop neither a recorder nor a server without a certificate.
pub fn ignore_hangups() -> nix::Result<()> {
    // SAFETY: no handler is installed.
    unsafe { nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigIgn) }.map(drop)
}

#[tokio::main]
pub async fn run(at: &Location, format: Format, args: Serve) -> Result<()> {
    ignore_hangups()?;
    let server = Server::open(at, &args).await?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    server.greeting.print(format)?;
    let stop = async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    server.answer(stop).await
}
