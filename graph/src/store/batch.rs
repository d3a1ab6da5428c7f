//! Edges and facts on their way into the store.

use super::backend::Row;
use super::block;
use super::keys::{self, Index};
use crate::text::split_name;
use crate::{Description, Detail, Direction, Edge, Fact, ObjectId, Time};

#[derive(Debug, Default)]
pub struct Batch {
    edges: Vec<Edge>,
    facts: Vec<(ObjectId, Fact)>,
}

impl Batch {
    pub fn edge(&mut self, edge: Edge) {
        self.edges.push(edge);
    }

    pub fn fact(&mut self, object: ObjectId, time: Time, detail: Detail) {
        self.facts.push((object, Fact { time, detail }));
    }

    /// Has each interval take the place of any that was stored for it without an end.
    pub fn close_earlier(&mut self) {
        for edge in &mut self.edges {
            edge.closes |= edge.span.start < edge.span.end && edge.span.end != Time::MAX;
        }
    }

    /// Edges and facts together.
    pub fn size(&self) -> usize {
        self.edges.len() + self.facts.len()
    }

    /// Sorted rows, and how many distinct edges they hold. The order of adding makes no difference.
    pub(crate) fn into_rows(mut self) -> (Vec<Row>, u64) {
        let mut rows = Vec::new();
        for direction in [Direction::Back, Direction::Forward] {
            let near = |edge: &Edge| edge.ends(direction).0;
            self.edges.sort_unstable_by_key(|edge| (near(edge), *edge));
            self.edges.dedup();
            let by_object = self.edges.chunk_by(|a, b| near(a) == near(b));
            for edges in by_object.flat_map(|edges| edges.chunks(block::MAX_EDGES)) {
                let value = block::encode(edges, direction);
                rows.push((
                    keys::block(direction, near(&edges[0]), edges[0].span.start, &value),
                    value,
                ));
            }
        }
        self.facts.sort_unstable();
        self.facts.dedup();
        for group in self.facts.chunk_by(|a, b| a.0 == b.0) {
            let (object, facts) = (group[0].0, group.iter().map(|(_, fact)| fact));
            let value = postcard::to_stdvec(&facts.clone().collect::<Vec<_>>())
                .expect("facts are plain data");
            rows.push((keys::fact_row(object, &value), value));
            for fact in facts {
                terms(&fact.detail, |index, term| {
                    rows.push((keys::term(index, term, object), Vec::new()))
                });
            }
        }
        rows.sort_unstable();
        rows.dedup();
        (rows, self.edges.len() as u64)
    }
}

/// What a fact makes its object findable by.
fn terms(detail: &Detail, mut add: impl FnMut(Index, &[u8])) {
    match detail {
        Detail::Named(path) | Detail::WasNamed(path) => add(Index::Path, split_name(path).1),
        Detail::Context(context) => {
            context.session.iter().for_each(|id| add(Index::Session, id.to_string().as_bytes()));
            for id in context.container.iter().chain(&context.pod) {
                add(Index::Container, id.as_bytes());
            }
        }
        Detail::Described { description, .. } => match description {
            Description::Process(program) => {
                add(Index::Pid, program.pid.to_string().as_bytes());
                program
                    .inner_pid
                    .iter()
                    .for_each(|pid| add(Index::InnerPid, pid.to_string().as_bytes()));
                program.script.iter().chain([&program.exe]).for_each(|path| add(Index::Exe, path));
            }
            &Description::Tcp { local, remote } | &Description::Udp { local, remote } => {
                add(Index::Address, &keys::endpoint_term(local));
                add(Index::Address, &keys::endpoint_term(remote));
            }
            Description::User { uid, name } => {
                add(Index::User, uid.to_string().as_bytes());
                name.iter().for_each(|name| add(Index::User, name));
            }
            _ => {}
        },
        _ => {}
    }
}
