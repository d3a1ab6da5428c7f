//! Audit logs, from their text to the traces in them.

mod damage;
mod flows;
mod growing;
mod inferred;
mod log;
mod machines;
#[path = "../../../../graph/tests/place/mod.rs"]
mod place;
mod reimport;
mod sparse_rules;

use backtrail_graph::query::{self, Answer, Target, TraceQuery};
use backtrail_graph::{Direction, Graph};
use backtrail_ingest::{ExternalLogSummary, Import, ImportOutcome, Policy, replay};

pub use crate::log::AuditLog;

pub struct Store {
    pub graph: Graph,
    _place: place::Place,
}

impl Store {
    pub fn empty() -> Self {
        let (graph, _place) = place::Place::new();
        Self { graph, _place }
    }

    pub fn from_script(script: &str) -> Self {
        let store = Self::empty();
        store.import(&AuditLog::from_script(script).text);
        store
    }

    pub fn add_to_journal(&self, text: &str) -> ExternalLogSummary {
        match Import::default().run_any_format(&self.graph, text.as_bytes()).unwrap() {
            ImportOutcome::External(sensed) => sensed,
            ImportOutcome::Recording(_) => panic!("taken for a recording"),
        }
    }

    pub fn import(&self, text: &str) -> ExternalLogSummary {
        let sensed = self.add_to_journal(text);
        replay(&self.graph, &Policy::default()).unwrap();
        sensed
    }

    pub fn trace(&self, direction: Direction, target: &str) -> Answer {
        let target = Target::parse(target.as_bytes()).unwrap();
        query::trace(&self.graph, &TraceQuery::new(direction, target)).unwrap()
    }

    pub fn back(&self, name: &str) -> Answer {
        self.trace(Direction::Back, &format!("/w/{name}"))
    }

    /// The files with names of one letter that lead to this one.
    pub fn sources(&self, name: &str) -> String {
        let answer = self.back(name);
        let paths = answer.nodes.iter().flat_map(|node| &node.attributes.paths);
        let mut names = Vec::from_iter(paths.filter_map(|path| path.strip_prefix("/w/")));
        names.retain(|name| name.len() == 1);
        names.sort_unstable();
        names.dedup();
        names.concat()
    }

    pub fn gaps(&self) -> Vec<query::Gap> {
        query::status(&self.graph).unwrap().gaps
    }
}
