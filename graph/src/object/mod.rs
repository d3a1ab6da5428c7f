//! An object's lives and names, worked out from its facts.

mod overlap;
mod recorded_time;

use smallvec::{SmallVec, smallvec};

use self::overlap::Overlap;
pub(crate) use self::overlap::RecordingCoverage;
pub(crate) use self::recorded_time::RecordedTime;
use crate::{
    Description, Detail, Fact, Kind, NodeId, ObjectId, ProcessContext, Program, Span, Time,
};

/// A node shows the last of its names.
pub(crate) const MAX_SHOWN_NAMES: usize = 1000;

/// A name is brief if no more lives than this began while it was held.
const MAX_VERSIONS_OF_BRIEF_NAME: usize = 3;

/// In any order, and with doubles. Truncations are kept apart, since a file can have millions.
#[derive(Default)]
pub(crate) struct Facts {
    truncations: Vec<Time>,
    others: Vec<Fact>,
}

impl Facts {
    pub fn push(&mut self, fact: Fact) {
        match fact.detail {
            Detail::Truncated => self.truncations.push(fact.time),
            _ => self.others.push(fact),
        }
    }

    fn sort(&mut self) {
        self.others.sort_unstable();
        self.others.dedup();
    }
}

// As a rule these are short, and a trace is quicker for each pointer that it need not follow.
type VersionStarts = SmallVec<[Time; 2]>;
type Names = SmallVec<[HeldName; 1]>;

pub(crate) struct Object {
    pub id: ObjectId,
    /// About how much memory it takes.
    pub bytes: usize,
    /// In time order.
    facts: Vec<Fact>,
    /// The positions of the descriptions among them.
    described: SmallVec<[u32; 4]>,
    was_run: bool,
    first_seen: Option<Time>,
    started: Option<Time>,
    ended: Option<(Time, Option<u32>)>,
    /// When each life began. The first is `Time::MIN`.
    version_starts: VersionStarts,
    /// In the order in which they were given.
    names: Names,
    /// The positions of those that are not brief. A file can have a great many lives and names.
    long_held: Vec<usize>,
    /// It is set if both a recording and an import have the object. The other fields are then the recording's view.
    overlap: Option<Box<Overlap>>,
}

pub(crate) struct HeldName {
    pub path: Vec<u8>,
    pub held: Span,
}

impl Object {
    /// `stored_bytes` is how many the facts took in the store.
    pub fn new(id: ObjectId, mut facts: Facts, stored_bytes: usize) -> Self {
        facts.sort();
        let Facts { truncations: emptied, others } = facts;
        let first_seen = emptied.iter().copied().chain(others.first().map(|fact| fact.time)).min();
        let births = version_starts(&others, emptied);
        Self::with_version_starts(id, others, births, first_seen, stored_bytes)
    }

    /// The facts must be sorted.
    fn with_version_starts(
        id: ObjectId,
        mut facts: Vec<Fact>,
        births: VersionStarts,
        first_seen: Option<Time>,
        stored_bytes: usize,
    ) -> Self {
        facts.shrink_to_fit();
        let is_described =
            |&at: &u32| matches!(facts[at as usize].detail, Detail::Described { .. });
        let of_process = if id.kind() == Kind::Process { &facts[..] } else { &[] };
        let names = held_names(&facts);
        let life = |time| births.partition_point(|&born| born <= time);
        let is_long = |held: Span| life(held.end) - life(held.start) > MAX_VERSIONS_OF_BRIEF_NAME;
        Self {
            id,
            bytes: 2 * stored_bytes + size_of_val(&facts[..]) + size_of_val(&births[..]),
            described: (0..facts.len() as u32).filter(is_described).collect(),
            was_run: facts.iter().any(|fact| matches!(fact.detail, Detail::Hashed { .. })),
            first_seen,
            started: of_process.iter().find(|f| f.detail == Detail::Started).map(|f| f.time),
            ended: of_process.iter().rev().find_map(|fact| match fact.detail {
                Detail::Ended { status } => Some((fact.time, status)),
                _ => None,
            }),
            long_held: (0..names.len()).filter(|&at| is_long(names[at].held)).collect(),
            version_starts: births,
            names,
            facts,
            overlap: None,
        }
    }

