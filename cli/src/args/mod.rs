//! The command line.

mod access;
mod keeping;
mod layers;
mod profiles;
mod questions;
mod sealing;
mod serving;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use backtrail_api::Config;
use backtrail_api::imports::Import;
use backtrail_collector::{CaptureArgs, Feature};
use backtrail_graph::export;
use clap::{Parser, Subcommand, ValueEnum};

pub use self::access::Token;
pub use self::keeping::{Hold, Keep};
pub use self::profiles::{Action, Profiles, Program};
pub use self::questions::{Back, Common, Forward, Path, Search, Show, Story};
pub use self::sealing::Verify;
pub use self::serving::{Alerting, Serve};
use crate::store::Location;

const SHARED: &str = "Options of every command";
const SYSTEM_DATA: &str = "/var/lib/backtrail";

#[derive(Parser)]
#[command(name = "backtrail", version, about)]
pub struct Args {
    /// The store's folder [default: /var/lib/backtrail for root, else ~/.local/share/backtrail]
    #[arg(long, global = true, help_heading = SHARED, env = "BACKTRAIL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Ask this server, with $BACKTRAIL_TOKEN, and not a store on this machine
    #[arg(long, global = true, help_heading = SHARED, value_name = "URL")]
    server: Option<String>,
    /// Believe only a server whose certificate is in this PEM file, or was issued by one that is
    #[arg(long, global = true, help_heading = SHARED, env = "BACKTRAIL_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Keep the catalog in this PostgreSQL database, and not in the store's folder
    #[arg(
        long,
        global = true, help_heading = SHARED,
        env = "BACKTRAIL_DATABASE_URL",
        hide_env_values = true,
        hide_default_value = true,
        value_name = "URL"
    )]
    database_url: Option<String>,
    /// Keep the graph on this Cassandra or ScyllaDB cluster, and not in the store's folder
    #[arg(
        long,
        global = true, help_heading = SHARED,
        env = "BACKTRAIL_STORE_URL",
        hide_env_values = true,
        hide_default_value = true,
        value_name = "URL"
    )]
    store_url: Option<String>,
    /// The server's settings and webhooks, as TOML [default: /etc/backtrail/backtrail.toml]
    #[arg(long, global = true, help_heading = SHARED, env = "BACKTRAIL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// How to print results
    #[arg(long, global = true, help_heading = SHARED, value_enum, default_value = "text")]
    pub format: Format,
    #[command(subcommand)]
    pub command: Command,
    /// Those that have no flags.
    #[arg(skip)]
    settings: Config,
}

