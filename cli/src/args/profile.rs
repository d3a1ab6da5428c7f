//! The arguments and subcommands of `profile`.

use std::path::PathBuf;

use clap::Subcommand;

#[derive(clap::Args)]
pub struct ProfileArgs {
    /// Directory of the profiles, as it was given to `record`, `serve` or the agent
    #[arg(long, global = true, env = "BACKTRAIL_PROFILES", value_name = "DIR")]
    pub profiles: Option<PathBuf>,
    /// Ask the server for the profiles of this host (for `list` and `ps` only)
    #[arg(long, global = true, value_name = "NAME")]
    pub host: Option<String>,
    #[command(subcommand)]
    pub action: ProfileAction,
}

#[derive(clap::Args)]
pub struct ProgramArg {
    /// Path of an executable, its basename, or the start of its SHA-256
    #[arg(value_name = "PROGRAM")]
    pub program: String,
}

#[derive(Subcommand)]
pub enum ProfileAction {
    /// List the profiles, with their states and their counts of calls and anomalies
    List,
    /// List the running processes that are being profiled
    Ps,
    /// Print the pairs of system calls that a program's profile has learned
    Show(ProgramArg),
    /// End a program's training now, and report the calls that do not fit as anomalies
    Normalize(ProgramArg),
    /// Discard everything that a program's profile has learned, and train it again
    Reset(ProgramArg),
    /// Accept what a program has done since its profile became normal, and clear its anomalies
    Tolerate(ProgramArg),
    /// Suspend the training and testing of all profiles until `resume`, even across restarts
    Pause,
    /// Resume training and testing after `pause`
    Resume,
}
