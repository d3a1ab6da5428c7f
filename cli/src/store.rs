//! The store, whether this process opens it or a server has it.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use backtrail_api::imports::{Import, Imported};
use backtrail_api::orders::{AdminCommand, KEEP_ROUTE, RecoverLogs};
use backtrail_api::questions::Question;
use backtrail_api::{Config, Problem};
use backtrail_catalog::Catalog;
use backtrail_graph::{ClusterAddress, Graph};
use backtrail_ingest::Policy;

use crate::client::Client;
use crate::socket::Socket;
use crate::{logs, output};

/// What the global flags say.
pub struct Location {
    pub data: PathBuf,
    pub server: Option<String>,
    pub database_url: Option<String>,
    pub store_url: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub settings: Config,
}

pub enum Store {
    Own(Graph),
    Served(Client),
}

impl Location {
    pub fn cluster(&self) -> Result<Option<ClusterAddress>> {
        self.store_url
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|why| anyhow!("--store-url: {why}"))
    }

    /// In this process, whatever servers there are. For writing, it is made if need be.
    pub fn open(&self, is_for_writing: bool) -> Result<Graph> {
        Ok(match self.cluster()? {
            Some(address) => Graph::connect(&address, is_for_writing),
            None if is_for_writing => Graph::open(&self.data),
            None => Graph::open_read_only(&self.data),
        }?)
    }

    /// `None` if no server has the store.
    pub fn client(&self) -> Result<Option<Client>> {
        match &self.server {
            Some(url) => Client::remote(url, self.ca_file.as_deref()).map(Some),
            None => Socket::find(&self.data).map(Client::owner).transpose(),
        }
    }

    /// For a command that only a server can answer.
    pub fn served(&self) -> Result<Client> {
        self.client()?
            .context("no server has this store; start `backtrail serve`, or give --server")
    }

    #[tokio::main(flavor = "current_thread")]
    pub async fn with_catalog<T>(&self, work: impl AsyncFnOnce(Catalog) -> Result<T>) -> Result<T> {
        let catalog = Catalog::open(&self.data, self.database_url.as_deref()).await?;
        let done = work(catalog.clone()).await;
        catalog.close().await;
        done
    }

    /// A server has limits of its own, so a question that `has_budget` is answered by this process.
    pub fn read(&self, has_budget: bool) -> Result<Store> {
        match self.client()?.filter(|_| self.server.is_some() || !has_budget) {
            Some(client) => Ok(Store::Served(client)),
            None => self.open_read_only().map(Store::Own),
        }
    }

    /// Also beside a server, which first stores what it has only in memory.
    pub fn open_read_only(&self) -> Result<Graph> {
        if let Some(socket) = Socket::find(self.folder()?) {
            Client::owner(socket)?.call::<()>(
                reqwest::Method::POST,
                KEEP_ROUTE,
                None,
                Vec::new(),
            )?;
        }
        self.open(false)
    }

    /// For a command that cannot work from afar.
    pub fn folder(&self) -> Result<&std::path::Path> {
        ensure!(
            self.server.is_none(),
            "--server does not change what is kept; run this on the server's machine, with --data"
        );
        Ok(&self.data)
    }

    /// Makes the store if need be.
    pub fn write(&self) -> Result<Store> {
        self.folder()?;
        self.fill()
    }

    /// The same, but it may be another machine's. This machine's store first takes up the logs that killed
    /// recorders have left.
    pub fn fill(&self) -> Result<Store> {
        let store = match self.client()? {
            Some(client) => Store::Served(client),
            None => Store::Own(self.open(true)?),
        };
        if self.server.is_none() && logs::list(&self.data).next().is_some() {
            let directory = std::path::absolute(logs::folder(&self.data)?)?;
            store.order(RecoverLogs(directory))?.into_iter().for_each(output::warn);
        }
        Ok(store)
    }

    pub fn change(&self) -> Result<Store> {
        self.folder()?;
        drop(self.read(false)?);
        self.write()
    }
}

pub fn is_missing(error: &anyhow::Error) -> bool {
    use backtrail_graph::Error::{NoStore, NoStoreInCluster};
    matches!(error.downcast_ref(), Some(NoStore(_) | NoStoreInCluster))
}

pub fn fail(problem: Problem) -> anyhow::Error {
    anyhow!(problem.detail)
}

impl Store {
    pub fn ask<Q: Question>(&self, question: &Q) -> Result<Result<Q::Reply, Problem>> {
        match self {
            Self::Own(graph) => Ok(question.ask(graph, question.budget()?).map_err(Problem::from)),
            Self::Served(client) => client.ask(question),
        }
    }

    pub fn order<O: AdminCommand>(&self, order: O) -> Result<O::Reply> {
        match self {
            Self::Own(graph) => Ok(order.execute(graph, &Policy::without_server())?),
            Self::Served(client) => client.order(&order),
        }
    }

    pub fn import(
        &self,
        how: &Import,
        log: impl Read + Send + 'static,
    ) -> Result<Result<Imported, Problem>> {
        match self {
            Self::Own(graph) => Ok(how.run(graph, &Policy::without_server(), log)),
            Self::Served(client) => client.import(how, log),
        }
    }
}