impl Args {
    pub fn location(&self) -> Location {
        let folder = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let shared = folder("XDG_DATA_HOME").or_else(|| Some(folder("HOME")?.join(".local/share")));
        let own =
            shared.filter(|_| !nix::unistd::geteuid().is_root()).map(|dir| dir.join("backtrail"));
        let data = self.data.clone().or(own).unwrap_or_else(|| SYSTEM_DATA.into());
        let database_url = self.database_url.clone().filter(|url| !url.is_empty());
        Location {
            data,
            server: self.server.clone(),
            ca_file: self.ca_file.clone(),
            database_url,
            store_url: self.store_url.clone().filter(|url| !url.is_empty()),
            settings: self.settings.clone(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// Open Provenance Model XML; this and the next three are for back, forward, path, story and search
    #[value(alias = "opm-xml", alias = "xml")]
    Opm,
    /// W3C PROV-JSON
    #[value(alias = "prov-json")]
    Prov,
    /// Graphviz
    Dot,
    Csv,
    /// A story in words; for back, forward, path, story and enrich
    #[value(alias = "md")]
    Markdown,
    /// Audit records, as ausearch reads them; for dump
    Audit,
}

impl Format {
    pub fn export(self) -> Option<export::Format> {
        match self {
            Self::Text | Self::Json | Self::Audit => None,
            Self::Opm => Some(export::Format::Opm),
            Self::Prov => Some(export::Format::Prov),
            Self::Dot => Some(export::Format::Dot),
            Self::Csv => Some(export::Format::Csv),
            Self::Markdown => Some(export::Format::Markdown),
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a command and all its descendants, a cgroup or the whole host (needs root)
    Record(Box<Record>),
    /// Add logs to the store: Backtrail's, or those of auditd, LAUREL, Auditbeat, Tetragon or Tracee
    Import {
        /// Take the logs as recorded on this host
        #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        host: Option<String>,
        /// The zone of local times, as `ausearch -i` prints them: such as Europe/Paris, UTC or +02:00
        #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
        timezone: Option<String>,
        /// How to read a date such as 05/06/2019
        #[arg(long, value_name = "ORDER", value_parser = ["dmy", "mdy", "ymd"])]
        date_order: Option<String>,
        #[command(flatten)]
        secrets: Secrets,
        /// Logs, folders of them, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Where did this come from?
    Back(Back),
    /// What did this affect?
    Forward(Forward),
    /// How did one thing reach another?
    Path(Path),
    /// What led to this, and what came of it, in words
    Story(Story),
    /// Find what alerts are about, and tell their stories
    Enrich {
        #[command(flatten)]
        alerting: Alerting,
        #[command(flatten)]
        secrets: Secrets,
        /// Alerts of Falco, Wazuh, Suricata, Zeek, ECS, OCSF, Splunk, Alertmanager or Backtrail, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// List every node that has ever matched
    Search(Search),
    /// Print one node, with its names, timeline and neighbours
    Show(Show),
    /// Print a log's records
    Dump {
        /// A log, or - for standard input
        log: PathBuf,
    },
    /// Count a log's system calls, records and losses
    Stats {
        /// A log, or - for standard input
        log: PathBuf,
    },
    /// Make a pair of keys for sealing logs: KEY and KEY.pub
    Keygen {
        #[arg(short, long, value_name = "KEY")]
        output: PathBuf,
    },
    /// Check a log's seal; exits with 0 for intact, 1 for tampered, 2 if it cannot check, 3 for no proven end
    Verify(Verify),
    /// List the recordings, with their seals and fingerprints
    Sessions {
        #[arg(long, value_name = "NAME")]
        host: Option<String>,
    },
    /// Fetch a sealed log as its agent sent it (for admins)
    Original {
        #[arg(value_parser = sealing::fingerprint)]
        fingerprint: String,
        #[arg(short, long, value_name = "LOG")]
        output: PathBuf,
        /// Let -o replace a file that has content, or write through a symlink
        #[arg(long)]
        force: bool,
    },
    /// Say what the store holds
    Status,
    /// List the agents, and how their hosts are doing
    Agents,
    /// List and change behaviour profiles
    #[command(alias = "profiles")]
    Profile(Profiles),
    /// Drop old data
    Prune(Keep),
    /// Keep a host's data past retention
    #[command(subcommand)]
    Hold(Hold),
    /// Copy the store into a new folder, also while it is in use
    Backup {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Add what a backup has to the store, also while it is served
    Restore {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Save what is left of a damaged store into a new directory, and mark the rest as gaps
    Repair {
        /// A new or empty directory; the damaged store is not changed
        #[arg(value_name = "NEW_DIR")]
        directory: PathBuf,
    },
    /// Copy the store in --data to --store-url and its catalog to --database-url, and verify the copy
    Migrate,
    /// Print the OpenAPI document of the REST API
    Openapi,
    /// Write man pages and completions
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// Manage who may use the server
    #[command(subcommand)]
    Token(Token),
    /// Answer questions over HTTP, and take what agents send
    Serve(Box<Serve>),
    /// Say what this kernel lets Backtrail record, and test that
    Doctor {
        /// Work as on a kernel that lacks these: casts, find-vma, io-uring, witnesses
        #[arg(long, value_name = "FEATURES", value_delimiter = ',')]
        without: Vec<Feature>,
    },
}

#[derive(clap::Args)]
pub struct Record {
    /// Write a log here, and leave the store alone
    #[arg(short, long, value_name = "LOG")]
    pub output: Option<PathBuf>,
    /// Let -o replace a file that has content, or write through a symlink
    #[arg(long, requires = "output")]
    pub force: bool,
    /// Record the whole host: until the command ends, or without one until Ctrl-C
    #[arg(long, conflicts_with = "cgroup")]
    pub all: bool,
    /// Stop when the command ends, even if its descendants go on
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub secrets: Secrets,
    #[command(flatten)]
    pub capture: CaptureArgs,
    /// The command and its arguments
    #[arg(required_unless_present_any = ["all", "cgroup"], trailing_var_arg = true, value_name = "CMD", help_heading = None)]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Secrets {
    /// Also keep the values of these flags and variables out of the store
    #[arg(long, env = "BACKTRAIL_REDACT", value_name = "NAMES", value_delimiter = ',')]
    redact: Vec<String>,
    /// Store the values of the usual password and token flags as they are
    #[arg(long)]
    no_redact: bool,
}

impl Secrets {
    pub fn policy(&self) -> backtrail_ingest::Policy {
        backtrail_ingest::Policy::new(self.import().redaction())
    }

    /// For what is recorded into the store.
    pub fn import(&self) -> Import {
        Import {
            redact: self.redact.clone(),
            no_redact: self.no_redact,
            is_collected: true,
            ..Import::default()
        }
    }
}
