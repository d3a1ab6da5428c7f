//! The server's configuration file. `docs/alerts.md` has an example.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use backtrail_alerts::outgoing::Format;
use backtrail_graph::parse_duration;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Url;
use serde::{Deserialize, Deserializer, de};

const MIN_SECRET_BYTES: usize = 16;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Where analysts reach the server, for links.
    #[serde(deserialize_with = "optional_url")]
    pub public_url: Option<Url>,
    #[serde(deserialize_with = "duration")]
    pub clock_skew: Duration,
    /// For each token.
    pub requests_per_second: NonZeroU32,
    #[serde(rename = "webhook")]
    pub webhooks: Vec<Webhook>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// The outbox knows it by this.
    pub name: String,
    #[serde(deserialize_with = "url")]
    pub url: Url,
    #[serde(default)]
    pub format: Format,
    #[serde(default, deserialize_with = "secret")]
    pub secret: Option<Vec<u8>>,
}

fn url<'de, D: Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    let url = Url::parse(&String::deserialize(from)?).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or(de::Error::custom("give an address that starts with https:// or http://"))
}

fn optional_url<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Url>, D::Error> {
    url(from).map(Some)
}

fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(from)?).map_err(de::Error::custom)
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
            webhooks: Vec::new(),
        }
    }
}

impl Config {
    /// An error gives the line, and not its text, which may be a secret.
    pub fn parse(text: &str) -> Result<Self, String> {
        let config: Self = toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(start).filter(|&byte| byte == b'\n').count();
            format!("line {line}: {}", error.message())
        })?;
        let mut names = BTreeSet::new();
        for Webhook { name, format, secret, .. } in &config.webhooks {
            if !names.insert(name) {
                return Err(format!("two webhooks are named {name:?}"));
            }
            if secret.is_none() && *format != Format::Slack {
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
