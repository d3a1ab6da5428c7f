//! The flags of `token`.

use backtrail_catalog::Role;
use clap::builder::{PossibleValuesParser, TypedValueParser};

#[derive(clap::Subcommand)]
pub enum Token {
    /// Make a token, and print it this once
    Create {
        /// Of its owner; the log of requests shows it
        name: String,
        /// A sensor only sends, an analyst reads and annotates, an admin manages; enrol is for new agents
        #[arg(long, value_parser = role())]
        role: Role,
        /// After this long, such as 30d
        #[arg(long, value_name = "LENGTH")]
        expires: Option<String>,
        /// How many agents an enrolment token may enrol [default: 1]
        #[arg(long, value_name = "N")]
        uses: Option<u32>,
    },
    /// List the tokens, without their secrets
    List,
    /// Revoke the token with this id, or all with this name
    Revoke {
        #[arg(value_name = "ID|NAME")]
        token: String,
    },
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(Role::ISSUABLE.map(Role::name)).try_map(|name| {
        Role::ISSUABLE.into_iter().find(|role| role.name() == name).ok_or("no such role")
    })
}
