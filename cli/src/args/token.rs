//! The subcommands of `token`.

use backtrail_catalog::Role;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

#[derive(clap::Subcommand)]
pub enum TokenAction {
    /// Create a token, and print its secret, which cannot be shown again
    Create {
        /// Name of the person or tool that will use the token, which the request log shows
        name: String,
        /// What the token may do
        #[arg(long, value_parser = role_parser())]
        role: Role,
        /// How long the token is valid, such as 30d [default: it does not expire]
        #[arg(long, value_name = "DURATION")]
        expires: Option<String>,
        /// Number of agents that a token with the role enrol may enrol [default: 1]
        #[arg(long, value_name = "N")]
        uses: Option<u32>,
    },
    /// List the tokens with their ids, roles, states and names, but without their secrets
    List,
    /// Revoke one token by its id, or every token of one name
    Revoke {
        /// Id of a token as `token list` prints it, or the name of one or more tokens
        #[arg(value_name = "ID|NAME")]
        token: String,
    },
}

fn role_help(role: Role) -> &'static str {
    match role {
        Role::Sensor => "Send alerts and logs, and read nothing",
        Role::Analyst => "Query the graph, send and triage alerts, and save investigations",
        Role::Admin => "Do all of that, manage tokens and hosts, and read sealed logs",
        Role::Enrol => "Enrol new agents",
        Role::Agent => "Send the records of one host",
    }
}

fn role_parser() -> impl TypedValueParser<Value = Role> {
    let values = Role::ISSUABLE.map(|role| PossibleValue::new(role.name()).help(role_help(role)));
    PossibleValuesParser::new(values).try_map(|name| {
        Role::ISSUABLE.into_iter().find(|role| role.name() == name).ok_or("no such role")
    })
}
