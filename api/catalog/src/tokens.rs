//! Who may ask. A token has 256 random bits, so a plain hash of it is safe to store.

use backtrail_graph::text::hex;
use backtrail_graph::{Time, parse_duration};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::database::{check_length, from_enum_name, from_nanos, random_hex, sql, to_enum_name};
use crate::{Catalog, Error, Result, unique_now};

const MAX_NAME_BYTES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Sensor,
    Analyst,
    Admin,
    /// Only enrols agents.
    Enrol,
    /// An agent gets it by enrolling. It sends for its own host.
    Agent,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
    /// After this long.
    #[schema(example = "30d")]
    pub expires: Option<String>,
    /// How many agents an enrolment token may enrol, if not one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1)]
    pub uses: Option<u32>,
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
    /// How many more agents an enrolment token may enrol.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    /// It is shown only this once.
    pub token: String,
    #[serde(flatten)]
    pub metadata: Token,
}

type Row = (String, String, String, i64, Option<i64>, Option<i64>, Option<i64>);

fn token((id, name, role, created, expires, revoked, uses): Row) -> Result<Token> {
    let (created, expires, revoked) =
        (from_nanos(created), expires.map(from_nanos), revoked.map(from_nanos));
    Ok(Token {
        id,
        name,
        role: from_enum_name(role)?,
        created,
        expires,
        revoked,
        uses: uses.map(|uses| uses.try_into().unwrap_or(0)),
    })
}

pub(crate) fn digest(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}

impl Role {
    /// Those that a token can be made with.
    pub const ISSUABLE: [Self; 4] = [Self::Sensor, Self::Analyst, Self::Admin, Self::Enrol];

    pub fn name(self) -> &'static str {
        ["sensor", "analyst", "admin", "enrol", "agent"][self as usize]
    }
}

impl Token {
    pub fn is_valid(&self) -> bool {
        self.revoked.is_none()
            && self.uses != Some(0)
            && self.expires.is_none_or(|expires| Time::now() < expires)
    }
}

impl Catalog {
    pub async fn issue_token(
        &self,
        NewToken { name, role, expires, uses }: NewToken,
    ) -> Result<IssuedToken> {
        let uses = match (role, uses) {
            (Role::Agent, _) => Err("an agent gets its token by enrolling; give the role enrol"),
            (Role::Enrol, None | Some(1..)) => Ok(uses.or(Some(1))),
            (_, None) => Ok(None),
            _ => Err("`uses` is for the role enrol, and at least 1"),
        };
        let uses = uses.map_err(|why| Error::Invalid(why.into()))?;
        check_length("name", &name, MAX_NAME_BYTES)?;
        if name.starts_with('(') || name.contains(char::is_control) {
            return Err(Error::Invalid(
                "`name` may not start with a bracket, or have control characters".into(),
            ));
        }
        let length = expires.as_deref().map(parse_duration).transpose();
        let length = length.map_err(|error| Error::Invalid(format!("`expires`: {error}")))?;
        let (id, secret, created) =
            (random_hex::<6>(), format!("bt_{}", random_hex::<32>()), unique_now());
        let expires = length.map(|length| {
            from_nanos((length.as_nanos() + u128::from(created.0)).try_into().unwrap_or(i64::MAX))
        });
        let text = "INSERT INTO tokens (id, name, role, sha256, created, expires, uses) VALUES ($1, $2, $3, $4, $5, $6, $7)";
        self.execute(vec![sql!(
            text,
            &*id,
            &*name,
            to_enum_name(role),
            digest(&secret),
            created,
            expires,
            uses.map(|uses| uses as usize)
        )])
        .await?;
        Ok(IssuedToken {
            token: secret,
            metadata: Token { id, name, role, created, expires, revoked: None, uses },
        })
    }

    /// It may have expired or been revoked.
    pub async fn token_by_secret(&self, secret: &str) -> Result<Option<Token>> {
        let text =
            "SELECT id, name, role, created, expires, revoked, uses FROM tokens WHERE sha256 = $1";
        self.fetch_all(sql!(text, digest(secret))).await?.pop().map(token).transpose()
    }

    pub async fn uses_left(&self, id: &str) -> Result<i64> {
        let found = self
            .fetch_all::<(Option<i64>,)>(sql!("SELECT uses FROM tokens WHERE id = $1", id))
            .await?
            .pop();
        Ok(found.and_then(|(uses,)| uses).unwrap_or(0))
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        let text =
            "SELECT id, name, role, created, expires, revoked, uses FROM tokens ORDER BY created";
        self.fetch_all(sql!(text)).await?.into_iter().map(token).collect()
    }

    /// The token with this id, or all with this name.
    pub async fn revoke_tokens(&self, which: &str) -> Result<Vec<Token>> {
        let text = "UPDATE tokens SET revoked = COALESCE(revoked, $2) WHERE id = $1 OR name = $1";
        self.execute_on_existing("token", sql!(text, which, unique_now())).await?;
        let mut all = self.tokens().await?;
        all.retain(|token| token.id == which || token.name == which);
        Ok(all)
    }
}
