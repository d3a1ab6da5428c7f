//! Saved questions, with what analysts have noted on them.

use backtrail_graph::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::database::{check_length, from_json, from_nanos, random_hex, sql, to_json};
use crate::{Catalog, Error, Page, Result, unique_now};

const MAX_TITLE_BYTES: usize = 500;
const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InvestigationDraft {
    pub title: String,
    /// The query string of a trace, or of the explorer.
    #[schema(example = "target=net:127.0.0.3&view=story")]
    #[serde(default)]
    pub query: String,
    pub incident: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Investigation {
    pub id: String,
    pub title: String,
    pub query: String,
    pub incident: Option<String>,
    pub author: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
    #[schema(value_type = String, format = DateTime)]
    pub updated: Time,
    /// Oldest first. A list of investigations leaves them out.
    pub notes: Vec<Note>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewNote {
    pub text: String,
    /// The id of the node that it is about.
    pub node: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Note {
    pub id: String,
    pub text: String,
    pub node: Option<String>,
    pub author: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
}

fn investigation(
    (id, author, created, updated, document): (String, String, i64, i64, String),
) -> Result<Investigation> {
    let (InvestigationDraft { title, query, incident }, created, updated) =
        (from_json(&document)?, from_nanos(created), from_nanos(updated));
    Ok(Investigation { id, title, query, incident, author, created, updated, notes: Vec::new() })
}

impl Catalog {
    pub async fn investigations(&self, page: Page) -> Result<Vec<Investigation>> {
        let text = "SELECT id, author, created, updated, document FROM investigations
            WHERE updated < $1 ORDER BY updated DESC LIMIT $2";
        self.fetch_all(sql!(text, page.before, page.limit))
            .await?
            .into_iter()
            .map(investigation)
            .collect()
    }

    pub async fn investigation(&self, id: &str) -> Result<Investigation> {
        let text =
            "SELECT id, author, created, updated, document FROM investigations WHERE id = $1";
        let mut found = investigation(
            self.fetch_all(sql!(text, id)).await?.pop().ok_or(Error::NotFound("investigation"))?,
        )?;
        let text = "SELECT id, author, created, document FROM notes WHERE investigation = $1 ORDER BY created";
        for (id, author, created, document) in
            self.fetch_all::<(String, String, i64, String)>(sql!(text, id)).await?
        {
            let NewNote { text, node } = from_json(&document)?;
            found.notes.push(Note { id, text, node, author, created: from_nanos(created) });
        }
        Ok(found)
    }

    async fn checked(&self, draft: &InvestigationDraft) -> Result<String> {
        check_length("title", &draft.title, MAX_TITLE_BYTES)?;
        if draft.query.len() > MAX_TEXT_BYTES {
            return Err(Error::Invalid(format!("`query` has at most {MAX_TEXT_BYTES} bytes")));
        }
        if let Some(incident) = &draft.incident {
            self.incident(incident).await?;
        }
        Ok(to_json(draft))
    }

    pub async fn create_investigation(
        &self,
        draft: &InvestigationDraft,
        author: &str,
    ) -> Result<Investigation> {
        let (id, document) = (random_hex::<6>(), self.checked(draft).await?);
        let text = "INSERT INTO investigations VALUES ($1, $2, $3, $3, $4)";
        self.execute(vec![sql!(text, &*id, author, unique_now(), document)]).await?;
        self.investigation(&id).await
    }

    pub async fn update_investigation(
        &self,
        id: &str,
        draft: &InvestigationDraft,
    ) -> Result<Investigation> {
        let text = "UPDATE investigations SET updated = $2, document = $3 WHERE id = $1";
        let document = self.checked(draft).await?;
        self.execute(vec![sql!(text, id, unique_now(), document)]).await?;
        self.investigation(id).await
    }

    pub async fn delete_investigation(&self, id: &str) -> Result<()> {
        self.execute_on_existing(
            "investigation",
            sql!("DELETE FROM investigations WHERE id = $1", id),
        )
        .await
    }

    pub async fn add_note(
        &self,
        id: &str,
        remark: &NewNote,
        author: &str,
    ) -> Result<Investigation> {
        check_length("text", &remark.text, MAX_TEXT_BYTES)?;
        if let Some(node) = &remark.node {
            check_length("node", node, MAX_TITLE_BYTES)?;
        }
        let text = "INSERT INTO notes SELECT $2, id, $3, $4, $5 FROM investigations WHERE id = $1";
        let touch = sql!("UPDATE investigations SET updated = $2 WHERE id = $1", id, unique_now());
        self.execute(vec![
            touch,
            sql!(text, id, random_hex::<6>(), author, unique_now(), to_json(remark)),
        ])
        .await?;
        self.investigation(id).await
    }
}
