//! Merges the three sources of settings. A flag overrides its `BACKTRAIL_` variable, and that
//! overrides the configuration file, whose values become the defaults of the flags.

use anyhow::{Error, Result};
use backtrail_api::Webhook;
use backtrail_protocol::settings::{self, ConfigFile};
use clap::{Command, CommandFactory, FromArgMatches};

use super::global::Args;

const DEFAULT_CONFIG_FILE: &str = "/etc/backtrail/backtrail.toml";
/// The global flags that the file can set. Beside these, it can set every flag of `serve`.
const GLOBAL_SETTINGS: [&str; 4] = ["data", "database_url", "store_url", "log_level"];
/// The commands that take the server's settings, as far as they have flags for them.
const CONFIGURED_COMMANDS: [&str; 2] = ["serve", "enrich"];

impl Args {
    /// Returns the definition of the command line, with the variable of every setting.
    pub fn definition() -> Command {
        let mut definition = Self::command();
        for name in CONFIGURED_COMMANDS {
            definition = definition.mut_subcommand(name, settings::with_env_vars);
        }
        definition
    }

    /// Parses the arguments: once to find the configuration file, and again with its values.
    pub fn load() -> Result<Self> {
        let without_file = Self::from_arg_matches(&Self::definition().get_matches())?;
        let file = ConfigFile::find(without_file.config.as_deref(), DEFAULT_CONFIG_FILE);
        let Some(file) = file.map_err(Error::msg)? else { return Ok(without_file) };

        let definition = Self::definition();
        validate(&file, &definition)?;
        let webhooks = Webhook::parse_all(&file).map_err(Error::msg)?;
        let mut definition = file.apply(definition);
        for name in CONFIGURED_COMMANDS {
            definition = definition.mut_subcommand(name, |command| file.apply(command));
        }
        let mut args = Self::from_arg_matches(&definition.get_matches())?;
        args.webhooks = webhooks;
        Ok(args)
    }
}

/// Checks every key and value of the file, whichever command is being run.
fn validate(file: &ConfigFile, definition: &Command) -> Result<()> {
    let global_flags =
        definition.get_arguments().filter(|flag| GLOBAL_SETTINGS.contains(&flag.get_id().as_str()));
    let serve_flags =
        definition.find_subcommand("serve").into_iter().flat_map(Command::get_arguments);
    file.validate(global_flags.chain(serve_flags), &["webhook"]).map_err(Error::msg)
}
