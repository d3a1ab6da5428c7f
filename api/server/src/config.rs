//! The server's settings. `packaging/backtrail.toml` has an example.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use backtrail_alerts::outgoing::WebhookFormat;
use backtrail_protocol::settings;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Url;
use serde::{Deserialize, Deserializer, de};

const MIN_SECRET_BYTES: usize = 16;

#[derive(Clone)]
pub struct Config {
    /// Where analysts reach the server, for links.
    pub public_url: Option<Url>,
    pub clock_skew: Duration,
    /// For each token.
    pub requests_per_second: NonZeroU32,
    pub silent_after: Duration,
    pub webhooks: Vec<Webhook>,
    /// The name of the server's own host, and the folder of its behaviour profiles.
    pub profiles: Option<(String, std::path::PathBuf)>,
}

/// The part of the file that has no flags.
#[derive(Deserialize)]
struct Tables {
    #[serde(default)]
    webhook: Vec<Webhook>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// The outbox knows it by this.
    pub name: String,
    #[serde(deserialize_with = "url")]
    pub url: Url,
    #[serde(default)]
    pub format: WebhookFormat,
    #[serde(default, deserialize_with = "secret")]
    pub secret: Option<Vec<u8>>,
    /// Whether a message to Slack has the arguments of command lines. By default it has none.
    pub arguments: Option<bool>,
}

pub fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("give an address that starts with https:// or http://")
}

fn url<'de, D: Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    parse_url(&String::deserialize(from)?).map_err(de::Error::custom)
}

fn secret<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<u8>>, D::Error> {
    let text = String::deserialize(from)?;
    let key = match text.strip_prefix("whsec_") {
        Some(coded) => BASE64_STANDARD
            .decode(coded)
            .map_err(|_| de::Error::custom("base64 must follow whsec_"))?,
        None => text.into_bytes(),
    };
    let refusal = || de::Error::custom(format!("a secret has at least {MIN_SECRET_BYTES} bytes"));
    (key.len() >= MIN_SECRET_BYTES).then_some(Some(key)).ok_or_else(refusal)
}

impl Default for Config {
    fn default() -> Self {
        Self {
            public_url: None,
            clock_skew: Duration::from_secs(300),
            requests_per_second: const { NonZeroU32::new(200).unwrap() },
            silent_after: Duration::from_secs(60),
            webhooks: Vec::new(),
            profiles: None,
        }
    }
}

impl Config {
    pub fn with_webhooks(file: &settings::ConfigFile) -> Result<Self, String> {
        let Tables { webhook } =
            toml::from_str(&file.text).map_err(|error| file.describe_error(&error))?;
        let config = Self { webhooks: webhook, ..Self::default() };
        let mut names = BTreeSet::new();
        for Webhook { name, format, secret, arguments, .. } in &config.webhooks {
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
        Ok(config)
    }

    /// To a page of the explorer.
    pub fn link(&self, rest: &str) -> Option<String> {
        self.public_url.as_ref().map(|url| format!("{}/{rest}", url.as_str().trim_end_matches('/')))
    }
}
