//! Copies a catalog from SQLite to PostgreSQL.

use sqlx::{AssertSqlSafe, Row};

use crate::database::Pool;
use crate::{Catalog, Error, Result};

/// Each comes after those that it refers to.
const TABLES: [&str; 11] = [
    "hosts",
    "tokens",
    "agents",
    "profiles",
    "incidents",
    "alerts",
    "story_nodes",
    "outbox",
    "investigations",
    "notes",
    "requests",
];
const KEEP_REVOKED: &str =
    "(id) DO UPDATE SET revoked = COALESCE(tokens.revoked, EXCLUDED.revoked)";
const ROWS_AT_ONCE: i64 = 1000;

impl Catalog {
    /// Adds the rows that `to` lacks, and revokes the tokens that this one has, so it can be run again. Returns how many this one has.
    pub async fn copy_to_postgres(&self, to: &Self) -> Result<u64> {
        let (Pool::Sqlite(from), Pool::Postgres(to)) = (&self.pool, &to.pool) else {
            return Err(Error::Invalid("a catalog moves only from SQLite to PostgreSQL".into()));
        };
        let copy = async {
            let mut count = 0;
            for table in TABLES {
                let columns = sqlx::query_as::<_, (String, String)>(
                    "SELECT name, type FROM pragma_table_info($1)",
                );
                let columns = columns.bind(table).fetch_all(from).await?;
                let places =
                    Vec::from_iter((1..=columns.len()).map(|at| format!("${at}"))).join(", ");
                // It alone has no key.
                let filter = if table == "requests" {
                    "NOT EXISTS (SELECT 1 FROM requests WHERE asked = $1)"
                } else {
                    "TRUE"
                };
                let remedy = if table == "tokens" { KEEP_REVOKED } else { "DO NOTHING" };
                let insert = format!(
                    "INSERT INTO {table} SELECT {places} WHERE {filter} ON CONFLICT {remedy}"
                );
                let select = format!(
                    "SELECT *, rowid FROM {table} WHERE rowid > $1 ORDER BY rowid LIMIT $2"
                );
                let mut after = 0_i64;
                loop {
                    let rows = sqlx::query(AssertSqlSafe(&*select))
                        .bind(after)
                        .bind(ROWS_AT_ONCE)
                        .fetch_all(from)
                        .await?;
                    let Some(last) = rows.last() else { break };
                    (after, count) = (last.try_get(columns.len())?, count + rows.len() as u64);
                    let mut transaction = to.begin().await?;
                    for row in &rows {
                        let mut query = sqlx::query(AssertSqlSafe(&*insert));
                        for (at, (_, kind)) in columns.iter().enumerate() {
                            query = match kind.as_str() {
                                "BIGINT" => query.bind(row.try_get::<Option<i64>, _>(at)?),
                                _ => query.bind(row.try_get::<Option<String>, _>(at)?),
                            };
                        }
                        query.execute(&mut *transaction).await?;
                    }
                    transaction.commit().await?;
                }
            }
            Ok(count)
        };
        copy.await.map_err(Error::Database)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_table_moves_but_those_of_running_servers() {
        let schema = include_str!("../../../migrations/0001_catalog.sql");
        let mut names = Vec::from_iter(
            schema.lines().filter_map(|line| line.strip_prefix("CREATE TABLE ")?.split(' ').next()),
        );
        names.retain(|name| !super::TABLES.contains(name));
        assert_eq!(names, ["servers", "leases"]);
    }
}
