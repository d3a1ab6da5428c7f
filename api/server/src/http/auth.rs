//! Authenticates API tokens, and limits the rate of requests for each token and of failed attempts
//! from each address.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use backtrail_catalog::{Catalog, Role, Token};
use backtrail_graph::Time;
use governor::{DefaultKeyedRateLimiter, Quota};
use quick_cache::sync::Cache;

use crate::Problem;

/// A token's secret is this prefix, followed by `SECRET_DIGITS` hexadecimal digits.
pub(crate) const SECRET_PREFIX: &str = "bt_";
pub(crate) const SECRET_DIGITS: usize = 64;
/// The name under which the request log shows the store's owner. No token can have it.
pub const OWNER_NAME: &str = "(owner)";

/// The size of a burst, in seconds' worth of the allowed rate.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(5).unwrap();
const FAILURES_PER_SECOND: NonZeroU32 = NonZeroU32::new(20).unwrap();
/// The number of addresses with failures above which the idle ones are forgotten.
const MAX_TRACKED_ADDRESSES: usize = 10_000;
const MAX_CACHED_TOKENS: usize = 100_000;
/// How long a cached token is trusted, and so how long it still works after another process has
/// revoked it.
const CACHE_TTL: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct CachedToken {
    token: Token,
    cached_at: Instant,
}

pub(crate) struct Authenticator {
    catalog: Catalog,
    requests_by_token: DefaultKeyedRateLimiter<String>,
    failures_by_address: DefaultKeyedRateLimiter<Option<IpAddr>>,
    /// Agents' tokens, by their secrets. Only these are cached, as each agent calls twice a second.
    agent_tokens: Cache<String, CachedToken>,
}

fn quota(per_second: NonZeroU32) -> Quota {
    Quota::per_second(per_second).allow_burst(per_second.saturating_mul(BURST_SECONDS))
}

/// Returns the identity that requests on the owner's socket run with.
pub(super) fn owner_token() -> Token {
    Token {
        id: String::new(),
        name: OWNER_NAME.to_owned(),
        role: Role::Admin,
        created: Time::MIN,
        expires: None,
        revoked: None,
        uses: None,
    }
}

impl Authenticator {
    pub fn new(catalog: Catalog, requests_per_second: NonZeroU32) -> Self {
        Self {
            catalog,
            requests_by_token: DefaultKeyedRateLimiter::keyed(quota(requests_per_second)),
            failures_by_address: DefaultKeyedRateLimiter::keyed(quota(FAILURES_PER_SECOND)),
            agent_tokens: Cache::new(MAX_CACHED_TOKENS),
        }
    }

    /// Returns the valid token that has this secret. Fails with 401 if there is none, and with 429
    /// if the token or the client's address is over its rate.
    pub async fn authenticate(
        &self,
        secret: Option<&str>,
        client_address: Option<IpAddr>,
    ) -> Result<Token, Problem> {
        let token = match secret {
            Some(secret) => self.look_up(secret).await?,
            None => None,
        };
        let reason = match token {
            Some(token) if token.is_valid() => {
                self.requests_by_token.check_key(&token.id).map_err(|_| {
                    Problem::too_many_requests("too many requests with this token; wait a second")
                })?;
                return Ok(token);
            }
            Some(Token { revoked: Some(_), .. }) => "this token has been revoked",
            Some(Token { uses: Some(0), .. }) => "this token has been used",
            Some(_) => "this token has expired",
            None if secret.is_some() => "this server knows no such token",
            None => {
                "send a token as `Authorization: Bearer TOKEN`, \
                 or set BACKTRAIL_TOKEN for the command"
            }
        };
        if self.failures_by_address.len() > MAX_TRACKED_ADDRESSES {
            self.failures_by_address.retain_recent();
        }
        self.failures_by_address.check_key(&client_address).map_err(|_| {
            Problem::too_many_requests("too many requests without a good token; wait a second")
        })?;
        let detail = format!("{reason}; `backtrail token create` makes one");
        Err(Problem::new(StatusCode::UNAUTHORIZED, detail))
    }

    async fn look_up(&self, secret: &str) -> Result<Option<Token>, Problem> {
        if let Some(cached) = self.agent_tokens.get(secret)
            && cached.cached_at.elapsed() < CACHE_TTL
        {
            return Ok(Some(cached.token));
        }
        let token = self.catalog.token_by_secret(secret).await?;
        if let Some(token) = &token
            && token.role == Role::Agent
        {
            let cached = CachedToken { token: token.clone(), cached_at: Instant::now() };
            self.agent_tokens.insert(secret.to_owned(), cached);
        }
        Ok(token)
    }

    /// Drops tokens from the cache, so that their revocation takes effect at once.
    pub fn forget(&self, revoked: &[Token]) {
        self.agent_tokens
            .retain(|_, cached| revoked.iter().all(|token| token.id != cached.token.id));
    }
}
