//! The blocking connection to a cluster, on top of the asynchronous driver. Every statement is prepared,
//! goes to a replica of its partition, needs a quorum, and is idempotent, so a failed one is sent again.

use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, future, stream};
use openssl::ssl::{SslContext, SslContextBuilder, SslMethod, SslVerifyMode, SslVersion};
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session as Driver;
use scylla::client::session_builder::SessionBuilder;
use scylla::deserialize::row::DeserializeRow;
use scylla::errors::{DbError, ExecutionError, RequestAttemptError};
use scylla::response::PagingState;
use scylla::response::query_result::QueryResult;
use scylla::serialize::row::SerializeRow;
use scylla::statement::batch::{Batch, BatchType};
use scylla::statement::prepared::PreparedStatement;
use scylla::statement::{Consistency, SerialConsistency};
use strum::VariantArray;
use tokio::runtime::{Builder, Runtime};

use super::address::ClusterAddress;
use super::schema::{Cql, TABLES};
use crate::{Error, Result};

const MAX_CONCURRENT_REQUESTS: usize = 64;
/// This is longer than the nodes' own time limits, whose errors say more.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);
/// A request that has failed is sent again until this long after its first try, which outlasts a node's death.
const RETRY_PERIOD: Duration = Duration::from_secs(6);
const RETRY_DELAY: Duration = Duration::from_millis(250);
const ROWS_PER_PAGE: i32 = 2000;

/// The driver has a runtime of its own, because its callers are threads that block, some of them another runtime's.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("cluster")
        .enable_all()
        .build()
        .expect("threads can start")
});

/// A prepared statement, with the values to bind to it.
pub struct Statement {
    cql: Cql,
    values: Box<dyn SerializeRow + Send + Sync>,
}

impl Statement {
    pub fn new(cql: Cql, values: impl SerializeRow + Send + Sync + 'static) -> Self {
        Self { cql, values: Box::new(values) }
    }
}

pub enum Request {
    Single(Statement),
    /// A read that first completes any conditional write on its partition.
    Serial(Statement),
    /// Writes to one partition, which Cassandra applies as one. Its limits on batches are not for those.
    Batch(Vec<Statement>),
}

impl Request {
    /// Returns a request with a single statement.
    pub fn new(cql: Cql, values: impl SerializeRow + Send + Sync + 'static) -> Self {
        Self::Single(Statement::new(cql, values))
    }
}

/// Runs a future on the driver's runtime, and blocks the calling thread until it has ended.
fn block_on<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, receiver) = mpsc::sync_channel(1);
    RUNTIME.spawn(async move { sender.send(work.await) });
    receiver.recv().expect("the driver does not panic")
}

/// Returns the error for a failure that retrying would not help against.
fn permanent_error(cause: impl ToString) -> Error {
    Error::Cluster(cause.to_string())
}

/// Whether an `Unauthorized` error means only that Cassandra could not read its own tables of roles. This
/// has to go by the text, because a real refusal has the same code.
fn is_authorization_unavailable(message: &str) -> bool {
    message.starts_with("Unable to perform authorization")
}

/// Sorts the driver's errors into those that may pass (`Error::Unavailable`) and those that will not.
fn execution_error(error: ExecutionError) -> Error {
    let timeout = || Error::Unavailable("no quorum of replicas answered in time".to_owned());
    let (cause, message) = match &error {
        ExecutionError::LastAttemptError(RequestAttemptError::DbError(cause, message)) => {
            (cause, message)
        }
        ExecutionError::RequestTimeout(_) => return timeout(),
        _ => return Error::Unavailable(error.to_string()),
    };
    match cause {
        DbError::Unavailable { required, alive, .. } => Error::Unavailable(format!(
            "it has no quorum, with {alive} replica(s) up of the {required} needed"
        )),
        DbError::ReadTimeout { .. } | DbError::WriteTimeout { .. } => timeout(),
        DbError::Unauthorized if is_authorization_unavailable(message) => {
            Error::Unavailable("it has no quorum to check permissions with".to_owned())
        }
        DbError::Invalid | DbError::Unauthorized | DbError::ConfigError | DbError::SyntaxError => {
            permanent_error(message)
        }
        _ => Error::Unavailable(message.clone()),
    }
}

/// Returns a context that verifies certificates. The driver itself checks that a node's certificate has its address.
fn tls_context(address: &ClusterAddress) -> Result<SslContext> {
    let mut context = SslContextBuilder::new(SslMethod::tls_client()).map_err(permanent_error)?;
    context.set_verify(SslVerifyMode::PEER);
    context.set_min_proto_version(Some(SslVersion::TLS1_2)).map_err(permanent_error)?;
    match &address.ca_file {
        Some(file) => context
            .set_ca_file(file)
            .map_err(|_| permanent_error(format!("{file:?} has no certificates")))?,
        None => context.set_default_verify_paths().map_err(permanent_error)?,
    }
    Ok(context.build())
}

/// Returns the statements that create whatever the cluster lacks of the keyspace and its tables.
fn missing_schema(driver: &Driver, address: &ClusterAddress) -> Vec<String> {
    let ClusterAddress { keyspace, replicas, .. } = address;
    let cluster = driver.get_cluster_state();
    let existing = cluster.get_keyspace(keyspace);
    let mut statements = Vec::new();
    if existing.is_none() {
        let replication =
            format!("{{'class': 'NetworkTopologyStrategy', 'replication_factor': {replicas}}}");
        statements.push(format!(
            "CREATE KEYSPACE IF NOT EXISTS \"{keyspace}\" WITH replication = {replication}"
        ));
    }
    for (table, definition) in TABLES {
        if existing.is_none_or(|existing| !existing.tables.contains_key(table)) {
            statements
                .push(format!("CREATE TABLE IF NOT EXISTS \"{keyspace}\".{table} {definition}"));
        }
    }
    statements
}

