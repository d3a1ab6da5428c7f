//! Flags over variables over the settings file.

use anyhow::{Result, anyhow};
use backtrail_api::Config;
use backtrail_protocol::settings;
use clap::{Command, CommandFactory, FromArgMatches};

use super::Args;

const USUAL_CONFIG: &str = "/etc/backtrail/backtrail.toml";
/// Of the flags of all commands, those that are settings.
const SHARED: [&str; 3] = ["data", "database_url", "store_url"];
/// These take those of the server's settings that they have flags for.
const SETTLED: [&str; 2] = ["serve", "enrich"];

impl Args {
    pub fn flags() -> Command {
        SETTLED
            .iter()
            .fold(Self::command(), |all, name| all.mut_subcommand(name, settings::with_env_vars))
    }

    pub fn gather() -> Result<Self> {
        let given = Self::from_arg_matches(&Self::flags().get_matches())?;
        let file = settings::ConfigFile::find(given.config.as_deref(), USUAL_CONFIG);
        let Some(file) = file.map_err(|error| anyhow!(error))? else { return Ok(given) };
        let flags = Self::flags();
        let shared = flags.get_arguments().filter(|flag| SHARED.contains(&flag.get_id().as_str()));
        let served = flags.find_subcommand(SETTLED[0]).into_iter().flat_map(Command::get_arguments);
        file.validate(shared.chain(served), &["webhook"]).map_err(|error| anyhow!(error))?;
        let flags = SETTLED
            .iter()
            .fold(file.apply(flags), |all, name| all.mut_subcommand(name, |it| file.apply(it)));
        let settings = Config::with_webhooks(&file).map_err(|error| anyhow!(error))?;
        Ok(Self { settings, ..Self::from_arg_matches(&flags.get_matches())? })
    }
}
