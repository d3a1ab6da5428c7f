//! The retention flags of `prune` and `serve`, and the subcommands of `hold`.

use std::time::Duration;

use backtrail_graph::retention::RetentionPolicy;
use backtrail_graph::text::parse_bytes;
use backtrail_graph::{Time, parse_duration};
use clap::{ArgGroup, Subcommand};

use super::values::parse_time;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("bound").multiple(true)))]
pub struct RetentionArgs {
    /// Delete recorded data that is older than this, such as 30d [default: no limit]
    #[arg(long, group = "bound", value_name = "DURATION", value_parser = parse_duration)]
    max_age: Option<Duration>,
    /// Delete the oldest recorded data while the graph is over this size, such as 50GB [default: no limit]
    ///
    /// The log files in the store do not count towards this size, but their oldest data is deleted too.
    #[arg(long, group = "bound", value_name = "SIZE", value_parser = parse_bytes)]
    max_size: Option<u64>,
    /// Apply the limits to imported logs too, which are otherwise kept as evidence
    #[arg(long, requires = "bound")]
    drop_imports: bool,
}

impl RetentionArgs {
    pub fn policy(&self) -> RetentionPolicy {
        RetentionPolicy {
            max_age: self.max_age,
            max_bytes: self.max_size,
            drops_imports: self.drop_imports,
        }
    }
}

#[derive(Subcommand)]
pub enum HoldAction {
    /// Protect a host's data from retention, for a span of time or for all time
    Add {
        /// Host whose data to protect
        #[arg(long, value_name = "NAME")]
        host: String,
        /// Start of the span: RFC 3339, Unix seconds, or a relative time such as "2h ago" [default: no start]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        since: Option<Time>,
        /// End of the span [default: no end]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        until: Option<Time>,
        /// Note that says why the data is needed, such as the number of a case
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// List the holds, with their ids
    List,
    /// Release a hold, so that retention may delete its data
    Release {
        /// Id of the hold, as `hold list` prints it
        id: String,
    },
}
