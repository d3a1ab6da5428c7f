//! The top level of the command line, with the flags that every command takes.

use std::env;
use std::path::PathBuf;

use backtrail_api::Webhook;
use backtrail_protocol::logging::LogArgs;
use clap::Parser;

use super::command::Command;
use super::examples;
use super::format::Format;
use crate::store::StoreOptions;

const HEADING: &str = "Options of every command";
const SYSTEM_DATA_DIR: &str = "/var/lib/backtrail";
const LONG_ABOUT: &str = "\
Provenance for Linux: where did this come from, and what did it affect?

Backtrail records what processes read, write, run and connect to, and keeps that as a graph in a
store. It then traces any file, process or connection back to its causes or forward to its effects.";

#[derive(Parser)]
#[command(name = "backtrail", version, about, long_about = LONG_ABOUT)]
#[command(after_long_help = examples::TOP_LEVEL)]
#[command(mut_arg("log_level", |arg| arg.env("BACKTRAIL_LOG_LEVEL").help_heading(HEADING)))]
pub struct Args {
    /// Data directory of the store [default: /var/lib/backtrail for root, else ~/.local/share/backtrail]
    #[arg(long, global = true, help_heading = HEADING, env = "BACKTRAIL_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Send the command to this server, with the token in $BACKTRAIL_TOKEN, and use no local store
    ///
    /// Commands that manage the store's files, such as prune and backup, cannot be sent.
    #[arg(long, global = true, help_heading = HEADING, value_name = "URL")]
    server: Option<String>,
    /// PEM file with the certificate of --server, or of its issuer; no other certificate is trusted
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(env = "BACKTRAIL_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// PostgreSQL database for the catalog of tokens, agents and alerts [default: SQLite in --data]
    ///
    /// An example is postgres://backtrail@localhost/backtrail.
    #[arg(long, global = true, help_heading = HEADING, value_name = "URL")]
    #[arg(env = "BACKTRAIL_DATABASE_URL", hide_env_values = true, hide_default_value = true)]
    database_url: Option<String>,
    /// Cassandra or ScyllaDB cluster for the graph [default: RocksDB in --data]
    ///
    /// An example is cassandra://node1,node2,node3/backtrail.
    #[arg(long, global = true, help_heading = HEADING, value_name = "URL")]
    #[arg(env = "BACKTRAIL_STORE_URL", hide_env_values = true, hide_default_value = true)]
    store_url: Option<String>,
    /// TOML file with the server's settings and webhooks [default: /etc/backtrail/backtrail.toml]
    ///
    /// Its keys are the flags of serve, with _ for -. Flags and variables override it.
    #[arg(long, global = true, help_heading = HEADING, value_name = "FILE")]
    #[arg(env = "BACKTRAIL_CONFIG")]
    pub(super) config: Option<PathBuf>,
    /// Format of the output
    #[arg(long, global = true, help_heading = HEADING, value_enum, default_value = "text")]
    pub format: Format,
    #[command(flatten)]
    pub logging: LogArgs,
    #[command(subcommand)]
    pub command: Command,
    /// The webhooks of the configuration file, which have no flags.
    #[arg(skip)]
    pub webhooks: Vec<Webhook>,
}

impl Args {
    /// Returns what the flags say about where the store is. An empty URL counts as unset.
    pub fn store_options(&self) -> StoreOptions {
        StoreOptions {
            data_dir: self.data.clone().unwrap_or_else(default_data_dir),
            server_url: self.server.clone(),
            ca_file: self.ca_file.clone(),
            database_url: self.database_url.clone().filter(|url| !url.is_empty()),
            cluster_url: self.store_url.clone().filter(|url| !url.is_empty()),
        }
    }
}

/// Returns the system's data directory for root, and the XDG one for a user who has a home.
fn default_data_dir() -> PathBuf {
    let dir_from_env =
        |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let user_data =
        dir_from_env("XDG_DATA_HOME").or_else(|| Some(dir_from_env("HOME")?.join(".local/share")));
    match user_data {
        Some(dir) if !nix::unistd::geteuid().is_root() => dir.join("backtrail"),
        _ => SYSTEM_DATA_DIR.into(),
    }
}
