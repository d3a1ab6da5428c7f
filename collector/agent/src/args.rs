//! The command line, and the file and variables behind it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Result, anyhow, bail, ensure};
use backtrail_collector::{CaptureArgs, host_name, parse_size};
use backtrail_protocol::messages::{MAX_HOST_BYTES, is_name_char};
use backtrail_protocol::{settings, tls};
use clap::{Command, CommandFactory, FromArgMatches, Parser};
use reqwest::Url;

const USUAL_CONFIG: &str = "/etc/backtrail/agent.toml";
const MIN_SPOOL_BYTES: u64 = 64 << 10;
const MAX_TOKEN_FILE_BYTES: u64 = 1024;

#[derive(Parser)]
#[command(name = "backtrail-agent", version, about)]
pub struct Args {
    /// The server's address, such as https://backtrail.example.org:7447; or several of one cluster, tried in turn
    #[arg(long, value_name = "URL", value_parser = url, value_delimiter = ',')]
    server: Vec<Url>,
    /// Believe only a server whose certificate is in this PEM file, or was issued by one that is
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// Send without TLS, also beyond loopback
    #[arg(long)]
    allow_plain_http: bool,
    /// A file with the enrolment token, if that is not in $BACKTRAIL_TOKEN
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// The name to enrol under [default: the machine's]
    #[arg(long, value_name = "NAME", value_parser = name)]
    host: Option<String>,
    /// The folder of its credential and its spool
    #[arg(long, value_name = "DIR", default_value = "/var/lib/backtrail-agent")]
    pub state: PathBuf,
    /// How much may wait on disk for the server
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = size)]
    pub spool_size: u64,
    /// Do not seal the log for the server
    #[arg(long, conflicts_with = "seal_to")]
    pub no_seal: bool,
    /// Follow this log of auditd, and load no BPF programs
    #[arg(long, value_name = "FILE")]
    pub audit_log: Option<PathBuf>,
    /// Its settings, as TOML [default: /etc/backtrail/agent.toml]
    #[arg(long, env = "BACKTRAIL_AGENT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Write man pages and completions here
    #[arg(long, value_name = "DIR", hide = true)]
    pub manual: Option<PathBuf>,
    #[command(flatten)]
    pub capture: CaptureArgs,
}

fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = parse_size(text).filter(|&bytes| bytes >= MIN_SPOOL_BYTES);
    bytes.ok_or("give a size with a unit, of at least 64KiB, such as 500MB")
}

fn url(text: &str) -> Result<Url, &'static str> {
    text.parse().map_err(|_| "give an address such as https://backtrail.example.org:7447")
}

fn name(text: &str) -> Result<String, String> {
    let fits = (1..=MAX_HOST_BYTES).contains(&text.len()) && text.chars().all(is_name_char);
    fits.then(|| text.to_owned())
        .ok_or(format!("give up to {MAX_HOST_BYTES} letters, digits, dots, dashes and underscores"))
}

fn read_token(file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    fs::File::open(file)?.take(MAX_TOKEN_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_TOKEN_FILE_BYTES {
        return Err(io::Error::other("it has over 1 KiB, and so is no token"));
    }
    String::from_utf8(bytes).map_err(io::Error::other)
}

impl Args {
    pub fn flags() -> Command {
        settings::with_env_vars(Self::command())
    }

    pub fn gather() -> Result<Self> {
        let given = Self::from_arg_matches(&Self::flags().get_matches())?;
        let file = settings::ConfigFile::find(given.config.as_deref(), USUAL_CONFIG);
        let Some(file) = file.map_err(|error| anyhow!(error))? else { return given.agreeing() };
        file.validate(Self::flags().get_arguments(), &[]).map_err(|error| anyhow!(error))?;
        Self::from_arg_matches(&file.apply(Self::flags()).get_matches())?.agreeing()
    }

    /// Clap finds no conflict with what comes from a file.
    fn agreeing(self) -> Result<Self> {
        let CaptureArgs { cgroup, seal_to, profiling, .. } = &self.capture;
        ensure!(
            !self.no_seal || seal_to.is_none(),
            "`no_seal` and `seal_to` contradict each other"
        );
        let needs_probes = cgroup.is_some() || seal_to.is_some() || profiling.profiles.is_some();
        ensure!(
            self.audit_log.is_none() || !needs_probes,
            "an audit log is sent whole and unsealed, so `audit_log` cannot go with `cgroup`, `seal_to` or `profiles`"
        );
        Ok(self)
    }

    /// Without slashes at their ends.
    pub fn servers(&self) -> Result<Vec<String>> {
        ensure!(!self.server.is_empty(), "name the server with --server URL, or in the settings");
        self.server.iter().map(|url| self.checked(url)).collect()
    }

    fn checked(&self, url: &Url) -> Result<String> {
        match url.scheme() {
            "https" => {}
            "http" => ensure!(
                tls::is_loopback(url) || self.allow_plain_http,
                "records would travel in the clear; use https://, or give --allow-plain-http"
            ),
            _ => bail!("the server's address must start with https://"),
        }
        ensure!(
            url.query().is_none() && url.username().is_empty() && url.password().is_none(),
            "the server's address takes no user and no parameters"
        );
        Ok(url.as_str().trim_end_matches('/').to_owned())
    }

    pub fn host(&self) -> Result<String> {
        let own = host_name()?.replace(|character| !is_name_char(character), "_");
        Ok(self.host.clone().or(name(&own).ok()).unwrap_or("localhost".to_owned()))
    }

    /// The file may be gone once it has been used.
    pub fn token(&self) -> Result<Option<String>> {
        let text = match self.token_file.as_ref().map(|file| (file, read_token(file))) {
            Some((file, Err(error))) if error.kind() != io::ErrorKind::NotFound => {
                bail!("cannot read {file:?}: {error}")
            }
            Some((_, Ok(text))) => Some(text),
            _ => env::var("BACKTRAIL_TOKEN").ok(),
        };
        let token = text.map(|text| text.trim().to_owned()).filter(|token| !token.is_empty());
        ensure!(
            token.iter().all(|token| token.chars().all(is_name_char)),
            "that is no token; `backtrail token create NAME --role enrol` prints one"
        );
        Ok(token)
    }
}
