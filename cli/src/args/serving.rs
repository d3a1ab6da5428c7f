//! The flags of `serve`, which are its settings too.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use backtrail_api::Config;
use backtrail_collector::CaptureArgs;
use backtrail_graph::parse_duration;
use reqwest::Url;

use super::{Keep, Secrets};

#[derive(clap::Args)]
#[command(mut_arg("cgroup", |arg| arg.requires("collect")))]
pub struct Serve {
    /// An address and port; port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:7447", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// Speak TLS, with the certificate and its chain in this PEM file
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// Raise an alert for an agent that has not called for so long
    #[arg(long, value_name = "LENGTH", default_value = "1m", value_parser = parse_duration)]
    silent_after: Duration,
    /// The secret key that agents seal their logs for [default: seal.key in the store, made on first use]
    #[arg(long, value_name = "KEY")]
    pub seal_key: Option<PathBuf>,
    /// Keep agents' sealed logs as evidence for so long; 0s keeps none
    #[arg(long, value_name = "LENGTH", default_value = "7d", value_parser = parse_duration_or_zero)]
    pub keep_originals: Duration,
    /// For each token
    #[arg(long, value_name = "N", default_value_t = Config::default().requests_per_second)]
    requests_per_second: NonZeroU32,
    #[command(flatten)]
    alerting: Alerting,
    /// Also record the whole host, or --cgroup, into the store (needs root)
    #[arg(long)]
    pub collect: bool,
    #[command(flatten)]
    pub keep: Keep,
    #[command(flatten)]
    pub secrets: Secrets,
    #[command(flatten)]
    pub capture: CaptureArgs,
}

#[derive(clap::Args)]
pub struct Alerting {
    /// Where analysts reach the server, for links [default: the address listened on]
    #[arg(long, value_name = "URL", value_parser = backtrail_api::parse_url)]
    public_url: Option<Url>,
    /// How far an alert's time may be from that of its events
    #[arg(long, value_name = "LENGTH", default_value = "5m", value_parser = parse_duration)]
    clock_skew: Duration,
}

impl Alerting {
    /// `rest` has the webhooks.
    pub fn config(&self, rest: Config) -> Config {
        Config { public_url: self.public_url.clone(), clock_skew: self.clock_skew, ..rest }
    }
}

impl Serve {
    pub fn config(&self, rest: Config) -> Config {
        let Self { silent_after, requests_per_second, .. } = *self;
        let host = || backtrail_collector::host_name().unwrap_or_default();
        let profiles = self.capture.profiling.profiles.clone().map(|folder| (host(), folder));
        Config { silent_after, requests_per_second, profiles, ..self.alerting.config(rest) }
    }
}

fn parse_duration_or_zero(text: &str) -> backtrail_graph::Result<Duration> {
    if matches!(text, "0" | "0s") { Ok(Duration::ZERO) } else { parse_duration(text) }
}
