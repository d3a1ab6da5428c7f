//! An object's lives and names, worked out from its facts.

use crate::{Context, Description, Detail, Fact, Kind, NodeId, ObjectId, Span, Time};

pub(crate) struct Object {
    pub id: ObjectId,
    /// In time order.
    facts: Vec<Fact>,
    /// When each life began. The first is `Time::MIN`.
    births: Vec<Time>,
    /// In the order in which they were given.
    names: Vec<Name>,
}

pub(crate) struct Name {
    pub path: Vec<u8>,
    pub held: Span,
}

impl Object {
    pub fn new(id: ObjectId, mut facts: Vec<Fact>) -> Self {
        facts.sort_unstable();
        facts.dedup();
        Self { id, births: births(&facts), names: names(&facts), facts }
    }

    /// The life that is running at `time`.
    pub fn node_at(&self, time: Time) -> NodeId {
        let index = self.births.partition_point(|&born| born <= time) - 1;
        NodeId { object: self.id, born: self.births[index] }
    }

    pub fn life(&self, node: NodeId) -> Span {
        let next = self.births.get(self.births.partition_point(|&born| born <= node.born));
        Span::new(node.born, next.map_or(Time::MAX, |next| Time(next.0 - 1)))
    }

    /// The part of an edge's span that concerns this object. An edge to a connection belongs to
    /// the one in which it began, not to the next one that has the same addresses. One without an end
    /// has its process's.
    pub fn clip(&self, span: Span) -> Span {
        match self.id.kind() {
            Kind::Socket => {
                Span::new(span.start, span.end.min(self.life(self.node_at(span.start)).end))
            }
            Kind::Process if span.end == Time::MAX => {
                Span::new(span.start, self.ended().map_or(span.end, |end| end.0.max(span.start)))
            }
            _ => span,
        }
    }

    pub fn nodes_in(&self, span: Span) -> impl Iterator<Item = NodeId> {
        let first = self.births.partition_point(|&born| born <= span.start) - 1;
        let births = self.births[first..].iter().take_while(move |&&born| born <= span.end);
        births.map(|&born| NodeId { object: self.id, born })
    }

    /// Leaves out the life before the first birth if nothing was seen of it.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        let first_seen = self.facts.first().map(|fact| fact.time);
        first_seen.into_iter().flat_map(|time| self.nodes_in(Span::new(time, Time::MAX)))
    }

    /// When the node can have had flows.
    pub fn activity(&self, node: NodeId) -> Span {
        let life = self.life(node);
        Span::new(self.started().unwrap_or(life.start), self.ended().map_or(life.end, |end| end.0))
    }

    pub fn started(&self) -> Option<Time> {
        self.process_facts().find(|fact| fact.detail == Detail::Started).map(|fact| fact.time)
    }

    pub fn ended(&self) -> Option<(Time, Option<u32>)> {
        self.process_facts().rev().find_map(|fact| match fact.detail {
            Detail::Ended { status } => Some((fact.time, status)),
            _ => None,
        })
    }

    /// In time order.
    pub fn contexts(&self) -> impl DoubleEndedIterator<Item = &Context> {
        self.process_facts().filter_map(|fact| match &fact.detail {
            Detail::Context(context) => Some(&**context),
            _ => None,
        })
    }

    /// The stamps and hashes of the contents with which a file was run during `span`.
    pub fn digests(&self, span: Span) -> impl Iterator<Item = (u64, &[u8; 32])> {
        self.facts.iter().filter_map(move |fact| match &fact.detail {
            Detail::Hashed { stamp, sha256 } if span.contains(fact.time) => {
                Some((*stamp, &**sha256))
            }
            _ => None,
        })
    }

    pub fn process_facts(&self) -> impl DoubleEndedIterator<Item = &Fact> {
        (if self.id.kind() == Kind::Process { &self.facts[..] } else { &[] }).iter()
    }

    /// The first description in the node's life, since a process can rewrite its own arguments.
    /// Failing that, one of another life.
    pub fn description(&self, node: NodeId) -> Option<(Time, &str, &Description)> {
        let (earlier, later) =
            self.facts.split_at(self.facts.partition_point(|f| f.time < node.born));
        later.iter().chain(earlier).find_map(|fact| match &fact.detail {
            Detail::Described { host, description } => {
                Some((fact.time, host.as_str(), description))
            }
            _ => None,
        })
    }

    pub fn host(&self) -> Option<&str> {
        self.description(self.node_at(Time::MIN)).map(|(_, host, _)| host)
    }

    /// Of all its lives.
    pub fn all_names(&self) -> &[Name] {
        &self.names
    }

    pub fn names(&self, node: NodeId) -> impl Iterator<Item = &Name> {
        let life = self.life(node);
        self.names.iter().filter(move |name| name.held.overlap(life).is_some())
    }

    /// When `path` was seen to lead here, in order, and whether it did so at that very time.
    pub fn sightings<'a>(&'a self, path: &'a [u8]) -> impl Iterator<Item = (Time, bool)> + 'a {
        self.facts.iter().filter_map(move |fact| match &fact.detail {
            Detail::Named(name) if name == path => Some((fact.time, true)),
            Detail::WasNamed(name) if name == path => Some((fact.time, false)),
            _ => None,
        })
    }

    /// When the name that `path` was at `time` ceased to be one.
    pub fn held_until(&self, path: &[u8], time: Time) -> Time {
        let name = self.names.iter().rfind(|name| name.path == path && name.held.contains(time));
        name.map_or(time, |name| name.held.end)
    }
}

fn births(facts: &[Fact]) -> Vec<Time> {
    let (mut births, mut unaccepted) = (vec![Time::MIN], 0_u64);
    for fact in facts {
        match fact.detail {
            // A client can send before its server accepts.
            Detail::Accepted if unaccepted > 0 => unaccepted -= 1,
            Detail::Connected => {
                unaccepted += 1;
                births.push(fact.time);
            }
            Detail::Emptied | Detail::Accepted => births.push(fact.time),
            Detail::Lingered { opened } => {
                // The first connection stays, since there is none before it to be part of.
                births.truncate(births.partition_point(|&born| born <= opened).max(2));
            }
            _ => {}
        }
    }
    births.dedup();
    births
}

fn names(facts: &[Fact]) -> Vec<Name> {
    let mut names: Vec<Name> = Vec::new();
    let mut latest = std::collections::HashMap::new();
    for fact in facts {
        let (Detail::Named(path) | Detail::WasNamed(path) | Detail::Unnamed(path)) = &fact.detail
        else {
            continue;
        };
        let end = if matches!(fact.detail, Detail::Named(_)) { Time::MAX } else { fact.time };
        let held = latest.get(path).map(|&index: &usize| &mut names[index].held);
        match held.filter(|held| held.end == Time::MAX) {
            Some(held) => held.end = end,
            None => {
                latest.insert(path, names.len());
                names.push(Name { path: path.clone(), held: Span::new(fact.time, end) });
            }
        }
    }
    names
}
