//! Runs queries off the async threads, within the server's memory.
//!
//! Each is first tried on a small budget, which nearly all fit. One that does not is run again on
//! its own budget once that much memory is free. So large queries wait only for one another.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use backtrail_graph::query::{Budget, CancelToken, Limit};
use backtrail_graph::{Error, Graph};
use tokio::sync::Semaphore;

use crate::Problem;
use crate::questions::Question;
use crate::reply::Responder;

const MIB: usize = 1 << 20;
const SMALL_QUERIES: usize = 12;
const SMALL_MEMORY: usize = 16 * MIB;
const SMALL_TIMEOUT: Duration = Duration::from_secs(1);
const LARGE_MEBIBYTES: usize = 512;
const MAX_TIMEOUT: Duration = Duration::from_secs(600);

pub struct QueryLimiter {
    small: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

/// The server drops a request's future when its client has gone.
struct CancelOnDrop(CancelToken);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Default for QueryLimiter {
    fn default() -> Self {
        let [small, large] = [SMALL_QUERIES, LARGE_MEBIBYTES].map(Semaphore::new).map(Arc::new);
        Self { small, large }
    }
}

impl QueryLimiter {
    /// `send` is called on the query's thread, which has the reply in its caches, and while the query
    /// still has its room. `None` if that has left the responder unused.
    pub async fn ask<Q: Question>(
        &self,
        graph: &Graph,
        question: Arc<Q>,
        send: impl Fn(&Q::Reply, Responder) + Clone + Send + 'static,
    ) -> Result<Option<Response>, Problem> {
        let budget = question.budget()?;
        if budget.max_memory > LARGE_MEBIBYTES * MIB || budget.timeout > MAX_TIMEOUT {
            let seconds = MAX_TIMEOUT.as_secs();
            return Err(Problem::from(Error::Invalid(format!(
                "a server gives a query at most {LARGE_MEBIBYTES}MiB and {seconds}s; for more, run the command on its machine"
            ))));
        }
        let _cancel = CancelOnDrop(budget.cancel.clone());
        let run = async |room: &Arc<Semaphore>, share: usize, budget: Budget, is_last: bool| {
            let permit = room.clone().acquire_many_owned(share as u32).await;
            let (graph, question, send) = (graph.clone(), question.clone(), send.clone());
            let (responder, response) = Responder::new();
            let work = tokio::task::spawn_blocking(move || {
                let (_permit, reply) = (permit, question.ask(&graph, budget)?);
                let is_final =
                    is_last || !matches!(Q::limit(&reply), Some(Limit::Timeout | Limit::MaxMemory));
                if is_final {
                    send(&reply, responder);
                }
                Ok::<_, Problem>(is_final)
            });
            match response.await {
                Ok(response) => Ok((true, Some(response))),
                Err(_) => work.await?.map(|is_final| (is_final, None)),
            }
        };

        let small = Budget {
            timeout: budget.timeout.min(SMALL_TIMEOUT),
            max_memory: budget.max_memory.min(SMALL_MEMORY),
            ..budget.clone()
        };
        let is_larger = budget.timeout > small.timeout || budget.max_memory > small.max_memory;
        Ok(match run(&self.small, 1, small, !is_larger).await? {
            (false, _) => run(&self.large, budget.max_memory.div_ceil(MIB), budget, true).await?.1,
            (true, response) => response,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{self, Sender};

    use backtrail_graph::query::{self, SearchQuery, Status};
    use backtrail_graph::{Batch, Detail, Kind, ObjectId, Result, Time};
    use serde::Serialize;

    use super::*;

    /// Searches over and over, and tells when it starts and how it ends.
    #[derive(Serialize)]
    struct Endless {
        #[serde(skip)]
        tell: Sender<Option<Error>>,
    }

    impl Question for Endless {
        type Reply = Status;
        const ROUTE: &str = "";

        fn ask(&self, graph: &Graph, budget: Budget) -> Result<Status> {
            let search = SearchQuery { budget, ..SearchQuery::new(Vec::new()) };
            self.tell.send(None).unwrap();
            let mut errors = std::iter::repeat_with(|| query::search(graph, &search).err());
            self.tell.send(errors.find(Option::is_some).flatten()).unwrap();
            Ok(Status::default())
        }
    }

    #[test]
    fn a_query_that_nobody_waits_for_is_cancelled() {
        let folder = tempfile::tempdir().unwrap();
        let (graph, mut batch) = (Graph::open(folder.path()).unwrap(), Batch::default());
        batch.add_fact(ObjectId::new(Kind::File, 0, b"a"), Time(1), Detail::Truncated);
        graph.write_batch(batch).unwrap();
        let (runtime, (tell, told)) = (tokio::runtime::Runtime::new().unwrap(), mpsc::channel());
        let request = runtime.spawn(async move {
            QueryLimiter::default().ask(&graph, Arc::new(Endless { tell }), |_, _| {}).await.is_ok()
        });
        assert!(told.recv().unwrap().is_none());
        request.abort();
        assert!(matches!(told.recv().unwrap(), Some(Error::Cancelled)));
    }
}
