//! Who may ask. A token has 256 random bits, so a plain hash of it is safe to store.

use backtrail_graph::text::hex;
use backtrail_graph::{Time, parse_duration};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::database::{check_length, from_word, random_hex, sql, time, to_word};
use crate::{Catalog, Error, Result, now};

const MAX_NAME_BYTES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Sensor,
    Analyst,
    Admin,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
    /// After this long.
    #[schema(example = "30d")]
    pub expires: Option<String>,
}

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
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Issued {
    /// It is shown only this once.
    pub token: String,
    #[serde(flatten)]
    pub about: Token,
}

type Row = (String, String, String, i64, Option<i64>, Option<i64>);

fn token((id, name, role, created, expires, revoked): Row) -> Result<Token> {
    let (created, expires, revoked) = (time(created), expires.map(time), revoked.map(time));
    Ok(Token { id, name, role: from_word(role)?, created, expires, revoked })
}

fn digest(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Sensor, Self::Analyst, Self::Admin];

    pub fn name(self) -> &'static str {
        ["sensor", "analyst", "admin"][self as usize]
    }
}

impl Token {
    pub fn is_live(&self) -> bool {
        self.revoked.is_none() && self.expires.is_none_or(|expires| Time::now() < expires)
    }
}

impl Catalog {
    pub async fn issue(&self, NewToken { name, role, expires }: NewToken) -> Result<Issued> {
        check_length("name", &name, MAX_NAME_BYTES)?;
        if name.starts_with('(') || name.contains(char::is_control) {
            return Err(Error::Invalid(
                "`name` may not start with a bracket, or have control characters".into(),
            ));
        }
        let length = expires.as_deref().map(parse_duration).transpose();
        let length = length.map_err(|error| Error::Invalid(format!("`expires`: {error}")))?;
        let (id, secret, created) =
            (random_hex::<6>(), format!("bt_{}", random_hex::<32>()), now());
        let expires = length.map(|length| {
            time((length.as_nanos() + u128::from(created.0)).try_into().unwrap_or(i64::MAX))
        });
        let text = "INSERT INTO tokens (id, name, role, sha256, created, expires) VALUES ($1, $2, $3, $4, $5, $6)";
        self.change(vec![sql!(
            text,
            &*id,
            &*name,
            to_word(role),
            digest(&secret),
            created,
            expires
        )])
        .await?;
        Ok(Issued {
            token: secret,
            about: Token { id, name, role, created, expires, revoked: None },
        })
    }

    /// It may have expired or been revoked.
    pub async fn token(&self, secret: &str) -> Result<Option<Token>> {
        let text = "SELECT id, name, role, created, expires, revoked FROM tokens WHERE sha256 = $1";
        self.rows(sql!(text, digest(secret))).await?.pop().map(token).transpose()
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        let text = "SELECT id, name, role, created, expires, revoked FROM tokens ORDER BY created";
        self.rows(sql!(text)).await?.into_iter().map(token).collect()
    }

    /// The token with this id, or all with this name.
    pub async fn revoke(&self, which: &str) -> Result<Vec<Token>> {
        let text = "UPDATE tokens SET revoked = COALESCE(revoked, $2) WHERE id = $1 OR name = $1";
        self.change_one("token", sql!(text, which, now())).await?;
        let mut all = self.tokens().await?;
        all.retain(|token| token.id == which || token.name == which);
        Ok(all)
    }
}
