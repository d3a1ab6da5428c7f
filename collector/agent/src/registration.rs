//! Introduces the agent to its server: with a hello at the start of each run, and by enrolling if
//! the server does not accept the agent's secret.
//!
//! A copy of an enrolled machine has the original's secret. The server detects that from the ids of
//! the runs in the hello, and the copy then enrols as a new host.
//!
//! A *run* lasts from one start of the agent to its stop. To *enrol* is to trade an enrolment token
//! for a host name and the acceptance of a secret that the agent has chosen.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use anyhow::{Result, bail};
use backtrail_event::seal::PublicKey;
use backtrail_protocol::messages::{
    ENROL_ROUTE, Enrolment, HELLO_ROUTE, Hello, MAX_ADDRESSES, MAX_EARLIER_RUNS, Welcome,
};
use reqwest::StatusCode;
use sha2::{Digest, Sha256};
use tracing::{debug, info};

use crate::client::{Client, RequestError};
use crate::spool::Spool;
use crate::state::{Identity, StateDir, random_hex};

/// The agent's identity, and what it needs to get a new one from the server.
pub struct Registration {
    state: StateDir,
    identity: Identity,
    /// The host name to ask for when enrolling.
    requested_host: String,
    enrolment_token: Option<String>,
    hello: Hello,
}

fn new_secret() -> String {
    format!("bt_{}", random_hex::<32>())
}

/// Returns this host's addresses in order, without loopback and IPv6 link-local addresses.
fn host_addresses() -> Vec<IpAddr> {
    let mut addresses = BTreeSet::new();
    for interface in nix::ifaddrs::getifaddrs().into_iter().flatten() {
        let Some(address) = interface.address else { continue };
        if let Some(v4) = address.as_sockaddr_in() {
            addresses.insert(IpAddr::from(v4.ip()));
        } else if let Some(v6) = address.as_sockaddr_in6()
            && !v6.ip().is_unicast_link_local()
        {
            addresses.insert(IpAddr::from(v6.ip()));
        }
    }
    addresses.into_iter().filter(|address| !address.is_loopback()).take(MAX_ADDRESSES).collect()
}

impl Registration {
    /// Loads or creates the identity, and adds this run to it. `token_file` is only for the error
    /// if the first run has no token.
    pub fn new(
        state: StateDir,
        requested_host: String,
        enrolment_token: Option<String>,
        token_file: Option<&Path>,
    ) -> Result<Self> {
        let mut identity = state
            .load_identity()?
            .unwrap_or_else(|| Identity { secret: new_secret(), ..Identity::default() });
        if identity.runs.is_empty() && enrolment_token.is_none() {
            let missing = token_file
                .map(|file| format!(", and there is no token in {file:?}"))
                .unwrap_or_default();
            bail!(
                "this agent has not enrolled{missing}; give it a token from `backtrail token create NAME --role enrol`, in $BACKTRAIL_TOKEN or --token-file"
            );
        }
        while identity.runs.len() > MAX_EARLIER_RUNS {
            // Without the last run that it has heard of, the server would take this agent for a clone.
            let is_oldest_needed = identity.runs.first() == identity.greeted_run.as_ref();
            identity.runs.remove(if is_oldest_needed { 1 } else { 0 });
        }
        let boot = backtrail_collector::boot_id()?;
        let hello = Hello {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            instance: format!("{boot}.{}", state.file_id()?),
            boot,
            run: random_hex::<8>(),
            earlier_runs: identity.runs.clone(),
            addresses: Vec::new(),
        };
        identity.runs.push(hello.run.clone());
        // On a full disk the run is not saved, and the server then knows the agent by its instance.
        let _ = state.save_identity(&identity);
        Ok(Self { state, identity, requested_host, enrolment_token, hello })
    }

    pub fn secret(&self) -> &str {
        &self.identity.secret
    }

    pub fn run_id(&self) -> &str {
        &self.hello.run
    }

    /// Returns the public key that the server last gave for seals.
    pub fn server_key(&self) -> Option<PublicKey> {
        self.identity.seal_to.as_ref()?.parse().ok()
    }

    /// Returns whether the agent has enrolled, or is a clone of one that has.
    pub fn has_credential(&self) -> bool {
        self.identity.host.is_some() || self.identity.parent_secret.is_some()
    }

