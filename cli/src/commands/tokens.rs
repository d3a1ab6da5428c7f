//! `token`.

use anyhow::Result;
use backtrail_api::records::admin::{TOKENS, Tokens};
use backtrail_catalog::{IssuedToken, NewToken, Token};
use reqwest::Method;

use crate::args::{self, Format};
use crate::output;
use crate::store::Location;

fn lines(Tokens { tokens }: &Tokens) -> Vec<String> {
    let line = |token: &Token| {
        let day = |time: backtrail_graph::Time| time.to_string()[..16].replace('T', " ");
        let state = match (token.revoked, token.expires) {
            (Some(time), _) => format!("revoked {}", day(time)),
            _ if token.uses == Some(0) => "used".to_owned(),
            (_, Some(time)) if token.is_valid() => format!("expires {}", day(time)),
            (_, Some(time)) => format!("expired {}", day(time)),
            _ => "does not expire".to_owned(),
        };
        format!("{}  {:7}  {state:24}  {}", token.id, token.role.name(), token.name)
    };
    tokens.iter().map(line).collect()
}

pub fn run(at: &Location, format: Format, args: args::Token) -> Result<()> {
    let tokens = match (args, at.client()?) {
        (args::Token::Create { name, role, expires, uses }, client) => {
            let new = NewToken { name, role, expires, uses };
            let issued: IssuedToken = match client {
                Some(client) => {
                    client.call(Method::POST, TOKENS, None, serde_json::to_vec(&new)?)?
                }
                None => at.with_catalog(async |catalog| Ok(catalog.issue_token(new).await?))?,
            };
            return Ok(output::print(format, &issued, |issued| vec![issued.token.clone()])?);
        }
        (args::Token::List, Some(client)) => client.get(TOKENS)?,
        (args::Token::List, None) => {
            Tokens { tokens: at.with_catalog(async |catalog| Ok(catalog.tokens().await?))? }
        }
        (args::Token::Revoke { token }, Some(client)) => {
            client.call(Method::DELETE, TOKENS, Some(&token), Vec::new())?
        }
        (args::Token::Revoke { token }, None) => Tokens {
            tokens: at.with_catalog(async |catalog| Ok(catalog.revoke_tokens(&token).await?))?,
        },
    };
    Ok(output::print(format, &tokens, lines)?)
}
