//! The messages that webhooks have yet to take.

use backtrail_graph::Time;
use serde::Serialize;
use utoipa::ToSchema;

use crate::database::{Statement, from_nanos, random_hex, sql};
use crate::{Catalog, Page, Result, unique_now};

#[derive(Serialize, ToSchema)]
pub struct Delivery {
    pub id: String,
    pub destination: String,
    pub alert: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
    pub attempts: i64,
    #[schema(value_type = String, format = DateTime)]
    pub next_try: Time,
    /// Of the last try.
    pub error: Option<String>,
    #[serde(skip)]
    pub body: String,
}

type Row = (String, String, String, i64, i64, i64, Option<String>, String);

fn delivery((id, destination, alert, created, attempts, next_try, error, body): Row) -> Delivery {
    Delivery {
        id,
        destination,
        alert,
        created: from_nanos(created),
        attempts,
        next_try: from_nanos(next_try),
        error,
        body,
    }
}

pub(crate) fn insert(destination: String, alert: &str, body: String) -> Statement {
    let text = "INSERT INTO outbox VALUES ($1, $2, $3, $4, $5, 0, $5, NULL)";
    sql!(text, format!("msg_{}", random_hex::<12>()), destination, alert, body, unique_now())
}

impl Catalog {
    /// It may not be due yet.
    pub async fn next_delivery(&self, destination: &str) -> Result<Option<Delivery>> {
        let text =
            "SELECT id, destination, alert, created, attempts, next_try, error, body FROM outbox
            WHERE destination = $1 ORDER BY next_try, created LIMIT 1";
        Ok(self.fetch_all(sql!(text, destination)).await?.pop().map(delivery))
    }

    pub async fn outbox(&self, page: Page) -> Result<Vec<Delivery>> {
        let text =
            "SELECT id, destination, alert, created, attempts, next_try, error, '' FROM outbox
            WHERE created < $1 ORDER BY created DESC LIMIT $2";
        Ok(self
            .fetch_all(sql!(text, page.before, page.limit))
            .await?
            .into_iter()
            .map(delivery)
            .collect())
    }

    pub async fn delete_delivery(&self, id: &str) -> Result<()> {
        self.execute_on_existing("message", sql!("DELETE FROM outbox WHERE id = $1", id)).await
    }

    pub async fn postpone_delivery(&self, id: &str, until: Time, error: &str) -> Result<()> {
        let text =
            "UPDATE outbox SET attempts = attempts + 1, next_try = $2, error = $3 WHERE id = $1";
        self.execute(vec![sql!(text, id, until, error)]).await.map(drop)
    }

    pub async fn retry_deliveries_now(&self, destination: &str) -> Result<()> {
        let text = "UPDATE outbox SET next_try = $2 WHERE destination = $1 AND next_try > $2";
        self.execute(vec![sql!(text, destination, unique_now())]).await.map(drop)
    }
}
