//! The connection. Every statement is prepared, goes to a replica of its partition, needs a quorum, and may be
//! run twice.

use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, future, stream};
use openssl::ssl::{SslContext, SslContextBuilder, SslMethod, SslVerifyMode, SslVersion};
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session_builder::SessionBuilder;
use scylla::deserialize::row::DeserializeRow;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::response::PagingState;
use scylla::response::query_result::QueryResult;
use scylla::serialize::row::SerializeRow;
use scylla::statement::batch::{Batch, BatchType};
use scylla::statement::prepared::PreparedStatement;
use scylla::statement::{Consistency, SerialConsistency};
use tokio::runtime::{Builder, Runtime};

use super::ClusterAddress;
use super::schema::{Cql, STATEMENTS, TABLES};
use crate::{Error, Result};

const REQUESTS_AT_ONCE: usize = 64;
/// Longer than the nodes' own time limits, whose errors say more.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);
/// A request that has failed is sent again until so long after its first try, which outlasts a node's death.
const RETRY_FOR: Duration = Duration::from_secs(6);
const RETRY_AFTER: Duration = Duration::from_millis(250);
const ROWS_IN_PAGE: i32 = 2000;

/// Callers are threads that may block, some of them another runtime's.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(2)
        .thread_name("cluster")
        .enable_all()
        .build()
        .expect("threads can start")
});

pub type Values = Box<dyn SerializeRow + Send + Sync>;

pub enum Request {
    One(Cql, Values),
    /// It first brings to an end any conditional write on its partition.
    Serial(Cql, Values),
    /// All on one partition, which makes them one write. Cassandra's limits on batches are not for those.
    Batch(Vec<(Cql, Values)>),
}

pub fn request(cql: Cql, values: impl SerializeRow + Send + Sync + 'static) -> Request {
    Request::One(cql, Box::new(values))
}

struct Connection {
    driver: scylla::client::session::Session,
    statements: Vec<PreparedStatement>,
}

pub struct Session(Arc<Connection>);

fn wait<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (reply, done) = mpsc::sync_channel(1);
    RUNTIME.spawn(async move { reply.send(work.await) });
    done.recv().expect("the driver does not panic")
}

fn unusable(error: impl ToString) -> Error {
    Error::Cluster(error.to_string())
}

fn explain(error: ExecutionError) -> Error {
    let late = || Error::Unavailable("no quorum of replicas answered in time".to_owned());
    let (cause, text) = match &error {
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(cause, text)) => {
            (cause, text)
        }
        ExecutionError::RequestTimeout(_) => return late(),
        _ => return Error::Unavailable(error.to_string()),
    };
    match cause {
        DbError::Unavailable { required, alive, .. } => Error::Unavailable(format!(
            "it has no quorum, with {alive} replica(s) up of the {required} needed"
        )),
        DbError::ReadTimeout { .. } | DbError::WriteTimeout { .. } => late(),
        // Cassandra gives this code also when it cannot read its own tables of roles.
        DbError::Unauthorized if text.starts_with("Unable to perform authorization") => {
            Error::Unavailable("it has no quorum to check permissions with".to_owned())
        }
        DbError::Invalid | DbError::Unauthorized | DbError::ConfigError | DbError::SyntaxError => {
            unusable(text)
        }
        _ => Error::Unavailable(text.clone()),
    }
}

/// The driver checks that a node's certificate has its address.
fn tls(address: &ClusterAddress) -> Result<SslContext> {
    let mut context = SslContextBuilder::new(SslMethod::tls_client()).map_err(unusable)?;
    context.set_verify(SslVerifyMode::PEER);
    context.set_min_proto_version(Some(SslVersion::TLS1_2)).map_err(unusable)?;
    match &address.ca_file {
        Some(file) => context
            .set_ca_file(file)
            .map_err(|_| unusable(format!("{file:?} has no certificates")))?,
        None => context.set_default_verify_paths().map_err(unusable)?,
    }
    Ok(context.build())
}

