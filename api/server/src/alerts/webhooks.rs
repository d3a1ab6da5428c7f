//! Delivers the messages in the catalog's outbox, at least once each. Every webhook has a worker of
//! its own, and messages are signed as the Standard Webhooks specification says.
//!
//! The *catalog* is the server's SQL database, and its *outbox* is the table of undelivered
//! messages.

use std::error::Error;
use std::time::Duration;

use backtrail_catalog::{Catalog, Delivery};
use backtrail_graph::Time;
use backtrail_protocol::tls;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, redirect};
use sha2::Sha256;
use tokio::sync::watch;
use tracing::{debug, error, warn};

use super::config::Webhook;
use crate::ownership::Leadership;
use crate::time::{time_after, time_between};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// The backoff of a message doubles with each failed attempt, within these two bounds.
const MIN_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(600);
const CATALOG_ERROR_BACKOFF: Duration = Duration::from_secs(5);

/// Sends the messages of one webhook.
pub(crate) struct WebhookWorker {
    webhook: Webhook,
    client: Client,
    catalog: Catalog,
}

/// An attempt that the receiver did not answer with a 2xx status.
struct SendFailure {
    reason: String,
    /// The delay that the receiver asked for, or zero.
    retry_after: Duration,
}

impl SendFailure {
    /// Describes a transport error without its URL, because a URL can be a secret, as Slack's are.
    fn from_transport(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let mut root_cause: &dyn Error = &error;
        while let Some(source) = root_cause.source() {
            root_cause = source;
        }
        Self { reason: root_cause.to_string(), retry_after: Duration::ZERO }
    }
}

impl WebhookWorker {
    pub fn new(webhook: Webhook, catalog: Catalog) -> reqwest::Result<Self> {
        tls::install_crypto_provider();
        // Following a redirect would let a receiver name another destination.
        let mut builder = Client::builder()
            .timeout(REQUEST_TIMEOUT)
            .redirect(redirect::Policy::none())
            .user_agent(concat!("Backtrail/", env!("CARGO_PKG_VERSION")));
        if tls::is_loopback(&webhook.url) {
            builder = builder.no_proxy();
        }
        // Plain HTTP needs no certificates, so the system's root certificates are not loaded.
        if webhook.url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { webhook, client: builder.build()?, catalog })
    }

    /// Delivers messages until the future is dropped. `outbox_changed` wakes the worker early.
    /// In a cluster, `leadership` shortens each sleep, because nothing wakes the worker when
    /// another server adds a message.
    pub async fn run(&self, leadership: &Leadership, mut outbox_changed: watch::Receiver<()>) {
        // A worker that has just started retries every waiting message, whatever its backoff.
        let _ = self.catalog.retry_deliveries_now(&self.webhook.name).await;
        loop {
            let delay = match self.deliver_next().await {
                Ok(until_due) => leadership.poll_interval(until_due),
                Err(error) => {
                    error!("cannot work through the outbox: {error}");
                    CATALOG_ERROR_BACKOFF
                }
            };
            let _ = tokio::time::timeout(delay, outbox_changed.changed()).await;
        }
    }

    /// Sends the next message if it is due, and returns how long it is until another one is due.
    async fn deliver_next(&self) -> backtrail_catalog::Result<Duration> {
        let name = &self.webhook.name;
        let Some(message) = self.catalog.next_delivery(name).await? else {
            return Ok(MAX_BACKOFF);
        };
        if message.next_try > Time::now() {
            return Ok(time_between(Time::now(), message.next_try).min(MAX_BACKOFF));
        }
        let Err(SendFailure { reason, retry_after }) = self.send(&message).await else {
            debug!(webhook = name, id = message.id, "delivered a message");
            self.catalog.delete_delivery(&message.id).await?;
            return Ok(Duration::ZERO);
        };
        if message.attempts == 0 {
            warn!("the webhook {name:?} has failed, and will be tried again: {reason}");
        } else {
            debug!(webhook = name, id = message.id, "a retry has failed: {reason}");
        }
        let backoff = MIN_BACKOFF * (1 << message.attempts.clamp(0, 16));
        let next_try = time_after(Time::now(), backoff.max(retry_after).min(MAX_BACKOFF));
        self.catalog.postpone_delivery(&message.id, next_try, &reason).await?;
        // This pause keeps the whole outbox from being sent at once to a receiver that is down.
        tokio::time::sleep(retry_after.clamp(MIN_BACKOFF, MAX_BACKOFF)).await;
        Ok(Duration::ZERO)
    }

    async fn send(&self, message: &Delivery) -> Result<(), SendFailure> {
        let Delivery { id, body, .. } = message;
        let unix_seconds = Time::now().0 / 1_000_000_000;
        let mut request = self
            .client
            .post(self.webhook.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", unix_seconds);
        if let Some(key) = &self.webhook.secret {
            let mac = Hmac::<Sha256>::new_from_slice(key).expect("a key may have any length");
            let tag = mac.chain_update(format!("{id}.{unix_seconds}.{body}")).finalize();
            let signature = BASE64_STANDARD.encode(tag.into_bytes());
            request = request.header("webhook-signature", format!("v1,{signature}"));
        }
        let sent = request.body(body.clone()).send().await;
        let response = sent.map_err(SendFailure::from_transport)?;
        if response.status().is_success() {
            return Ok(());
        }
        let retry_after = response.headers().get(RETRY_AFTER);
        let seconds = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
        Err(SendFailure {
            reason: format!("HTTP {}", response.status()),
            retry_after: Duration::from_secs(seconds.unwrap_or(0)),
        })
    }
}
