//! The settings for matching alerts and for webhooks. `packaging/backtrail.toml` has an example.

use std::collections::BTreeSet;
use std::time::Duration;

use backtrail_alerts::outgoing::WebhookFormat;
use backtrail_protocol::settings::ConfigFile;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Url;
use serde::{Deserialize, Deserializer, de};

const MIN_SECRET_BYTES: usize = 16;

#[derive(Clone)]
pub struct AlertConfig {
    /// The address at which analysts reach the server. Links to the explorer start with it.
    pub public_url: Option<Url>,
    /// How far the time of an alert may be from the time of its events.
    pub clock_skew: Duration,
    pub webhooks: Vec<Webhook>,
}

impl AlertConfig {
    /// Returns a link to the explorer, if the public URL is known. `suffix` is a query string or a
    /// fragment.
    pub(crate) fn explorer_link(&self, suffix: &str) -> Option<String> {
        let base = self.public_url.as_ref()?.as_str().trim_end_matches('/');
        Some(format!("{base}/{suffix}"))
    }
}

/// A destination for enriched alerts: one `[[webhook]]` table of the configuration file.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// The unique name under which the outbox stores this destination's messages.
    pub name: String,
    #[serde(deserialize_with = "deserialize_url")]
    pub url: Url,
    #[serde(default)]
    pub format: WebhookFormat,
    /// The HMAC key that messages are signed with.
    #[serde(default, deserialize_with = "deserialize_secret")]
    pub secret: Option<Vec<u8>>,
    /// Whether a message to Slack includes the arguments of command lines. By default it does not.
    pub arguments: Option<bool>,
}

/// The part of the configuration file that has no flags.
#[derive(Deserialize)]
struct WebhookTables {
    #[serde(default)]
    webhook: Vec<Webhook>,
}

impl Webhook {
    /// Reads and checks all webhooks of a configuration file.
    pub fn parse_all(file: &ConfigFile) -> Result<Vec<Self>, String> {
        let tables: WebhookTables =
            toml::from_str(&file.text).map_err(|error| file.describe_error(&error))?;
        let mut names = BTreeSet::new();
        for Self { name, format, secret, arguments, .. } in &tables.webhook {
            if !names.insert(name) {
                return Err(format!("two webhooks are named {name:?}"));
            }
            if arguments.is_some() && *format != WebhookFormat::Slack {
                return Err(format!(
                    "in the webhook {name:?}, `arguments` is only for the format slack; \
                     the other formats always have them"
                ));
            }
            if secret.is_none() && *format != WebhookFormat::Slack {
                return Err(format!("the webhook {name:?} needs a `secret` to sign with"));
            }
        }
        Ok(tables.webhook)
    }
}

/// Parses a URL whose scheme must be `http` or `https`.
pub fn parse_http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("give an address that starts with https:// or http://")
}

fn deserialize_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    parse_http_url(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

/// Reads a secret, which is base64 after the prefix `whsec_`, and otherwise plain text.
fn deserialize_secret<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Vec<u8>>, D::Error> {
    let text = String::deserialize(deserializer)?;
    let key = match text.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD
            .decode(encoded)
            .map_err(|_| de::Error::custom("base64 must follow whsec_"))?,
        None => text.into_bytes(),
    };
    if key.len() < MIN_SECRET_BYTES {
        return Err(de::Error::custom(format!("a secret has at least {MIN_SECRET_BYTES} bytes")));
    }
    Ok(Some(key))
}
