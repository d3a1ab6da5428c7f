//! Each route's parameters, and how they are answered.
//!
//! They are named as the flags are. An unknown one is refused: a misspelt bound would change the answer.

use backtrail_graph::query::{
    self, Answer, Budget, Granularity, Limit, NodeDetails, SearchResults, Target, View,
};
use backtrail_graph::text::parse_bytes;
use backtrail_graph::{Direction, Error, Graph, Result, Time, export, parse_duration};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub trait Question: Serialize + Send + Sync + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;
    const ROUTE: &str;

    fn ask(&self, graph: &Graph, budget: Budget) -> Result<Self::Reply>;

    fn budget(&self) -> Result<Budget> {
        Ok(Budget::default())
    }

    /// The limit that cut the reply short.
    fn limit(_: &Self::Reply) -> Option<Limit> {
        None
    }

    /// The one that it names.
    fn host(&self) -> Option<&str> {
        None
    }

    fn gaps(_: &Self::Reply) -> &[query::Gap] {
        &[]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Opm,
    Prov,
    Dot,
    Csv,
    Markdown,
    Text,
}

impl Format {
    pub const ALL: [Self; 7] =
        [Self::Json, Self::Opm, Self::Prov, Self::Dot, Self::Csv, Self::Markdown, Self::Text];

    pub fn export(self) -> Option<export::Format> {
        match self {
            Self::Json => None,
            Self::Opm => Some(export::Format::Opm),
            Self::Prov => Some(export::Format::Prov),
            Self::Dot => Some(export::Format::Dot),
            Self::Csv => Some(export::Format::Csv),
            Self::Markdown => Some(export::Format::Markdown),
            Self::Text => Some(export::Format::Text),
        }
    }
}

// Neither serde nor the OpenAPI document can share fields between strict sets of parameters.
macro_rules! parameters {
    ($name:ident { $($fields:tt)* }) => {
        #[derive(Clone, Default, Serialize, Deserialize, IntoParams)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        #[into_params(parameter_in = Query)]
        pub struct $name {
            $($fields)*
            /// Look on this host.
            pub host: Option<String>,
            /// Look in this container (the start of its id), or with `host` outside any.
            pub container: Option<String>,
            /// Stop after this long.
            #[param(example = "30s")]
            pub timeout: Option<String>,
            /// Stop at about this much memory.
            #[param(example = "256MiB")]
            #[serde(alias = "max_memory")]
            pub max_memory: Option<String>,
        }
    };
}

macro_rules! trace_parameters {
    ($name:ident { $($fields:tt)* }) => {
        parameters!($name {
            $($fields)*
            #[param(inline)]
            pub view: Option<View>,
            #[param(inline)]
            pub granularity: Option<Granularity>,
            /// Follow at most this many edges from the target.
            pub depth: Option<usize>,
            /// Stop at this many nodes.
            #[serde(alias = "max_nodes")]
            pub max_nodes: Option<usize>,
            /// Enter no node that matches: a folder, a glob, a last name, or any target.
            #[serde(default)]
            pub exclude: Vec<String>,
            /// The id of one of the story's folds, to show its nodes too.
            #[serde(default)]
            pub open: Vec<String>,
            #[param(inline)]
            pub format: Option<Format>,
        });

        impl $name {
            fn trace(&self, direction: Direction, start: &str, bound: &Option<String>, budget: Budget) -> Result<query::TraceQuery> {
                let defaults = query::TraceQuery::new(direction, target(start)?);
                let is_in_words = matches!(self.format, Some(Format::Markdown | Format::Text));
                let usual_view = if is_in_words || !self.open.is_empty() { View::Story } else { View::Full };
                Ok(query::TraceQuery {
                    host: self.host.clone(),
                    container: self.container.clone(),
                    time: time(bound)?,
                    view: self.view.unwrap_or(usual_view),
                    granularity: self.granularity.unwrap_or(defaults.granularity),
                    depth: self.depth,
                    max_nodes: self.max_nodes.unwrap_or(defaults.max_nodes),
                    exclude: patterns(&self.exclude)?,
                    open: self.open.clone(),
                    budget,
                    ..defaults
                })
            }
        }
    };
}

