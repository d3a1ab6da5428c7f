//! Saves and loads the rows of a Cassandra keyspace, so that tests can check what a release stored
//! on a cluster. It connects to the first node in `$BACKTRAIL_TEST_CLUSTER`.
//!
//! `cluster-rows dump KEYSPACE` prints the keyspace as CQL, with one statement on each line.
//! `cluster-rows load` runs such lines from standard input.

use std::error::Error;
use std::{env, io};

use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Prints each statement of the schema, and after a table's statement an `INSERT` for each row.
async fn dump(session: &Session, keyspace: &str) -> Result<()> {
    let schema = session.query_unpaged(format!("DESCRIBE KEYSPACE {keyspace}"), ()).await?;
    for row in schema.into_rows_result()?.rows::<(String, String, String, String)>()? {
        let (_, kind, name, statement) = row?;
        println!("{}", statement.replace('\n', " "));
        if kind == "table" {
            let rows = session.query_unpaged(format!("SELECT JSON * FROM {keyspace}.{name}"), ());
            for row in rows.await?.into_rows_result()?.rows::<(String,)>()? {
                let (json,) = row?;
                println!("INSERT INTO {keyspace}.{name} JSON $${json}$$;");
            }
        }
    }
    Ok(())
}

async fn load(session: &Session) -> Result<()> {
    for statement in io::stdin().lines() {
        session.query_unpaged(statement?, ()).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = env::var("BACKTRAIL_TEST_CLUSTER")?;
    let node = url.split(['@', ',']).nth(1).ok_or("the URL names no node")?;
    let session =
        SessionBuilder::new().known_node(node).user("cassandra", "cassandra").build().await?;
    match env::args().nth(2) {
        Some(keyspace) => dump(&session, &keyspace).await,
        None => load(&session).await,
    }
}
