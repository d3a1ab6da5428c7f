//! The tokens that authorise requests to the API, and their roles.
//!
//! Only the hash of a token's secret is stored. A secret has 256 random bits, so a plain SHA-256 is
//! safe.

use backtrail_graph::text::hex;
use backtrail_graph::{Time, parse_duration};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::statement::sql;
use crate::values::{check_length, from_enum_name, from_nanos, random_hex, to_enum_name};
use crate::{Catalog, Error, Result, unique_now};

const MAX_NAME_BYTES: usize = 100;

/// The role of a token, which decides what it may do. A `sensor` sends alerts and logs, an `analyst`
/// queries and triages, and an `admin` also manages the server. An `enrol` token only enrols agents.
/// An agent gets an `agent` token by enrolling, with which it sends the records of its own host.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Sensor,
    Analyst,
    Admin,
    Enrol,
    Agent,
}

/// A request to create a token.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// A name for the token's holder, which the request log shows.
    pub name: String,
    pub role: Role,
    /// The duration after which the token expires. Without it, the token does not expire.
    #[schema(example = "30d")]
    pub expires: Option<String>,
    /// The number of agents that an enrolment token may enrol. The default is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1)]
    pub uses: Option<u32>,
}

/// A token, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub role: Role,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub revoked: Option<Time>,
    /// The number of further agents that an enrolment token may enrol.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses: Option<u32>,
}

/// A token that has just been created, with its secret.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Issued)]
pub struct IssuedToken {
    /// The secret to send as a bearer token. It is shown only this once.
    pub token: String,
    #[serde(flatten)]
    pub metadata: Token,
}

type TokenRow = (String, String, String, i64, Option<i64>, Option<i64>, Option<i64>);

fn token_from_row(row: TokenRow) -> Result<Token> {
    let (id, name, role, created, expires, revoked, uses) = row;
    Ok(Token {
        id,
        name,
        role: from_enum_name(role)?,
        created: from_nanos(created),
        expires: expires.map(from_nanos),
        revoked: revoked.map(from_nanos),
        uses: uses.map(|uses| uses.try_into().unwrap_or(0)),
    })
}

pub(crate) fn hash_secret(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}

/// Returns the number of uses to store for a new token. Only enrolment tokens have one.
fn initial_uses(role: Role, requested: Option<u32>) -> Result<Option<u32>> {
    let reason = match (role, requested) {
        (Role::Agent, _) => "an agent gets its token by enrolling; give the role enrol",
        (Role::Enrol, None | Some(1..)) => return Ok(requested.or(Some(1))),
        (_, None) => return Ok(None),
        _ => "`uses` is for the role enrol, and at least 1",
    };
    Err(Error::Invalid(reason.into()))
}

impl Role {
    /// The roles that a user can create a token with.
    pub const ISSUABLE: [Self; 4] = [Self::Sensor, Self::Analyst, Self::Admin, Self::Enrol];

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Token {
    /// Returns whether the token is neither revoked, used up nor expired.
    pub fn is_valid(&self) -> bool {
        self.revoked.is_none()
            && self.uses != Some(0)
            && self.expires.is_none_or(|expires| Time::now() < expires)
    }
}

impl Catalog {
    pub async fn issue_token(&self, request: NewToken) -> Result<IssuedToken> {
        let NewToken { name, role, expires, uses } = request;
        let uses = initial_uses(role, uses)?;
        check_length("name", &name, MAX_NAME_BYTES)?;
        // Names in brackets, such as `(owner)`, stand for requests that were made without a token.
        if name.starts_with('(') || name.contains(char::is_control) {
            return Err(Error::Invalid(
                "`name` may not start with a bracket, or have control characters".into(),
            ));
        }
        let lifetime = expires
            .as_deref()
            .map(parse_duration)
            .transpose()
            .map_err(|error| Error::Invalid(format!("`expires`: {error}")))?;
        let id = random_hex::<6>();
        let secret = format!("bt_{}", random_hex::<32>());
        let created = unique_now();
        let expires = lifetime.map(|lifetime| {
            from_nanos((lifetime.as_nanos() + u128::from(created.0)).try_into().unwrap_or(i64::MAX))
        });
        self.execute(sql!(
            "INSERT INTO tokens (id, name, role, sha256, created, expires, uses) VALUES ($1, $2, $3, $4, $5, $6, $7)",
            &*id,
            &*name,
            to_enum_name(role),
            hash_secret(&secret),
            created,
            expires,
            uses.map(|uses| uses as usize)
        ))
        .await?;
        let metadata = Token { id, name, role, created, expires, revoked: None, uses };
        Ok(IssuedToken { token: secret, metadata })
    }

    /// Returns the token with this secret, even if it is no longer [valid](Token::is_valid).
    pub async fn token_by_secret(&self, secret: &str) -> Result<Option<Token>> {
        let query =
            "SELECT id, name, role, created, expires, revoked, uses FROM tokens WHERE sha256 = $1";
        self.fetch_optional(sql!(query, hash_secret(secret))).await?.map(token_from_row).transpose()
    }

    /// Returns the number of further agents that an enrolment token may enrol, or 0 for any other token.
    pub async fn uses_left(&self, id: &str) -> Result<i64> {
        let query = sql!("SELECT uses FROM tokens WHERE id = $1", id);
        let row = self.fetch_optional::<(Option<i64>,)>(query).await?;
        Ok(row.and_then(|(uses,)| uses).unwrap_or(0))
    }

    /// Returns all tokens, oldest first.
    pub async fn tokens(&self) -> Result<Vec<Token>> {
        let query =
            "SELECT id, name, role, created, expires, revoked, uses FROM tokens ORDER BY created";
        self.fetch_all(sql!(query)).await?.into_iter().map(token_from_row).collect()
    }

    /// Revokes the token with this id, or all tokens with this name, and returns them.
    pub async fn revoke_tokens(&self, id_or_name: &str) -> Result<Vec<Token>> {
        let update = "UPDATE tokens SET revoked = COALESCE(revoked, $2) WHERE id = $1 OR name = $1";
        self.execute_on_existing("token", sql!(update, id_or_name, unique_now())).await?;
        let mut tokens = self.tokens().await?;
        tokens.retain(|token| token.id == id_or_name || token.name == id_or_name);
        Ok(tokens)
    }
}
