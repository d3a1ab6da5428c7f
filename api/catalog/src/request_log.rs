//! The request log, from which an admin can see which token made which request.

use backtrail_graph::Time;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::statement::sql;
use crate::values::{from_json, to_json};
use crate::{Catalog, Page, Result};

/// An entry of the request log.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Request)]
pub struct LoggedRequest {
    #[schema(value_type = String, format = DateTime)]
    pub time: Time,
    /// The name of the token that made the request.
    pub name: String,
    /// The id of the token that made the request.
    pub token: String,
    /// The client's IP address.
    pub address: Option<String>,
    pub method: String,
    /// The request's path, with its query string.
    pub path: String,
    /// Whether the token was allowed to make the request.
    pub allowed: bool,
}

impl Catalog {
    pub async fn log_requests(&self, requests: &[LoggedRequest]) -> Result<()> {
        let insert = "INSERT INTO requests VALUES ($1, $2, $3)";
        let inserts = requests
            .iter()
            .map(|request| sql!(insert, request.time, &*request.name, to_json(request)))
            .collect();
        self.execute_all(inserts).await?;
        Ok(())
    }

    /// Lists the requests of all tokens, or only of those with this name.
    pub async fn requests(
        &self,
        token_name: Option<&str>,
        page: Page,
    ) -> Result<Vec<LoggedRequest>> {
        let query = "SELECT document FROM requests WHERE asked < $1 AND ($3 IS NULL OR name = $3) ORDER BY asked DESC LIMIT $2";
        let rows =
            self.fetch_all::<(String,)>(sql!(query, page.before, page.limit, token_name)).await?;
        rows.iter().map(|(document,)| from_json(document)).collect()
    }
}