    /// The life that is running at `time`.
    pub fn node_at(&self, time: Time) -> NodeId {
        let index = self.version_starts.partition_point(|&born| born <= time) - 1;
        NodeId { object: self.id, version_start: self.version_starts[index] }
    }

    pub fn version_span(&self, node: NodeId) -> Span {
        let next = self
            .version_starts
            .get(self.version_starts.partition_point(|&born| born <= node.version_start));
        Span::new(node.version_start, next.map_or(Time::MAX, |next| Time(next.0 - 1)))
    }

    /// The part of an edge's span that concerns this object. An edge to a connection belongs to
    /// the one in which it began, not to the next one that has the same addresses. One without an end
    /// has its process's.
    pub fn clip_edge_span(&self, span: Span) -> Span {
        match self.id.kind() {
            Kind::Socket => {
                Span::new(span.start, span.end.min(self.version_span(self.node_at(span.start)).end))
            }
            Kind::Process if span.end == Time::MAX => {
                Span::new(span.start, self.ended().map_or(span.end, |end| end.0.max(span.start)))
            }
            _ => span,
        }
    }

    pub fn nodes_in(&self, span: Span) -> impl DoubleEndedIterator<Item = NodeId> {
        let [first, end] = [span.start, span.end]
            .map(|time| self.version_starts.partition_point(|&born| born <= time));
        self.version_starts[first - 1..end]
            .iter()
            .map(|&born| NodeId { object: self.id, version_start: born })
    }

    /// Leaves out the life before the first birth if nothing was seen of it.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        self.first_seen.into_iter().flat_map(|time| self.nodes_in(Span::new(time, Time::MAX)))
    }

    /// When the node can have had flows.
    pub fn active_span(&self, node: NodeId) -> Span {
        let life = self.version_span(node);
        Span::new(self.started().unwrap_or(life.start), self.ended().map_or(life.end, |end| end.0))
    }

    pub fn started(&self) -> Option<Time> {
        self.started
    }

    pub fn ended(&self) -> Option<(Time, Option<u32>)> {
        self.ended
    }

    /// In time order, and without truncations.
    pub fn facts_in(&self, span: Span) -> &[Fact] {
        let facts = &self.facts[self.facts.partition_point(|fact| fact.time < span.start)..];
        &facts[..facts.partition_point(|fact| fact.time <= span.end)]
    }

    /// In time order.
    pub fn contexts(&self) -> impl DoubleEndedIterator<Item = &ProcessContext> {
        self.process_facts().filter_map(|fact| match &fact.detail {
            Detail::Context(context) => Some(&**context),
            _ => None,
        })
    }

    /// The stamps and hashes of the contents with which a file was run during `span`.
    pub fn content_hashes(&self, span: Span) -> impl Iterator<Item = (u64, &[u8; 32])> {
        let facts = if self.was_run { self.facts_in(span) } else { &[] };
        facts.iter().filter_map(move |fact| match &fact.detail {
            Detail::Hashed { stamp, sha256 } => Some((*stamp, &**sha256)),
            _ => None,
        })
    }

    pub fn process_facts(&self) -> impl DoubleEndedIterator<Item = &Fact> {
        (if self.id.kind() == Kind::Process { &self.facts[..] } else { &[] }).iter()
    }

    /// Whether the process began before the recording did.
    pub fn is_preexisting(&self) -> bool {
        self.process_facts().any(|fact| fact.detail == Detail::Preexisting)
    }

    /// Whether the process has departed from its program's profile.
    pub fn is_anomalous(&self) -> bool {
        self.process_facts().any(
            |fact| matches!(&fact.detail, Detail::Action(deed) if deed.event == crate::Action::ANOMALY),
        )
    }

    /// The first description in the node's life, since a process can rewrite its own arguments.
    /// Failing that, one of another life.
    pub fn description(&self, node: NodeId) -> Option<(Time, &str, &Description)> {
        let fact = |&at: &u32| &self.facts[at as usize];
        let later = match node.version_start {
            Time::MIN => 0,
            born => self.described.partition_point(|at| fact(at).time < born),
        };
        match fact(self.described.get(later).or(self.described.first())?) {
            Fact { time, detail: Detail::Described { host, description } } => {
                Some((*time, host, description))
            }
            _ => None,
        }
    }

    pub fn descriptions(&self) -> impl Iterator<Item = &Description> {
        self.described.iter().filter_map(|&at| match &self.facts[at as usize].detail {
            Detail::Described { description, .. } => Some(description),
            _ => None,
        })
    }

    /// About how much of it goes into one node of an answer.
    pub fn rendered_bytes(&self) -> usize {
        match self.id.kind() {
            Kind::Process => self.bytes,
            _ => self
                .names
                .iter()
                .rev()
                .take(MAX_SHOWN_NAMES / self.version_starts.len() + 1)
                .map(|name| name.path.len())
                .sum(),
        }
    }

    pub fn program(&self) -> Option<&Program> {
        let first = Some(self.node_at(Time::MIN)).filter(|_| self.id.kind() == Kind::Process)?;
        match self.description(first)? {
            (_, _, Description::Process(program)) => Some(program),
            _ => None,
        }
    }

    /// Whether it is a file that is known only by name.
    pub fn is_known_only_by_name(&self) -> bool {
        let description = self.description(self.node_at(Time::MIN));
        matches!(description, Some((_, _, Description::File { inode: None })))
    }

    pub fn host(&self) -> Option<&str> {
        self.description(self.node_at(Time::MIN)).map(|(_, host, _)| host)
    }

    /// Of all its lives.
    pub fn all_names(&self) -> &[HeldName] {
        &self.names
    }

    pub fn names_of(&self, node: NodeId) -> impl Iterator<Item = &HeldName> {
        let life = self.version_span(node);
        let index = self
            .version_starts
            .partition_point(|&born| born <= node.version_start)
            .saturating_sub(1);
        let recent = self.version_starts[index.saturating_sub(MAX_VERSIONS_OF_BRIEF_NAME)];
        let first = self.names.partition_point(|name| name.held.start < recent);
        let older =
            self.long_held.iter().take_while(move |&&at| at < first).map(|&at| &self.names[at]);
        let newer = self.names[first..].iter().take_while(move |name| name.held.start <= life.end);
        older.chain(newer).filter(move |name| name.held.intersection(life).is_some())
    }

    /// When `path` was seen to lead here, in order, and whether it did so at that very time.
    pub fn name_sightings<'a>(&'a self, path: &'a [u8]) -> impl Iterator<Item = (Time, bool)> + 'a {
        self.facts.iter().filter_map(move |fact| match &fact.detail {
            Detail::Named(name) if name == path => Some((fact.time, true)),
            Detail::PreviouslyNamed(name) if name == path => Some((fact.time, false)),
            _ => None,
        })
    }

    /// When the name that `path` was at `time` ceased to be one.
    pub fn held_until(&self, path: &[u8], time: Time) -> Time {
        let name = self.names.iter().rfind(|name| name.path == path && name.held.contains(time));
        name.map_or(time, |name| name.held.end)
    }
}

