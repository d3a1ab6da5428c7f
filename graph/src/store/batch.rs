//! Edges and facts on their way into the store.

use crate::{Description, Detail, Edge, Fact, ObjectId, Op, Span, Time};

/// Text counts towards a batch's size, so that long arguments cannot fill the memory.
const TEXT_BYTES_PER_ITEM: usize = 64;

#[derive(Debug, Default)]
pub struct Batch {
    pub(crate) edges: Vec<Edge>,
    pub(crate) facts: Vec<(ObjectId, Fact)>,
    text_bytes: usize,
}

impl Batch {
    /// A batch becomes one slice, and should be written once it is this large or this old.
    pub const FULL_SIZE: usize = 500_000;
    pub const FULL_DURATION_NS: u64 = 3600 * 1_000_000_000;

    pub fn add_edge(&mut self, edge: Edge) {
        self.edges.push(edge);
    }

    pub fn add_fact(&mut self, object: ObjectId, time: Time, detail: Detail) {
        match &detail {
            Detail::Described { description: Description::Process(program), .. } => {
                let arguments = program.argv.iter().map(|text| size_of_val(text) + text.len());
                self.text_bytes += program.exe.len() + program.cwd.len() + arguments.sum::<usize>();
            }
            Detail::Action(deed) => self.text_bytes += deed.detail.len(),
            Detail::Context(context) => self.text_bytes += context.cgroup.len(),
            Detail::NameRemoved(name) => self.text_bytes += name.len(),
            Detail::Extension { fields, .. } => self.text_bytes += fields.len(),
            _ => detail.for_each_text(|text| self.text_bytes += text.len()),
        }
        self.facts.push((object, Fact { time, detail }));
    }

    /// Edges and facts together.
    pub fn size(&self) -> usize {
        self.edges.len() + self.facts.len() + self.text_bytes / TEXT_BYTES_PER_ITEM
    }

    /// When its contents were recorded. Long flows and older processes began before that.
    pub(super) fn span(&self) -> Span {
        let is_older = |edge: &&Edge| edge.op == Op::Fork && edge.is_unverified;
        let edges = self.edges.iter().filter(|edge| !is_older(edge)).map(Edge::recorded_at);
        let is_start = |fact: &&Fact| matches!(fact.detail, Detail::Started | Detail::Preexisting);
        let facts = self.facts.iter().map(|(_, fact)| fact);
        let first = edges.chain(facts.clone().filter(|f| !is_start(f)).map(|f| f.time)).min();
        let all = self.edges.iter().map(Edge::recorded_at).chain(facts.map(|fact| fact.time));
        let last = all.max().unwrap_or_default();
        Span::new(first.unwrap_or(last), last)
    }
}
