//! Delivers one destination's part of the outbox, at least once. Signatures are those of Standard Webhooks.

use std::sync::Arc;
use std::time::Duration;

use backtrail_catalog::{Delivery, Result};
use backtrail_graph::Time;
use backtrail_protocol::tls;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, redirect};
use sha2::Sha256;

use crate::config::Webhook;
use crate::desk::{Desk, after, since};

const TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub(crate) fn client(hook: &Webhook) -> reqwest::Result<Client> {
    tls::install_crypto_provider();
    // A redirect would let a receiver name another destination.
    let mut client = Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none());
    if tls::is_loopback(&hook.url) {
        client = client.no_proxy();
    }
    if hook.url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    client.user_agent(concat!("Backtrail/", env!("CARGO_PKG_VERSION"))).build()
}

/// An error has the wait that the receiver asks for.
async fn send(
    client: &Client,
    hook: &Webhook,
    message: &Delivery,
) -> std::result::Result<(), (String, Duration)> {
    let (Delivery { id, body, .. }, seconds) = (message, Time::now().0 / 1_000_000_000);
    let mut request = client.post(hook.url.clone()).header(CONTENT_TYPE, "application/json");
    request = request.header("webhook-id", id).header("webhook-timestamp", seconds);
    if let Some(key) = &hook.secret {
        let mac = Hmac::<Sha256>::new_from_slice(key).expect("a key may have any length");
        let signature = mac.chain_update(format!("{id}.{seconds}.{body}")).finalize().into_bytes();
        request = request
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
    }
    // An address can be a secret, as Slack's are.
    let response = request.body(body.clone()).send().await.map_err(|error| {
        let error = error.without_url();
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        (causes.last().map(ToString::to_string).unwrap_or_default(), Duration::ZERO)
    })?;
    let asked =
        response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    match response.status().is_success() {
        true => Ok(()),
        false => {
            Err((format!("HTTP {}", response.status()), Duration::from_secs(asked.unwrap_or(0))))
        }
    }
}

/// Returns how long nothing is due.
async fn deliver_next(desk: &Desk, client: &Client, hook: &Webhook) -> Result<Duration> {
    let Some(message) = desk.catalog.next_delivery(&hook.name).await? else {
        return Ok(LONGEST_WAIT);
    };
    if message.next_try > Time::now() {
        return Ok(since(Time::now(), message.next_try).min(LONGEST_WAIT));
    }
    let Err((error, asked)) = send(client, hook, &message).await else {
        return desk.catalog.delete_delivery(&message.id).await.map(|()| Duration::ZERO);
    };
    if message.attempts == 0 {
        crate::warn(&format_args!(
            "the webhook {:?} has failed, and will be tried again: {error}",
            hook.name
        ));
    }
    let wait = (FIRST_WAIT * (1 << message.attempts.clamp(0, 16))).max(asked).min(LONGEST_WAIT);
    desk.catalog.postpone_delivery(&message.id, after(Time::now(), wait), &error).await?;
    // A receiver that is down is not sent the whole outbox at once.
    tokio::time::sleep(FIRST_WAIT.max(asked).min(LONGEST_WAIT)).await;
    Ok(Duration::ZERO)
}

pub(crate) async fn work(desk: Arc<Desk>, hook: Webhook, client: Client) {
    let mut posted = desk.posted.subscribe();
    let _ = desk.catalog.retry_deliveries_now(&hook.name).await;
    loop {
        let wait = deliver_next(&desk, &client, &hook).await.inspect_err(crate::warn);
        let _ = tokio::time::timeout(
            wait.map_or(5 * FIRST_WAIT, |idle| desk.nap(idle)),
            posted.changed(),
        )
        .await;
    }
}