async fn connect(address: ClusterAddress, may_make: bool) -> Result<Connection> {
    let profile = ExecutionProfile::builder()
        .consistency(Consistency::Quorum)
        .serial_consistency(Some(SerialConsistency::Serial))
        .request_timeout(Some(REQUEST_TIMEOUT));
    let mut builder = SessionBuilder::new()
        .known_nodes(&address.nodes)
        .default_execution_profile_handle(profile.build().into_handle())
        .keyspaces_to_fetch([&address.keyspace])
        .tls_context(address.has_tls.then(|| tls(&address)).transpose()?);
    if let Some((user, password)) = &address.login {
        builder = builder.user(user, password);
    }
    let (driver, ClusterAddress { keyspace, replicas, .. }) =
        (builder.build().await.map_err(unusable)?, address);
    let state = driver.get_cluster_state();
    let known = state.get_keyspace(&keyspace);
    let replication =
        format!("{{'class': 'NetworkTopologyStrategy', 'replication_factor': {replicas}}}");
    let tables = TABLES
        .iter()
        .filter(|(name, _)| known.is_none_or(|known| !known.tables.contains_key(*name)));
    let tables = tables
        .map(|(name, rest)| format!("CREATE TABLE IF NOT EXISTS \"{keyspace}\".{name} {rest}"));
    let space =
        format!("CREATE KEYSPACE IF NOT EXISTS \"{keyspace}\" WITH replication = {replication}");
    for missing in Vec::from_iter(known.is_none().then_some(space).into_iter().chain(tables)) {
        if !may_make {
            return Err(Error::NoStoreInCluster);
        }
        driver.query_unpaged(missing, ()).await.map_err(explain)?;
    }
    let prepare = async |text: &str| {
        let text = text.replace('@', &format!("\"{keyspace}\""));
        let mut statement = driver.prepare(text).await.map_err(unusable)?;
        statement.set_is_idempotent(true);
        statement.set_page_size(ROWS_IN_PAGE);
        Ok::<_, Error>(statement)
    };
    let statements = future::try_join_all(STATEMENTS.map(prepare)).await?;
    Ok(Connection { driver, statements })
}

async fn patiently<T, F>(send: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = std::result::Result<T, ExecutionError>>,
{
    let start = Instant::now();
    loop {
        match send().await.map_err(explain) {
            Err(Error::Unavailable(_)) if start.elapsed() < RETRY_FOR => {
                tokio::time::sleep(RETRY_AFTER).await
            }
            done => return done,
        }
    }
}

impl Connection {
    async fn send(self: Arc<Self>, request: Request) -> Result<QueryResult> {
        let Self { driver, statements } = &*self;
        match request {
            Request::One(cql, values) => {
                patiently(|| driver.execute_unpaged(&statements[cql as usize], &*values)).await
            }
            Request::Serial(cql, values) => {
                let mut statement = statements[cql as usize].clone();
                statement.set_consistency(Consistency::Serial);
                patiently(|| driver.execute_unpaged(&statement, &*values)).await
            }
            Request::Batch(all) => {
                let (mut batch, values) =
                    (Batch::new(BatchType::Unlogged), Vec::from_iter(all.iter().map(|it| &*it.1)));
                all.iter()
                    .for_each(|(cql, _)| batch.append_statement(statements[*cql as usize].clone()));
                batch.set_is_idempotent(true);
                patiently(|| driver.batch(&batch, &values)).await
            }
        }
    }
}

pub fn rows<T: for<'a> DeserializeRow<'a, 'a>>(result: QueryResult) -> Result<Vec<T>> {
    let result = result.into_rows_result().map_err(unusable)?;
    result.rows().map_err(unusable)?.map(|row| row.map_err(unusable)).collect()
}

impl Session {
    pub fn open(address: &ClusterAddress, may_make: bool) -> Result<Self> {
        wait(connect(address.clone(), may_make)).map(|connection| Self(Arc::new(connection)))
    }

    /// Many at once. The results are in their order, and the first failure ends all.
    pub fn send_all(&self, requests: Vec<Request>) -> Result<Vec<QueryResult>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let sent = Vec::from_iter(requests.into_iter().map(|request| self.0.clone().send(request)));
        wait(stream::iter(sent).buffered(REQUESTS_AT_ONCE).try_collect())
    }

    pub fn send(&self, request: Request) -> Result<QueryResult> {
        wait(self.0.clone().send(request))
    }

    /// The one column of all that some requests find, a page at a time.
    pub fn gather(&self, cql: Cql, each: Vec<Values>) -> Result<Vec<Vec<u8>>> {
        let read = |connection: Arc<Connection>, values: Values| async move {
            let (Connection { driver, statements }, mut found) = (&*connection, Vec::new());
            let mut from = PagingState::start();
            loop {
                let page = || {
                    driver.execute_single_page(&statements[cql as usize], &*values, from.clone())
                };
                let (result, rest) = patiently(page).await?;
                found.extend(rows::<(Vec<u8>,)>(result)?.into_iter().map(|(bytes,)| bytes));
                let Some(next) = rest.into_paging_control_flow().continue_value() else {
                    return Ok(found);
                };
                from = next;
            }
        };
        let all = Vec::from_iter(each.into_iter().map(|values| read(self.0.clone(), values)));
        wait(stream::iter(all).buffered(REQUESTS_AT_ONCE).try_concat())
    }
}
