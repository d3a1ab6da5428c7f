//! Talks to a server.

use std::io::{BufReader, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use backtrail_api::Problem;
use backtrail_api::imports::{Import, Imported};
use backtrail_api::orders::AdminCommand;
use backtrail_api::questions::Question;
use reqwest::blocking::{self, Body, RequestBuilder, Response};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;

use crate::socket::Socket;
use crate::store::fail;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Client {
    http: blocking::Client,
    /// Without a slash at its end.
    url: String,
    token: Option<String>,
    socket: Option<Socket>,
}

/// The inner error is what the server said.
type Outcome<T> = Result<Result<T, Problem>>;

impl Client {
    pub fn remote(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let is_http = Url::parse(url)
            .is_ok_and(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
        ensure!(is_http, "{url:?} is not a server's address; give such as http://127.0.0.1:7447");
        let token = std::env::var("BACKTRAIL_TOKEN").ok();
        Self::new(url.trim_end_matches('/'), ca_file, token, None)
    }

    pub fn owner(socket: Socket) -> Result<Self> {
        Self::new("http://localhost", None, None, Some(socket))
    }

    fn new(
        url: &str,
        ca_file: Option<&Path>,
        token: Option<String>,
        socket: Option<Socket>,
    ) -> Result<Self> {
        let http = backtrail_protocol::tls::client_builder(url, ca_file)
            .map_err(|error| anyhow!(error))?;
        // A query has a budget of its own, and an import takes as long as its log does.
        let mut http = http.timeout(None).connect_timeout(CONNECT_TIMEOUT);
        if let Some(socket) = &socket {
            http = http.unix_socket(socket.path());
        }
        Ok(Self { http: http.build()?, url: url.to_owned(), token, socket })
    }

    pub fn ask<Q: Question>(&self, question: &Q) -> Outcome<Q::Reply> {
        let parameters = serde_html_form::to_string(question)?;
        self.send(self.http.get(format!("{}/api/v1/{}?{parameters}", self.url, Q::ROUTE)))
    }

    pub fn order<O: AdminCommand>(&self, order: &O) -> Result<O::Reply> {
        self.call(Method::POST, O::ROUTE, None, serde_json::to_vec(order)?)
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.call(Method::GET, route, None, Vec::new())
    }

    /// `item` is the last part of the path.
    pub fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        item: Option<&str>,
        body: Vec<u8>,
    ) -> Result<T> {
        let mut url = Url::parse(&format!("{}{route}", self.url))?;
        url.path_segments_mut().map_err(|()| anyhow!("{:?} has no path", self.url))?.extend(item);
        let request = self.http.request(method, url).header(CONTENT_TYPE, "application/json");
        self.send(request.body(body))?.map_err(fail)
    }

    pub fn import(&self, how: &Import, log: impl Read + Send + 'static) -> Outcome<Imported> {
        let route = if self.socket.is_some() { Import::ROUTE } else { Import::PUBLIC_ROUTE };
        let url = format!("{}{route}?{}", self.url, serde_html_form::to_string(how)?);
        self.send(self.http.post(url).body(Body::new(log)))
    }

    pub fn download(&self, route: &str) -> Outcome<impl Read + use<>> {
        self.respond(self.http.get(format!("{}{route}", self.url)))
    }

    fn server(&self) -> &str {
        if self.socket.is_some() { "the store's server" } else { &self.url }
    }

    fn parse<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let status = response.status();
        serde_json::from_reader(BufReader::new(response))
            .with_context(|| format!("cannot read the answer of {} ({status})", self.server()))
    }

    fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Outcome<T> {
        self.respond(request)?
            .map_or_else(|problem| Ok(Err(problem)), |response| self.parse(response).map(Ok))
    }

    fn respond(&self, mut request: RequestBuilder) -> Outcome<Response> {
        let server = self.server();
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().map_err(|error| {
            let remedy = backtrail_protocol::tls::certificate_remedy(&error)
                .unwrap_or("check that `backtrail serve` runs");
            let cause = anyhow::Error::from(error).root_cause().to_string();
            anyhow!("no answer from {server}: {cause}; {remedy}")
        })?;
        if response.status().is_success() {
            Ok(Ok(response))
        } else {
            self.parse(response).map(Err)
        }
    }
}
