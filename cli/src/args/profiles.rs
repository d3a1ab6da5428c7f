//! The flags of `profile`.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(clap::Args)]
pub struct Profiles {
    /// Their folder, as `record` or the agent was given it
    #[arg(long, global = true, env = "BACKTRAIL_PROFILES", value_name = "DIR")]
    pub profiles: Option<PathBuf>,
    /// For the two lists: ask the server about this host
    #[arg(long, global = true, value_name = "NAME")]
    pub host: Option<String>,
    #[command(subcommand)]
    pub action: Action,
}

#[derive(clap::Args)]
pub struct Program {
    /// An executable, its name, or the start of its SHA-256
    #[arg(value_name = "PROGRAM")]
    pub text: String,
}

#[derive(Subcommand)]
pub enum Action {
    /// List the profiles, with their states and counts
    List,
    /// List the processes that are being profiled
    Ps,
    /// Print a profile's pairs of calls
    Show(Program),
    /// Test against what has been learned, from now on
    Normalize(Program),
    /// Forget all, and train anew
    Reset(Program),
    /// Accept what has been learned since it became normal, and clear its anomalies
    Tolerate(Program),
    /// Neither train nor test, until `resume`
    Pause,
    /// Go on after `pause`
    Resume,
}
