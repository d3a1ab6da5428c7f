//! The command line.

use std::env;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use backtrail_collector::{Feature, Options, Rule};
use backtrail_graph::Time;
use backtrail_graph::query::{DEFAULT_MAX_NODES, Granularity, View};
use clap::{Parser, Subcommand, ValueEnum, value_parser};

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
    /// Record a command and all its descendants (needs root)
    Record(Record),
    /// Add logs to the store
    Import {
        /// Take the logs as recorded on this host
        #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        host: Option<String>,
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
    Serve {
        /// A loopback address and port; port 0 picks a free one
        #[arg(long, default_value = "127.0.0.1:7447", value_name = "ADDRESS")]
        listen: SocketAddr,
    },
}

#[derive(clap::Args)]
pub struct Record {
    /// Write a log here, and leave the store alone
    #[arg(short, long, value_name = "LOG")]
    pub output: Option<PathBuf>,
    /// Record repeats too
    #[arg(long)]
    pub no_reduce: bool,
    /// Stop when the command ends, even if its descendants go on
    #[arg(long)]
    pub no_wait: bool,
    /// Guess units from connections in these executables, such as nginx
    #[arg(long, env = "BACKTRAIL_AUTO_UNITS", value_name = "EXE", value_delimiter = ',')]
    pub auto_units: Vec<PathBuf>,
    /// Record each event of a busy flow, not an interval for them all
    #[arg(long, help_heading = "Tuning")]
    pub no_busy: bool,
    /// The longest that a new file's events wait to see whether it is temporary; 0 holds none
    #[arg(long, value_name = "MS", help_heading = "Tuning", value_parser = value_parser!(u64).range(..=60_000),
        default_value_t = Options::default().hold.as_millis() as u64)]
    pub hold_ms: u64,
    /// How many new files can wait at once
    #[arg(long, value_name = "N", help_heading = "Tuning", default_value_t = Options::default().held_files,
        value_parser = value_parser!(u32).range(1..=i64::from(Options::MAX_HELD_FILES)))]
    pub held_files: u32,
    /// The size of a unit's read set
    #[arg(long, value_name = "N", help_heading = "Tuning", default_value_t = Options::default().unit_reads,
        value_parser = value_parser!(u32).range(..=i64::from(Options::MAX_UNIT_READS)))]
    pub unit_reads: u32,
    /// Take rules of reduction out, which loses flows; only for testing them
    #[arg(long, value_name = "RULES", hide = true, value_delimiter = ',')]
    pub break_rules: Vec<Rule>,
    /// The longest that a recorded flow stands for its repeats
    #[arg(long, value_name = "MS", help_heading = "Tuning", value_parser = value_parser!(u64).range(50..=3_600_000),
        default_value_t = Options::default().window.as_millis() as u64)]
    pub window_ms: u64,
    /// The size of the dependency cache
    #[arg(long, value_name = "N", help_heading = "Tuning", default_value_t = Options::default().cache_entries,
        value_parser = value_parser!(u32).range(1..=i64::from(Options::MAX_CACHE_ENTRIES)))]
    pub cache_entries: u32,
    /// The size of the buffer between the kernel and the recorder
    #[arg(long, value_name = "N", help_heading = "Tuning", default_value_t = Options::default().ring_bytes,
        value_parser = value_parser!(u32).range(i64::from(Options::MIN_RING_BYTES)..=i64::from(Options::MAX_RING_BYTES)))]
    pub ring_bytes: u32,
    /// Work as on a kernel that lacks these: casts, find-vma, witnesses
    #[arg(long, value_name = "FEATURES", help_heading = "Tuning", value_delimiter = ',')]
    pub without: Vec<Feature>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct Trace {
    /// file:PATH, proc:PID, exe:PATH, net:IP[:PORT], user:NAME, id:ID, or a bare path, pid or address
    pub target: OsString,
    /// Look for the target on this host
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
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