    /// Returns whether the agent has an enrolment token that it has not used. Such a token may be
    /// for a server that has lost its store, and with the store its key.
    pub fn has_new_token(&self) -> bool {
        self.enrolment_token.is_some() && self.token_hash() != self.identity.enrolment_token_hash
    }

    /// Looks up the addresses for the next hello, and returns whether they have changed.
    pub fn refresh_addresses(&mut self) -> bool {
        let previous = std::mem::replace(&mut self.hello.addresses, host_addresses());
        previous != self.hello.addresses
    }

    /// Sends the hello, enrolling first if the server requires that, and applies the reply to the
    /// identity and to the spool.
    pub fn greet(&mut self, client: &Client, spool: &Spool) -> Result<(), RequestError> {
        let Welcome { host, seal_to } =
            self.send_hello(client).or_else(|error| self.enrol(client, error))?;
        debug!(host, "the server has accepted the hello");

        let seal_to = Some(seal_to);
        let greeted_run = Some(self.hello.run.clone());
        if self.identity.seal_to != seal_to || self.identity.greeted_run != greeted_run {
            self.identity.seal_to = seal_to;
            self.identity.greeted_run = greeted_run;
            let _ = self.state.save_identity(&self.identity);
        }
        if let Some(key) = self.server_key() {
            spool.set_server_key(key);
        }

        if self.identity.host.as_ref() != Some(&host) {
            info!("enrolled as {host}");
            if self.identity.parent_secret.take().is_some() {
                spool.drop_inherited_logs();
            } else {
                spool.rename_begun_logs();
            }
            self.identity.host = Some(host);
            self.identity.enrolment_token_hash = self.token_hash();
            let _ = self.state.save_identity(&self.identity);
        }
        Ok(())
    }

    fn send_hello(&self, client: &Client) -> Result<Welcome, RequestError> {
        let body = serde_json::to_vec(&self.hello).expect("a hello is plain data");
        client.post(HELLO_ROUTE, &self.identity.secret, body)
    }

    /// Enrols and sends the hello again, if enrolling can remedy `hello_error`. Otherwise returns
    /// that error.
    fn enrol(
        &mut self,
        client: &Client,
        hello_error: RequestError,
    ) -> Result<Welcome, RequestError> {
        let previous = self.identity.clone();
        let with_new_secret = |parent_secret| Identity {
            secret: new_secret(),
            host: None,
            parent_secret,
            ..previous.clone()
        };
        let identity = match hello_error.status {
            // Another machine has this secret, so this one is a clone.
            Some(StatusCode::CONFLICT) => with_new_secret(Some(previous.secret.clone())),
            // The agent has never completed an enrolment with its secret.
            Some(StatusCode::UNAUTHORIZED) if previous.host.is_none() => previous.clone(),
            // The server has revoked or lost the secret.
            Some(StatusCode::UNAUTHORIZED) if self.has_new_token() => with_new_secret(None),
            _ => return Err(hello_error),
        };
        let Some(token) = identity.parent_secret.clone().or(self.enrolment_token.clone()) else {
            return Err(hello_error);
        };
        let enrolment =
            Enrolment { host: self.requested_host.clone(), secret: identity.secret.clone() };
        let body = serde_json::to_vec(&enrolment).expect("an enrolment is plain data");
        // A secret must be on disk before the server hears of it.
        self.replace_identity(identity)?;
        if let Err(error) = client.post::<Welcome>(ENROL_ROUTE, &token, body) {
            // Without a reply, the server may have accepted the new secret, so that is kept.
            if error.status.is_some() && previous.host.is_some() {
                self.replace_identity(previous)?;
            }
            return Err(error);
        }
        self.send_hello(client)
    }

    fn token_hash(&self) -> Option<String> {
        self.enrolment_token.as_ref().map(|token| hex::encode(Sha256::digest(token)))
    }

    /// Saves `identity`, and uses it only if that has succeeded.
    fn replace_identity(&mut self, identity: Identity) -> Result<(), RequestError> {
        self.state.save_identity(&identity).map_err(|error| {
            let dir = &self.state.path;
            RequestError::without_reply(format!("cannot save its credential in {dir:?}: {error}"))
        })?;
        self.identity = identity;
        Ok(())
    }
}
