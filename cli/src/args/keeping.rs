//! The flags of retention and holds.

use std::time::Duration;

use backtrail_graph::retention::RetentionPolicy;
use backtrail_graph::text::parse_bytes;
use backtrail_graph::{Time, parse_duration};
use clap::{ArgGroup, Subcommand};

use super::questions::time;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("bound").multiple(true)))]
pub struct Keep {
    /// Drop what is older than this, such as 30d
    #[arg(long, group = "bound", value_name = "LENGTH", value_parser = parse_duration)]
    max_age: Option<Duration>,
    /// Drop the oldest data while the graph is larger than this, such as 50GB
    #[arg(long, group = "bound", value_name = "SIZE", value_parser = parse_bytes)]
    max_size: Option<u64>,
    /// Drop imported files too, and not only what was recorded into the store
    #[arg(long, requires = "bound")]
    drop_imports: bool,
}

impl Keep {
    pub fn retention(&self) -> RetentionPolicy {
        RetentionPolicy {
            max_age: self.max_age,
            max_bytes: self.max_size,
            drops_imports: self.drop_imports,
        }
    }
}

#[derive(Subcommand)]
pub enum Hold {
    /// Keep a host's data of some time, or all of it
    Add {
        /// Whose data to keep
        #[arg(long, value_name = "NAME")]
        host: String,
        /// From this time: RFC 3339, Unix seconds, or "2h ago"
        #[arg(long, value_name = "TIME", value_parser = time)]
        since: Option<Time>,
        /// Up to this time
        #[arg(long, value_name = "TIME", value_parser = time)]
        until: Option<Time>,
        /// Such as the case that needs it
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// List the holds
    List,
    /// End a hold
    Release { id: String },
}