async fn connect(address: ClusterAddress, may_create: bool) -> Result<Connection> {
    let profile = ExecutionProfile::builder()
        .consistency(Consistency::Quorum)
        .serial_consistency(Some(SerialConsistency::Serial))
        .request_timeout(Some(REQUEST_TIMEOUT));
    let tls = if address.has_tls { Some(tls_context(&address)?) } else { None };
    let mut builder = SessionBuilder::new()
        .known_nodes(&address.nodes)
        .default_execution_profile_handle(profile.build().into_handle())
        .keyspaces_to_fetch([&address.keyspace])
        .tls_context(tls);
    if let Some((user, password)) = &address.login {
        builder = builder.user(user, password);
    }
    let driver = builder.build().await.map_err(permanent_error)?;
    for statement in missing_schema(&driver, &address) {
        if !may_create {
            return Err(Error::NoStoreInCluster);
        }
        driver.query_unpaged(statement, ()).await.map_err(execution_error)?;
    }
    let mut preparations = Vec::new();
    for cql in Cql::VARIANTS {
        preparations.push(prepare(&driver, cql.text(&address.keyspace)));
    }
    let prepared = future::try_join_all(preparations).await?;
    Ok(Connection { driver, prepared })
}

async fn prepare(driver: &Driver, text: String) -> Result<PreparedStatement> {
    let mut statement = driver.prepare(text).await.map_err(permanent_error)?;
    statement.set_is_idempotent(true);
    statement.set_page_size(ROWS_PER_PAGE);
    Ok(statement)
}

/// Calls `send` again while the cluster is unavailable, for up to `RETRY_PERIOD`.
async fn with_retries<T, F>(send: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = std::result::Result<T, ExecutionError>>,
{
    let started = Instant::now();
    loop {
        match send().await.map_err(execution_error) {
            Err(Error::Unavailable(_)) if started.elapsed() < RETRY_PERIOD => {
                tokio::time::sleep(RETRY_DELAY).await;
            }
            result => return result,
        }
    }
}

struct Connection {
    driver: Driver,
    /// The prepared form of each `Cql`, in the order of its variants.
    prepared: Vec<PreparedStatement>,
}

impl Connection {
    async fn send(self: Arc<Self>, request: Request) -> Result<QueryResult> {
        let Self { driver, prepared } = &*self;
        match request {
            Request::Single(Statement { cql, values }) => {
                with_retries(|| driver.execute_unpaged(&prepared[cql as usize], &*values)).await
            }
            Request::Serial(Statement { cql, values }) => {
                let mut serial = prepared[cql as usize].clone();
                serial.set_consistency(Consistency::Serial);
                with_retries(|| driver.execute_unpaged(&serial, &*values)).await
            }
            Request::Batch(statements) => {
                let mut batch = Batch::new(BatchType::Unlogged);
                let mut values = Vec::new();
                for statement in &statements {
                    batch.append_statement(prepared[statement.cql as usize].clone());
                    values.push(&*statement.values);
                }
                batch.set_is_idempotent(true);
                with_retries(|| driver.batch(&batch, &values)).await
            }
        }
    }

    /// Runs a statement that selects one `blob` column, a page at a time, and returns all the values.
    async fn read_all_pages(self: Arc<Self>, statement: Statement) -> Result<Vec<Vec<u8>>> {
        let prepared = &self.prepared[statement.cql as usize];
        let mut column = Vec::new();
        let mut position = PagingState::start();
        loop {
            let read_page =
                || self.driver.execute_single_page(prepared, &*statement.values, position.clone());
            let (page, paging) = with_retries(read_page).await?;
            column.extend(decode_rows::<(Vec<u8>,)>(page)?.into_iter().map(|(bytes,)| bytes));
            match paging.into_paging_control_flow() {
                ControlFlow::Continue(next_position) => position = next_position,
                ControlFlow::Break(()) => return Ok(column),
            }
        }
    }
}

/// Decodes each row of a result as a tuple of its columns.
pub fn decode_rows<T: for<'a> DeserializeRow<'a, 'a>>(result: QueryResult) -> Result<Vec<T>> {
    let result = result.into_rows_result().map_err(permanent_error)?;
    result.rows().map_err(permanent_error)?.map(|row| row.map_err(permanent_error)).collect()
}

pub struct Session {
    connection: Arc<Connection>,
}

impl Session {
    /// Connects to the cluster. With `may_create`, it creates the keyspace and the tables that are missing.
    pub fn open(address: &ClusterAddress, may_create: bool) -> Result<Self> {
        let connection = block_on(connect(address.clone(), may_create))?;
        Ok(Self { connection: Arc::new(connection) })
    }

    pub fn send(&self, request: Request) -> Result<QueryResult> {
        block_on(self.connection.clone().send(request))
    }

    /// Sends requests concurrently, and returns their results in the same order. The first failure ends all.
    pub fn send_all(&self, requests: Vec<Request>) -> Result<Vec<QueryResult>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let sends: Vec<_> =
            requests.into_iter().map(|request| self.connection.clone().send(request)).collect();
        block_on(stream::iter(sends).buffered(MAX_CONCURRENT_REQUESTS).try_collect())
    }

    /// Concurrently runs statements that select one `blob` column, and returns the values of all their pages.
    pub fn read_all_pages(&self, statements: Vec<Statement>) -> Result<Vec<Vec<u8>>> {
        let reads: Vec<_> = statements
            .into_iter()
            .map(|statement| self.connection.clone().read_all_pages(statement))
            .collect();
        block_on(stream::iter(reads).buffered(MAX_CONCURRENT_REQUESTS).try_concat())
    }
}