fn version_starts(facts: &[Fact], emptied: Vec<Time>) -> VersionStarts {
    let (mut births, mut unaccepted): (VersionStarts, _) = (smallvec![Time::MIN], 0_u64);
    for fact in facts {
        match fact.detail {
            // A client can send before its server accepts.
            Detail::Accepted if unaccepted > 0 => unaccepted -= 1,
            Detail::Connected => {
                unaccepted += 1;
                births.push(fact.time);
            }
            Detail::Accepted => births.push(fact.time),
            Detail::StillOpen { opened } => {
                // The first connection stays, since there is none before it to be part of.
                births.truncate(births.partition_point(|&born| born <= opened).max(2));
            }
            _ => {}
        }
    }
    births.extend(emptied);
    births.sort_unstable();
    births.dedup();
    births
}

fn held_names(facts: &[Fact]) -> Names {
    let mut names = Names::new();
    let mut latest = foldhash::HashMap::default();
    for fact in facts {
        let (Detail::Named(path) | Detail::PreviouslyNamed(path) | Detail::NameRemoved(path)) =
            &fact.detail
        else {
            continue;
        };
        let end = if matches!(fact.detail, Detail::Named(_)) { Time::MAX } else { fact.time };
        let held = latest.get(path).map(|&index: &usize| &mut names[index].held);
        match held.filter(|held| held.end == Time::MAX) {
            Some(held) => held.end = end,
            None => {
                latest.insert(path, names.len());
                names.push(HeldName { path: path.clone(), held: Span::new(fact.time, end) });
            }
        }
    }
    names
}
