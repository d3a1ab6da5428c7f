//! The log of who asked what.

use backtrail_graph::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::database::{from_json, sql, to_json};
use crate::{Catalog, Page, Result};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct LoggedRequest {
    #[schema(value_type = String, format = DateTime)]
    pub time: Time,
    /// The token's name and id.
    pub name: String,
    pub token: String,
    pub address: Option<String>,
    pub method: String,
    /// With its query string.
    pub path: String,
    pub allowed: bool,
}

impl Catalog {
    pub async fn log_requests(&self, requests: &[LoggedRequest]) -> Result<()> {
        let each = requests.iter().map(|it| {
            sql!("INSERT INTO requests VALUES ($1, $2, $3)", it.time, &*it.name, to_json(it))
        });
        self.execute(each.collect()).await.map(drop)
    }

    pub async fn requests(&self, name: Option<&str>, page: Page) -> Result<Vec<LoggedRequest>> {
        let text = "SELECT document FROM requests WHERE asked < $1 AND ($3 IS NULL OR name = $3) ORDER BY asked DESC LIMIT $2";
        let rows = self.fetch_all::<(String,)>(sql!(text, page.before, page.limit, name)).await?;
        rows.iter().map(|(document,)| from_json(document)).collect()
    }
}
