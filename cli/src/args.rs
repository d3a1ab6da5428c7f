//! The command line.

use std::env;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use backtrail_collector::Feature;
use backtrail_graph::Time;
use backtrail_graph::query::{DEFAULT_MAX_NODES, Granularity, View};
use backtrail_ingest::{Import, Redaction};
use clap::{Parser, Subcommand, ValueEnum, value_parser};

use crate::capture::Capture;

const SYSTEM_DATA: &str = "/var/lib/backtrail";

#[derive(Parser)]
#[command(name = "backtrail", version, about)]
pub struct Args {
    /// The store's folder [default: /var/lib/backtrail for root, else ~/.local/share/backtrail]
    #[arg(long, global = true, env = "BACKTRAIL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// How to print results
    #[arg(long, global = true, value_enum, default_value = "text")]
    pub format: Format,
    #[command(subcommand)]
    pub command: Command,
}

impl Args {
    pub fn data(&self) -> PathBuf {
        let folder = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let shared = folder("XDG_DATA_HOME").or_else(|| Some(folder("HOME")?.join(".local/share")));
        let own =
            shared.filter(|_| !nix::unistd::geteuid().is_root()).map(|dir| dir.join("backtrail"));
        self.data.clone().or(own).unwrap_or_else(|| SYSTEM_DATA.into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Record a command and all its descendants, a cgroup or the whole host (needs root)
    Record(Record),
    /// Add logs to the store
    Import {
        /// Take the logs as recorded on this host
        #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        host: Option<String>,
        #[command(flatten)]
        secrets: Secrets,
        /// Logs, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Where did this come from?
    Back {
        #[command(flatten)]
        trace: Trace,
        /// Ask as of this time: RFC 3339, Unix seconds, or "2h ago"
        #[arg(long, value_name = "TIME", value_parser = time)]
        at: Option<Time>,
    },
    /// What did this affect?
    Forward {
        #[command(flatten)]
        trace: Trace,
        /// Follow flows from this time on: RFC 3339, Unix seconds, or "2h ago"
        #[arg(long, value_name = "TIME", value_parser = time)]
        since: Option<Time>,
    },
    /// List every node that has matched a target, or whose path or executable holds some text
    Search(Search),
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
    /// Say what the store holds
    Status,
    /// Answer traces over HTTP
    Serve(Serve),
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
    /// Record the whole host: until the command ends, or without one until Ctrl-C
    #[arg(long, conflicts_with = "cgroup")]
    pub all: bool,
    /// Stop when the command ends, even if its descendants go on
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub secrets: Secrets,
    #[command(flatten)]
    pub capture: Capture,
    /// The command and its arguments
    #[arg(required_unless_present_any = ["all", "cgroup"], trailing_var_arg = true, value_name = "CMD", help_heading = None)]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(mut_arg("cgroup", |arg| arg.requires("collect")))]
pub struct Serve {
    /// A loopback address and port; port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:7447", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// Also record the whole host, or --cgroup, into the store (needs root)
    #[arg(long)]
    pub collect: bool,
    #[command(flatten)]
    pub secrets: Secrets,
    #[command(flatten)]
    pub capture: Capture,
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
    pub fn import(&self) -> Import<'static> {
        let usual = if self.no_redact { Redaction::none() } else { Redaction::default() };
        Import { redaction: usual.with(self.redact.iter().cloned()), ..Import::default() }
    }
}

#[derive(clap::Args)]
pub struct Trace {
    /// file:PATH, proc:PID, exe:PATH, net:IP[:PORT], user:NAME, session:ID, container:ID, id:ID, or a bare path, pid or address
    pub target: OsString,
    /// Look for the target on this host
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
    /// Look for the target in this container (the start of its id), or with "host" outside any
    #[arg(long, value_name = "ID")]
    pub container: Option<String>,
    /// story leaves out what is routine; full does not [default: story for text, else full]
    #[arg(long)]
    pub view: Option<View>,
    /// process, or unit to follow the units that programs marked or that were guessed
    #[arg(long, default_value = "process")]
    pub granularity: Granularity,
    /// Follow at most this many edges from the target
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
    /// Stop at this many nodes
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_NODES)]
    pub max_nodes: usize,
}

#[derive(clap::Args)]
pub struct Search {
    /// A target, or part of a path
    pub query: OsString,
    /// Only on this host
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
    /// Only in this container (the start of its id), or with "host" outside any
    #[arg(long, value_name = "ID")]
    pub container: Option<String>,
    /// Nodes on one page
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    pub limit: u32,
    /// Go on from where an earlier answer stopped
    #[arg(long)]
    pub cursor: Option<String>,
}

fn time(text: &str) -> Result<Time, backtrail_graph::Error> {
    Time::parse(text, Time::now())
}
