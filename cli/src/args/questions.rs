//! The flags of the commands that only read the store.

use std::ffi::OsString;

use backtrail_graph::query::{DEFAULT_PAGE_SIZE, Granularity, View};
use backtrail_graph::text::parse_bytes;
use backtrail_graph::{Error, Time, parse_duration};

const TARGET: &str = "file:PATH, proc:PID, exe:PATH, arg:TEXT, hash:SHA256, net:IP[:PORT], net:SUBNET, port:N, user:NAME, session:ID, container:ID, id:ID, or a bare path, pid, address or hash";

#[derive(clap::Args)]
pub struct Common {
    /// Look on this host
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,
    /// Look in this container (the start of its id), or with "host" outside any
    #[arg(long, value_name = "ID")]
    pub container: Option<String>,
    /// Stop after this long [default: 30s]
    #[arg(long, value_name = "LENGTH", value_parser = |text: &str| parse_duration(text).map(|_| text.to_owned()))]
    pub timeout: Option<String>,
    /// Stop at about this much memory [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_bytes(text).map(|_| text.to_owned()))]
    pub max_memory: Option<String>,
}

#[derive(clap::Args)]
pub struct Trace {
    /// story has the 50 nodes that matter most; full has all [default: story for text and markdown, else full]
    #[arg(long)]
    pub view: Option<View>,
    /// process, or unit to follow the units that programs marked or that were guessed
    #[arg(long, default_value = "process")]
    pub granularity: Granularity,
    /// Follow at most this many edges from the target
    #[arg(long, value_name = "N")]
    pub depth: Option<usize>,
    /// Stop at this many nodes [default: 100000, or for `story` 5000 each way]
    #[arg(long, value_name = "N")]
    pub max_nodes: Option<usize>,
    /// Show the nodes of one of the story's folds too; may be repeated
    #[arg(long, value_name = "FOLD")]
    pub open: Vec<String>,
    /// Enter no node that matches: a folder, a glob, a last name or any target; may be repeated
    #[arg(long, value_name = "PATTERN")]
    pub exclude: Vec<OsString>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(clap::Args)]
pub struct Back {
    #[arg(help = TARGET)]
    pub target: OsString,
    /// Ask as of this time: RFC 3339, Unix seconds, or "2h ago"
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub at: Option<Time>,
    #[command(flatten)]
    pub trace: Trace,
}

#[derive(clap::Args)]
pub struct Forward {
    #[arg(help = TARGET)]
    pub target: OsString,
    /// Follow flows from this time on: RFC 3339, Unix seconds, or "2h ago"
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub since: Option<Time>,
    /// Start at --since itself, not a window before it, to go on from a truncated trace
    #[arg(long, requires = "since")]
    pub exact: bool,
    #[command(flatten)]
    pub trace: Trace,
}

#[derive(clap::Args)]
pub struct Path {
    #[arg(help = TARGET)]
    pub from: OsString,
    /// Another target
    pub to: OsString,
    /// Paths start from this time: RFC 3339, Unix seconds, or "2h ago"
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub since: Option<Time>,
    /// Paths end by this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub at: Option<Time>,
    #[command(flatten)]
    pub trace: Trace,
}

#[derive(clap::Args)]
pub struct Story {
    #[arg(help = TARGET)]
    pub target: OsString,
    /// The time of what is asked about: RFC 3339, Unix seconds, or "2h ago"
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub at: Option<Time>,
    #[command(flatten)]
    pub trace: Trace,
}

#[derive(clap::Args)]
pub struct Page {
    /// Only what happened from this time on: RFC 3339, Unix seconds, or "2h ago"
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub since: Option<Time>,
    /// Only what happened by this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub until: Option<Time>,
    /// How much one page has
    #[arg(long, value_name = "N", default_value_t = DEFAULT_PAGE_SIZE)]
    pub limit: usize,
    /// Go on from where an earlier answer stopped
    #[arg(long)]
    pub cursor: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(clap::Args)]
pub struct Search {
    /// Targets, globs, or parts of a path or a command line; a node must match all
    #[arg(required_unless_present_any = ["since", "until", "host", "container"])]
    pub query: Vec<OsString>,
    #[command(flatten)]
    pub page: Page,
}

#[derive(clap::Args)]
pub struct Show {
    #[arg(help = TARGET)]
    pub target: OsString,
    /// The node that had the name at this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub at: Option<Time>,
    /// process, or unit to show the edges of units
    #[arg(long, default_value = "process")]
    pub granularity: Granularity,
    #[command(flatten)]
    pub page: Page,
}

pub fn time(text: &str) -> Result<Time, Error> {
    Time::parse(text, Time::now())
}
