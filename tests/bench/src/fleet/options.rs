//! The flags of the `fleet` benchmark.

use std::path::{Path, PathBuf};

/// The default of `--load`, at which a host makes some 200 records a second.
const USUAL_LOAD: u64 = 200;

#[derive(clap::Args)]
pub struct Options {
    /// Number of simulated agents
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..))]
    pub agents: u16,

    /// Number of seconds for which each agent sends
    #[arg(long, value_name = "N", default_value_t = 240, value_parser = clap::value_parser!(u64).range(20..))]
    pub seconds: u64,

    /// Load of each host, in percent of the generator's usual load
    #[arg(long, value_name = "N", default_value_t = USUAL_LOAD)]
    pub load: u64,

    /// Have all hosts run their builds at once, which nearly trebles the load for 15 seconds
    #[arg(long)]
    pub in_step: bool,

    /// The binary to measure; the agent's is beside it
    #[arg(long, value_name = "PATH", default_value = "backtrail")]
    pub backtrail: PathBuf,
}

impl Options {
    pub fn new(backtrail: &Path, agents: u16, seconds: u64) -> Self {
        Self { agents, seconds, load: USUAL_LOAD, in_step: false, backtrail: backtrail.to_owned() }
    }
}
