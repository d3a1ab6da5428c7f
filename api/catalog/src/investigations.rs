//! Investigations: saved queries, with the notes that analysts have made on them.

use backtrail_graph::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::statement::sql;
use crate::values::{check_length, from_json, from_nanos, random_hex, to_json};
use crate::{Catalog, Error, Page, Result, unique_now};

const MAX_TITLE_BYTES: usize = 500;
const MAX_NODE_ID_BYTES: usize = 500;
const MAX_TEXT_BYTES: usize = 64 << 10;

/// The fields of an investigation that an analyst sets.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Draft)]
pub struct InvestigationDraft {
    pub title: String,
    /// The query string of a trace, or of a page of the explorer.
    #[schema(example = "target=net:203.0.113.9&view=story")]
    #[serde(default)]
    pub query: String,
    /// The id of the incident that is being investigated.
    pub incident: Option<String>,
}

/// A saved query, with the notes that analysts have made on it.
#[derive(Serialize, ToSchema)]
pub struct Investigation {
    pub id: String,
    pub title: String,
    /// The query string of a trace, or of a page of the explorer.
    pub query: String,
    /// The id of the incident that is being investigated.
    pub incident: Option<String>,
    /// The name of the token that created the investigation.
    pub author: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
    #[schema(value_type = String, format = DateTime)]
    pub updated: Time,
    /// The notes, oldest first. A list of investigations leaves them out.
    pub notes: Vec<Note>,
}

/// A note to add to an investigation.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Remark)]
pub struct NewNote {
    pub text: String,
    /// The id of the node that the note is about.
    pub node: Option<String>,
}

/// An analyst's note on an investigation.
#[derive(Serialize, ToSchema)]
pub struct Note {
    pub id: String,
    pub text: String,
    /// The id of the node that the note is about.
    pub node: Option<String>,
    /// The name of the token that added the note.
    pub author: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
}

type InvestigationRow = (String, String, i64, i64, String);
type NoteRow = (String, String, i64, String);

fn investigation_from_row(row: InvestigationRow) -> Result<Investigation> {
    let (id, author, created, updated, document) = row;
    let InvestigationDraft { title, query, incident } = from_json(&document)?;
    Ok(Investigation {
        id,
        title,
        query,
        incident,
        author,
        created: from_nanos(created),
        updated: from_nanos(updated),
        notes: Vec::new(),
    })
}

fn note_from_row(row: NoteRow) -> Result<Note> {
    let (id, author, created, document) = row;
    let NewNote { text, node } = from_json(&document)?;
    Ok(Note { id, text, node, author, created: from_nanos(created) })
}

impl Catalog {
    /// Lists investigations without their notes, by the time at which they were last updated.
    pub async fn investigations(&self, page: Page) -> Result<Vec<Investigation>> {
        let query = "SELECT id, author, created, updated, document FROM investigations
            WHERE updated < $1 ORDER BY updated DESC LIMIT $2";
        let rows = self.fetch_all(sql!(query, page.before, page.limit)).await?;
        rows.into_iter().map(investigation_from_row).collect()
    }

    pub async fn investigation(&self, id: &str) -> Result<Investigation> {
        let query =
            "SELECT id, author, created, updated, document FROM investigations WHERE id = $1";
        let row = self.fetch_optional(sql!(query, id)).await?;
        let investigation = investigation_from_row(row.ok_or(Error::NotFound("investigation"))?)?;
        let query = "SELECT id, author, created, document FROM notes WHERE investigation = $1 ORDER BY created";
        let rows = self.fetch_all(sql!(query, id)).await?;
        let notes = rows.into_iter().map(note_from_row).collect::<Result<_>>()?;
        Ok(Investigation { notes, ..investigation })
    }

    pub async fn create_investigation(
        &self,
        draft: &InvestigationDraft,
        author: &str,
    ) -> Result<Investigation> {
        self.validate_draft(draft).await?;
        let id = random_hex::<6>();
        let insert = "INSERT INTO investigations VALUES ($1, $2, $3, $3, $4)";
        self.execute(sql!(insert, &*id, author, unique_now(), to_json(draft))).await?;
        self.investigation(&id).await
    }

    pub async fn update_investigation(
        &self,
        id: &str,
        draft: &InvestigationDraft,
    ) -> Result<Investigation> {
        self.validate_draft(draft).await?;
        let update = "UPDATE investigations SET updated = $2, document = $3 WHERE id = $1";
        self.execute(sql!(update, id, unique_now(), to_json(draft))).await?;
        self.investigation(id).await
    }

    /// Deletes an investigation and its notes.
    pub async fn delete_investigation(&self, id: &str) -> Result<()> {
        let delete = sql!("DELETE FROM investigations WHERE id = $1", id);
        self.execute_on_existing("investigation", delete).await
    }

    /// Adds a note to the investigation `id`, and returns the whole investigation.
    pub async fn add_note(&self, id: &str, note: &NewNote, author: &str) -> Result<Investigation> {
        check_length("text", &note.text, MAX_TEXT_BYTES)?;
        if let Some(node) = &note.node {
            check_length("node", node, MAX_NODE_ID_BYTES)?;
        }
        let insert =
            "INSERT INTO notes SELECT $2, id, $3, $4, $5 FROM investigations WHERE id = $1";
        self.execute_all(vec![
            sql!("UPDATE investigations SET updated = $2 WHERE id = $1", id, unique_now()),
            sql!(insert, id, random_hex::<6>(), author, unique_now(), to_json(note)),
        ])
        .await?;
        self.investigation(id).await
    }

    /// Checks the lengths of a draft's fields, and that its incident exists.
    async fn validate_draft(&self, draft: &InvestigationDraft) -> Result<()> {
        check_length("title", &draft.title, MAX_TITLE_BYTES)?;
        if draft.query.len() > MAX_TEXT_BYTES {
            return Err(Error::Invalid(format!("`query` has at most {MAX_TEXT_BYTES} bytes")));
        }
        if let Some(incident) = &draft.incident {
            self.incident(incident).await?;
        }
        Ok(())
    }
}
