//! Works out the graph that a generated log stands for, independently of Backtrail's ingest. The
//! benchmarks check Backtrail's counts against this graph, and load it into PostgreSQL.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

use backtrail_event::Header;
use strum::{EnumCount, IntoEnumIterator};

use super::activity::Activity;
pub use super::object::NodeId;
use super::object::{ObjectKind, ObjectRef, Program};
use super::system::USERS;

/// One version of an object, such as a file between two truncations. Times are Unix nanoseconds.
#[derive(Default)]
pub struct Node<'a> {
    pub kind: &'static str,
    pub label: &'a str,
    pub path: Option<&'a str>,
    pub pid: Option<u32>,
    pub exe: Option<&'a str>,
    pub argv: Option<&'a [String]>,
    pub start: Option<u64>,
}

/// A flow from `cause` to `effect`. Times are Unix nanoseconds.
#[derive(Clone, Copy)]
pub struct Edge {
    pub cause: NodeId,
    pub effect: NodeId,
    pub op: &'static str,
    pub start: u64,
    pub end: u64,
}

/// Receives the graph while the log is generated. By default, each method ignores its input.
pub trait Sink {
    fn node(&mut self, _id: NodeId, _node: &Node<'_>) -> io::Result<()> {
        Ok(())
    }

    fn node_ended(&mut self, _id: NodeId, _time: u64) -> io::Result<()> {
        Ok(())
    }

    fn edge(&mut self, _edge: Edge) -> io::Result<()> {
        Ok(())
    }
}

/// The sink for callers that want only the log.
pub struct Discard;

impl Sink for Discard {}

/// Numbers the nodes, counts the edges, and passes both to a sink. The methods take times on the
/// boot clock, and the sink gets Unix times.
pub(super) struct Model<'a, S> {
    sink: &'a mut S,
    /// The Unix time minus the boot clock's time.
    wall_offset_ns: u64,
    /// The activity of the step that is being played, to which new edges are counted.
    pub activity: Activity,
    pub node_count: NodeId,
    pub edge_count: u64,
    /// The number of edges of each activity, indexed by its discriminant.
    by_activity: [u64; Activity::COUNT],
    /// The node of each uid that has run a process.
    user_nodes: BTreeMap<u32, NodeId>,
    /// The file with the most outgoing edges so far.
    hub: Option<ObjectRef>,
}

impl<'a, S: Sink> Model<'a, S> {
    pub fn new(sink: &'a mut S, header: &Header) -> Self {
        Self {
            sink,
            wall_offset_ns: header.wall_ns.wrapping_sub(header.boot_ns),
            activity: Activity::Boot,
            node_count: 0,
            edge_count: 0,
            by_activity: Default::default(),
            user_nodes: BTreeMap::new(),
            hub: None,
        }
    }

    fn wall_ns(&self, time: u64) -> u64 {
        time.wrapping_add(self.wall_offset_ns)
    }

    fn add_node(&mut self, node: Node<'_>) -> io::Result<NodeId> {
        let start = node.start.map(|time| self.wall_ns(time));
        self.sink.node(self.node_count, &Node { start, ..node })?;
        self.node_count += 1;
        Ok(self.node_count - 1)
    }

    pub fn end_node(&mut self, node: NodeId, time: u64) -> io::Result<()> {
        self.sink.node_ended(node, self.wall_ns(time))
    }

    pub fn add_edge(
        &mut self,
        cause: NodeId,
        effect: NodeId,
        op: &'static str,
        span: RangeInclusive<u64>,
    ) -> io::Result<()> {
        self.edge_count += 1;
        self.by_activity[self.activity as usize] += 1;
        let start = self.wall_ns(*span.start());
        let end = self.wall_ns(*span.end());
        self.sink.edge(Edge { cause, effect, op, start, end })
    }

    pub fn add_process(&mut self, program: &Program, pid: u32, time: u64) -> io::Result<NodeId> {
        // Every simulated program is invoked by a known name of its executable.
        let invoked = program.argv[0].rsplit('/').next().unwrap_or_default();
        self.add_node(Node {
            kind: "process",
            label: invoked.trim_matches(['-', ':']),
            path: None,
            pid: Some(pid),
            exe: Some(program.exe.path()),
            argv: Some(&program.argv),
            start: Some(time),
        })
    }

    /// Adds the edge from a user to a process that runs as that user.
    pub fn run_as(&mut self, process: NodeId, uid: u32, time: u64) -> io::Result<()> {
        if !self.user_nodes.contains_key(&uid) {
            let label = USERS.iter().find(|user| user.uid == uid).expect("a listed user").name;
            let user = self.add_node(Node { kind: "user", label, ..Node::default() })?;
            self.user_nodes.insert(uid, user);
        }
        self.add_edge(self.user_nodes[&uid], process, "run", time..=time)
    }

    /// Ends the object's current version, if it has one, and starts another. `start` is `None` for
    /// an object whose creation is not in the log.
    pub fn start_version(&mut self, object: &ObjectRef, start: Option<u64>) -> io::Result<NodeId> {
        if let Some(node) = object.node.get()
            && let Some(start) = start
        {
            self.end_node(node, start - 1)?;
        }
        let (kind, label, path) = match &object.kind {
            ObjectKind::File(path) => ("file", object.basename().to_owned(), Some(path.as_str())),
            ObjectKind::Pipe => ("pipe", format!("pipe:[{}]", object.inode()), None),
            ObjectKind::Tcp { local, remote } => ("socket", format!("{local} <-> {remote}"), None),
            ObjectKind::Unix(name) => ("socket", format!("unix:{name}"), None),
        };
        let node = self.add_node(Node { kind, label: &label, path, start, ..Node::default() })?;
        object.node.set(Some(node));
        Ok(node)
    }

    /// Returns the node of the object's current version, which is added on first use.
    fn current_version(&mut self, object: &ObjectRef) -> io::Result<NodeId> {
        object.node.get().map_or_else(|| self.start_version(object, None), Ok)
    }

    /// Adds an edge from `object` to `process`.
    pub fn add_input(
        &mut self,
        process: NodeId,
        object: &ObjectRef,
        op: &'static str,
        span: RangeInclusive<u64>,
    ) -> io::Result<()> {
        let count = object.edges_out.get() + 1;
        object.edges_out.set(count);
        if !object.path().is_empty()
            && self.hub.as_ref().is_none_or(|hub| count > hub.edges_out.get())
        {
            self.hub = Some(object.clone());
        }
        let cause = self.current_version(object)?;
        self.add_edge(cause, process, op, span)
    }

    /// Adds an edge from `process` to `object`.
    pub fn add_output(
        &mut self,
        process: NodeId,
        object: &ObjectRef,
        op: &'static str,
        time: u64,
    ) -> io::Result<()> {
        let effect = self.current_version(object)?;
        self.add_edge(process, effect, op, time..=time)
    }

    /// Returns the path of the file with the most outgoing edges, and their number.
    pub fn hub(&self) -> (String, u64) {
        let hub = self.hub.as_ref();
        hub.map(|hub| (hub.path().to_owned(), hub.edges_out.get())).unwrap_or_default()
    }

    pub fn edges_by_activity(&self) -> BTreeMap<Activity, u64> {
        Activity::iter().zip(self.by_activity).collect()
    }
}
