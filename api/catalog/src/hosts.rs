//! The aliases and notes that users have given to hosts. The graph knows which hosts exist.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::statement::sql;
use crate::values::{check_length, from_json, to_json};
use crate::{Catalog, Error, Result};

const MAX_NAME_BYTES: usize = 255;
const MAX_ALIASES: usize = 100;

/// The aliases and the note that users have given to a host.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HostNotes {
    /// The other names and addresses by which alerts refer to the host.
    pub aliases: Vec<String>,
    /// Free text about the host.
    pub note: String,
}

impl Catalog {
    /// Returns the notes of each host that has any, by the host's name.
    pub async fn hosts(&self) -> Result<BTreeMap<String, HostNotes>> {
        let rows =
            self.fetch_all::<(String, String)>(sql!("SELECT name, document FROM hosts")).await?;
        rows.into_iter().map(|(name, document)| Ok((name, from_json(&document)?))).collect()
    }

    pub async fn set_host_notes(&self, name: &str, notes: &HostNotes) -> Result<()> {
        check_length("name", name, MAX_NAME_BYTES)?;
        for alias in &notes.aliases {
            check_length("aliases", alias, MAX_NAME_BYTES)?;
        }
        if notes.aliases.len() > MAX_ALIASES {
            return Err(Error::Invalid(format!("`aliases` has at most {MAX_ALIASES} items")));
        }
        let upsert =
            "INSERT INTO hosts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET document = $2";
        self.execute(sql!(upsert, name, to_json(notes))).await?;
        Ok(())
    }
}
