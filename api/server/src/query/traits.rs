//! What the server and the command line need to know of any query and its reply.

use backtrail_graph::query::{self, Answer, Budget, Gap, Limit, NodeDetails, SearchResults};
use backtrail_graph::{Graph, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The parameters of a read-only query. They serialise to the query string of its route.
pub trait Query: Serialize + Send + Sync + 'static {
    type Reply: QueryReply;
    /// The path of the route, after `/api/v1/`.
    const ROUTE: &str;

    /// Runs the query, and blocks until it is done. `budget` may be less than it has asked for.
    fn run(&self, graph: &Graph, budget: Budget) -> Result<Self::Reply>;

    /// Returns the time and memory that the query asks for.
    fn budget(&self) -> Result<Budget> {
        Ok(Budget::default())
    }

    /// Returns the host whose latest records the query should wait for, if it names one.
    fn host(&self) -> Option<&str> {
        None
    }
}

pub trait QueryReply: Serialize + DeserializeOwned + Send + 'static {
    /// Returns the limit that cut the reply short, if any did.
    fn limit_reached(&self) -> Option<Limit> {
        None
    }

    /// Returns the gaps that could affect the reply.
    fn relevant_gaps(&self) -> &[Gap] {
        &[]
    }
}

impl QueryReply for Answer {
    fn limit_reached(&self) -> Option<Limit> {
        self.truncated.iter().chain(&self.also_truncated).map(|truncated| truncated.limit).max()
    }

    fn relevant_gaps(&self) -> &[Gap] {
        &self.gaps
    }
}

impl QueryReply for SearchResults {
    fn limit_reached(&self) -> Option<Limit> {
        self.limit
    }

    fn relevant_gaps(&self) -> &[Gap] {
        &self.gaps
    }
}

impl QueryReply for NodeDetails {
    fn limit_reached(&self) -> Option<Limit> {
        self.limit
    }

    fn relevant_gaps(&self) -> &[Gap] {
        &self.gaps
    }
}

impl QueryReply for query::Status {}

impl QueryReply for query::Sessions {}