trace_parameters!(Back {
    /// Such as `file:PATH`, `proc:PID`, `net:IP` or `id:ID`.
    #[param(example = "net:127.0.0.3")]
    pub target: String,
    /// Ask as of this time: RFC 3339, Unix seconds, or such as `2h ago`.
    pub at: Option<String>,
});

trace_parameters!(Forward {
    /// Such as `file:PATH`, `proc:PID`, `net:IP` or `id:ID`.
    #[param(example = "net:127.0.0.2")]
    pub target: String,
    /// Follow flows from this time on: RFC 3339, Unix seconds, or such as `2h ago`.
    pub since: Option<String>,
    /// Start at `since` itself, not a window before it, to go on from a frontier.
    pub exact: Option<bool>,
});

trace_parameters!(Path {
    /// The target at which paths start.
    #[param(example = "net:127.0.0.2")]
    pub from: String,
    /// The target at which they end.
    #[param(example = "net:127.0.0.3")]
    pub to: String,
    /// They start from this time.
    pub since: Option<String>,
    /// They end by this time.
    pub at: Option<String>,
});

trace_parameters!(Story {
    /// Such as `file:PATH`, `proc:PID`, `net:IP` or `id:ID`.
    #[param(example = "net:127.0.0.3")]
    pub target: String,
    /// The time of what is asked about.
    pub at: Option<String>,
});

parameters!(Search {
    /// A target, a glob or some text. With several, a node must match all.
    #[serde(default, alias = "q")]
    #[param(example = json!(["exe:curl"]))]
    pub query: Vec<String>,
    /// Only nodes to which something happened from this time on.
    pub since: Option<String>,
    /// Only nodes to which something happened by this time.
    pub until: Option<String>,
    /// Nodes on one page.
    #[param(minimum = 1, maximum = 100_000)]
    pub limit: Option<usize>,
    /// From the page before.
    pub cursor: Option<String>,
    #[param(inline)]
    pub format: Option<Format>,
});

macro_rules! show_parameters {
    ($name:ident { $($fields:tt)* }) => {
        parameters!($name {
            $($fields)*
            /// Only edges and timeline entries from this time on.
            pub since: Option<String>,
            /// Only those up to this time.
            pub until: Option<String>,
            #[param(inline)]
            pub granularity: Option<Granularity>,
            /// Edges and timeline entries on one page.
            #[param(minimum = 1, maximum = 100_000)]
            pub limit: Option<usize>,
            /// From the page before.
            pub cursor: Option<String>,
        });
    };
}

show_parameters!(Show {
    /// A target that picks one node.
    #[param(example = "net:127.0.0.3")]
    pub target: String,
    /// The node that had the name at this time.
    pub at: Option<String>,
});

show_parameters!(Node {});

