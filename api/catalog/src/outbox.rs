//! The outbox: the messages that webhooks have yet to accept.
//!
//! A message is inserted in the same transaction as the finding that it announces, and is deleted
//! once it has been delivered. So a crash can repeat a message, but cannot lose one.

use backtrail_graph::Time;
use serde::Serialize;
use utoipa::ToSchema;

use crate::statement::{Statement, sql};
use crate::values::{from_nanos, random_hex};
use crate::{Catalog, Page, Result, unique_now};

/// A message that is waiting to be delivered to a webhook.
#[derive(Serialize, ToSchema)]
pub struct Delivery {
    pub id: String,
    /// The name of the webhook.
    pub destination: String,
    /// The id of the alert that the message announces.
    pub alert: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
    /// The number of attempts that have failed.
    pub attempts: i64,
    /// The time of the next attempt.
    #[schema(value_type = String, format = DateTime)]
    pub next_try: Time,
    /// The reason why the last attempt failed.
    pub error: Option<String>,
    #[serde(skip)]
    pub body: String,
}

type DeliveryRow = (String, String, String, i64, i64, i64, Option<String>, String);

fn delivery_from_row(row: DeliveryRow) -> Delivery {
    let (id, destination, alert, created, attempts, next_try, error, body) = row;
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

/// Returns the statement that adds a message, which is due at once.
pub(crate) fn insert_delivery(destination: String, alert_id: &str, body: String) -> Statement {
    let insert = "INSERT INTO outbox VALUES ($1, $2, $3, $4, $5, 0, $5, NULL)";
    sql!(insert, format!("msg_{}", random_hex::<12>()), destination, alert_id, body, unique_now())
}

impl Catalog {
    /// Returns the message that is next for a webhook, even if it is not due yet.
    pub async fn next_delivery(&self, destination: &str) -> Result<Option<Delivery>> {
        let query =
            "SELECT id, destination, alert, created, attempts, next_try, error, body FROM outbox
            WHERE destination = $1 ORDER BY next_try, created LIMIT 1";
        Ok(self.fetch_optional(sql!(query, destination)).await?.map(delivery_from_row))
    }

    /// Lists the waiting messages without their bodies, by the time at which they were created.
    pub async fn outbox(&self, page: Page) -> Result<Vec<Delivery>> {
        let query =
            "SELECT id, destination, alert, created, attempts, next_try, error, '' FROM outbox
            WHERE created < $1 ORDER BY created DESC LIMIT $2";
        let rows = self.fetch_all(sql!(query, page.before, page.limit)).await?;
        Ok(rows.into_iter().map(delivery_from_row).collect())
    }

    pub async fn delete_delivery(&self, id: &str) -> Result<()> {
        self.execute_on_existing("message", sql!("DELETE FROM outbox WHERE id = $1", id)).await
    }

    /// Records a failed attempt, and the time of the next.
    pub async fn postpone_delivery(&self, id: &str, until: Time, error: &str) -> Result<()> {
        let update =
            "UPDATE outbox SET attempts = attempts + 1, next_try = $2, error = $3 WHERE id = $1";
        self.execute(sql!(update, id, until, error)).await?;
        Ok(())
    }

    /// Makes all messages for a webhook due at once.
    pub async fn retry_deliveries_now(&self, destination: &str) -> Result<()> {
        let update = "UPDATE outbox SET next_try = $2 WHERE destination = $1 AND next_try > $2";
        self.execute(sql!(update, destination, unique_now())).await?;
        Ok(())
    }
}
