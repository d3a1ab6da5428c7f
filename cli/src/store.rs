//! The store, whether this process opens it or a server has it.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use backtrail_api::Problem;
use backtrail_api::orders::{Import, Imported, Order};
use backtrail_api::questions::Question;
use backtrail_graph::Graph;

use crate::client::Client;
use crate::socket::Socket;

/// What `--data` and `--server` say.
pub struct Location {
    pub data: PathBuf,
    pub server: Option<String>,
}

pub enum Store {
    Own(Graph),
    Served(Client),
}

impl Location {
    /// A server has limits of its own, so a question that `has_budget` is answered by this process.
    pub fn read(&self, has_budget: bool) -> Result<Store> {
        Ok(match (&self.server, Socket::find(&self.data).filter(|_| !has_budget)) {
            (Some(url), _) => Store::Served(Client::remote(url)?),
            (None, Some(socket)) => Store::Served(Client::owner(socket)?),
            (None, None) => Store::Own(Graph::open_read_only(&self.data)?),
        })
    }

    /// For a command that cannot work from afar.
    pub fn folder(&self) -> Result<&std::path::Path> {
        ensure!(
            self.server.is_none(),
            "--server only answers questions and takes imports; run this on the server's machine, with --data"
        );
        Ok(&self.data)
    }

    /// Makes the store if need be.
    pub fn write(&self) -> Result<Store> {
        Ok(match Socket::find(self.folder()?) {
            Some(socket) => Store::Served(Client::owner(socket)?),
            None => Store::Own(Graph::open(&self.data)?),
        })
    }

    /// The same, but it may be another machine's.
    pub fn fill(&self) -> Result<Store> {
        self.server
            .as_deref()
            .map_or_else(|| self.write(), |url| Client::remote(url).map(Store::Served))
    }

    pub fn change(&self) -> Result<Store> {
        self.folder()?;
        drop(self.read(false)?);
        self.write()
    }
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

    pub fn order<O: Order>(&self, order: O) -> Result<O::Reply> {
        match self {
            Self::Own(graph) => Ok(order.run(graph)?),
            Self::Served(client) => client.order(&order)?.map_err(fail),
        }
    }

    pub fn import(
        &self,
        how: &Import,
        log: impl Read + Send + 'static,
    ) -> Result<Result<Imported, Problem>> {
        match self {
            Self::Own(graph) => Ok(how.run(graph, log)),
            Self::Served(client) => client.import(how, log),
        }
    }
}
