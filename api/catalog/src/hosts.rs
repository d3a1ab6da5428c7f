//! What people have said of hosts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::database::{check_length, from_json, sql, to_json};
use crate::{Catalog, Error, Result};

const MAX_NAME_BYTES: usize = 255;
const MAX_ALIASES: usize = 100;

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HostNotes {
    /// The other names and addresses by which alerts know it.
    pub aliases: Vec<String>,
    pub note: String,
}

impl Catalog {
    pub async fn hosts(&self) -> Result<BTreeMap<String, HostNotes>> {
        let rows =
            self.fetch_all::<(String, String)>(sql!("SELECT name, document FROM hosts")).await?;
        rows.into_iter().map(|(name, document)| Ok((name, from_json(&document)?))).collect()
    }

    pub async fn set_host_notes(&self, name: &str, notes: &HostNotes) -> Result<()> {
        check_length("name", name, MAX_NAME_BYTES)?;
        notes
            .aliases
            .iter()
            .try_for_each(|alias| check_length("aliases", alias, MAX_NAME_BYTES))?;
        if notes.aliases.len() > MAX_ALIASES {
            return Err(Error::Invalid(format!("`aliases` has at most {MAX_ALIASES} items")));
        }
        let text =
            "INSERT INTO hosts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET document = $2";
        self.execute(vec![sql!(text, name, to_json(notes))]).await.map(drop)
    }
}