impl Node {
    pub fn of(self, id: &str) -> Show {
        let Self { since, until, granularity, limit, cursor, host, container, timeout, max_memory } =
            self;
        let (target, at) = (format!("id:{id}"), None);
        Show {
            target,
            at,
            since,
            until,
            granularity,
            limit,
            cursor,
            host,
            container,
            timeout,
            max_memory,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Status {}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Sessions {
    pub host: Option<String>,
}

fn target(text: &str) -> Result<Target> {
    Target::parse(text.as_bytes()).map(|target| target.relative_to(b"/"))
}

/// Text with no form stays text.
fn pattern(target: Target) -> Target {
    if matches!(target, Target::Text(_)) { target } else { target.relative_to(b"/") }
}

fn patterns(texts: &[String]) -> Result<Vec<Target>> {
    texts.iter().map(|text| Target::parse(text.as_bytes()).map(pattern)).collect()
}

fn time(text: &Option<String>) -> Result<Option<Time>> {
    text.as_deref().map(|text| Time::parse(text, Time::now())).transpose()
}

fn budget(timeout: &Option<String>, max_memory: &Option<String>) -> Result<Budget> {
    let defaults = Budget::default();
    let bytes = |text| parse_bytes(text).map(|bytes| bytes.try_into().unwrap_or(usize::MAX));
    Ok(Budget {
        timeout: timeout.as_deref().map_or(Ok(defaults.timeout), parse_duration)?,
        max_memory: max_memory.as_deref().map_or(Ok(defaults.max_memory), bytes)?,
        ..defaults
    })
}

macro_rules! question {
    ($name:ident, $route:literal, $reply:ty, $limit:expr, |$self:ident, $graph:ident, $budget:ident| $ask:expr) => {
        impl Question for $name {
            type Reply = $reply;
            const ROUTE: &str = $route;

            fn ask(&$self, $graph: &Graph, $budget: Budget) -> Result<$reply> {
                $ask
            }

            fn budget(&self) -> Result<Budget> {
                budget(&self.timeout, &self.max_memory)
            }

            fn limit(reply: &$reply) -> Option<Limit> {
                $limit(reply)
            }

            fn host(&self) -> Option<&str> {
                self.host.as_deref()
            }

            fn gaps(reply: &$reply) -> &[query::Gap] {
                &reply.gaps
            }
        }
    };
}

fn cut(answer: &Answer) -> Option<Limit> {
    answer.truncated.iter().chain(&answer.also_truncated).map(|truncated| truncated.limit).max()
}

question!(Back, "trace/back", Answer, cut, |self, graph, budget| {
    query::trace(graph, &self.trace(Direction::Back, &self.target, &self.at, budget)?)
});

question!(Forward, "trace/forward", Answer, cut, |self, graph, budget| {
    let trace = self.trace(Direction::Forward, &self.target, &self.since, budget)?;
    query::trace(graph, &query::TraceQuery { is_exact: self.exact.unwrap_or_default(), ..trace })
});

question!(Path, "trace/path", Answer, cut, |self, graph, budget| {
    let trace = self.trace(Direction::Forward, &self.from, &self.since, budget)?;
    query::path(graph, &trace, &target(&self.to)?, time(&self.at)?)
});

question!(Story, "trace/story", Answer, cut, |self, graph, budget| {
    if self.view == Some(View::Full) {
        return Err(Error::Invalid("a story has no full view; use back and forward".into()));
    }
    let trace = self.trace(Direction::Back, &self.target, &self.at, budget)?;
    let max_nodes = self.max_nodes.unwrap_or(query::STORY_MAX_NODES);
    query::story(graph, &query::TraceQuery { max_nodes, ..trace }, &[])
});

question!(
    Search,
    "search",
    SearchResults,
    |found: &SearchResults| found.limit,
    |self, graph, budget| {
        let mut targets = Vec::new();
        for text in &self.query {
            targets.extend(Target::parse_search(text.as_bytes())?.into_iter().map(pattern));
        }
        let search = query::SearchQuery {
            targets,
            host: self.host.clone(),
            container: self.container.clone(),
            since: time(&self.since)?,
            until: time(&self.until)?,
            limit: self.limit.unwrap_or(query::DEFAULT_PAGE_SIZE),
            cursor: self.cursor.clone(),
            budget,
        };
        query::search(graph, &search)
    }
);

question!(Show, "show", NodeDetails, |shown: &NodeDetails| shown.limit, |self, graph, budget| {
    let show = query::ShowQuery {
        target: target(&self.target)?,
        host: self.host.clone(),
        container: self.container.clone(),
        at: time(&self.at)?,
        since: time(&self.since)?,
        until: time(&self.until)?,
        granularity: self.granularity.unwrap_or(Granularity::Process),
        limit: self.limit.unwrap_or(query::DEFAULT_PAGE_SIZE),
        cursor: self.cursor.clone(),
        budget,
    };
    query::show(graph, &show)
});

impl Question for Status {
    type Reply = query::Status;
    const ROUTE: &str = "status";

    fn ask(&self, graph: &Graph, _: Budget) -> Result<query::Status> {
        query::status(graph)
    }
}

impl Question for Sessions {
    type Reply = query::Sessions;
    const ROUTE: &str = "sessions";

    fn ask(&self, graph: &Graph, _: Budget) -> Result<query::Sessions> {
        query::sessions(graph, self.host.as_deref())
    }
}
