//! The graph that a generated log stands for, worked out without the product.

use std::collections::BTreeMap;
use std::io;

use backtrail_event::Header;

use super::Activity;
use super::activity::USERS;
use super::object::{Handle, Program, Shape};

/// Counts from 0, in the order in which nodes are first seen.
pub type NodeId = u32;

/// One life of an object. Times are Unix nanoseconds.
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

#[derive(Clone, Copy)]
pub struct Edge {
    pub cause: NodeId,
    pub effect: NodeId,
    pub op: &'static str,
    pub start: u64,
    pub end: u64,
}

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

/// For when only the log is wanted.
pub struct Discard;

impl Sink for Discard {}

/// Takes times on the boot clock.
pub(super) struct Model<'a, S> {
    sink: &'a mut S,
    offset_ns: u64,
    /// Of the step in hand.
    pub activity: Activity,
    pub nodes: NodeId,
    pub edges: u64,
    by_activity: [u64; Activity::ALL.len()],
    users: BTreeMap<u32, NodeId>,
    hub: Option<Handle>,
}

impl<'a, S: Sink> Model<'a, S> {
    pub fn new(sink: &'a mut S, header: &Header) -> Self {
        Self {
            sink,
            offset_ns: header.wall_ns.wrapping_sub(header.boot_ns),
            activity: Activity::Boot,
            nodes: 0,
            edges: 0,
            by_activity: Default::default(),
            users: BTreeMap::new(),
            hub: None,
        }
    }

    fn wall(&self, time: u64) -> u64 {
        time.wrapping_add(self.offset_ns)
    }

    fn add(&mut self, node: Node<'_>) -> io::Result<NodeId> {
        let start = node.start.map(|time| self.wall(time));
        self.sink.node(self.nodes, &Node { start, ..node })?;
        self.nodes += 1;
        Ok(self.nodes - 1)
    }

    pub fn end(&mut self, node: NodeId, time: u64) -> io::Result<()> {
        self.sink.node_ended(node, self.wall(time))
    }

    pub fn edge(
        &mut self,
        (cause, effect): (NodeId, NodeId),
        op: &'static str,
        (start, end): (u64, u64),
    ) -> io::Result<()> {
        self.edges += 1;
        self.by_activity[self.activity as usize] += 1;
        self.sink.edge(Edge { cause, effect, op, start: self.wall(start), end: self.wall(end) })
    }

    pub fn process(&mut self, program: &Program, pid: u32, time: u64) -> io::Result<NodeId> {
        self.add(Node {
            kind: "process",
            label: program.exe.name(),
            path: None,
            pid: Some(pid),
            exe: Some(program.exe.path()),
            argv: Some(&program.argv),
            start: Some(time),
        })
    }

    pub fn run_as(&mut self, process: NodeId, uid: u32, time: u64) -> io::Result<()> {
        if !self.users.contains_key(&uid) {
            let (_, label) = USERS.into_iter().find(|user| user.0 == uid).expect("a listed user");
            let user = self.add(Node { kind: "user", label, ..Node::default() })?;
            self.users.insert(uid, user);
        }
        self.edge((self.users[&uid], process), "run", (time, time))
    }

    /// Ends the object's present life, if it has one, and starts another.
    pub fn give_birth(&mut self, object: &Handle, start: Option<u64>) -> io::Result<NodeId> {
        if let Some((node, start)) = object.node.get().zip(start) {
            self.end(node, start - 1)?;
        }
        let (kind, label, path) = match &object.shape {
            Shape::File(path) => ("file", object.name().to_owned(), Some(path.as_str())),
            Shape::Pipe => ("pipe", format!("pipe:[{}]", object.inode()), None),
            Shape::Tcp { local, remote } => ("socket", format!("{local} <-> {remote}"), None),
            Shape::Unix(name) => ("socket", format!("unix:{name}"), None),
        };
        let node = self.add(Node { kind, label: &label, path, start, ..Node::default() })?;
        object.node.set(Some(node));
        Ok(node)
    }

    fn life(&mut self, object: &Handle) -> io::Result<NodeId> {
        object.node.get().map_or_else(|| self.give_birth(object, None), Ok)
    }

    pub fn input(
        &mut self,
        process: NodeId,
        object: &Handle,
        op: &'static str,
        span: (u64, u64),
    ) -> io::Result<()> {
        let count = object.edges_out.get() + 1;
        object.edges_out.set(count);
        if !object.path().is_empty() && self.hub.as_ref().is_none_or(|h| count > h.edges_out.get())
        {
            self.hub = Some(object.clone());
        }
        let cause = self.life(object)?;
        self.edge((cause, process), op, span)
    }

    pub fn output(
        &mut self,
        process: NodeId,
        object: &Handle,
        op: &'static str,
        time: u64,
    ) -> io::Result<()> {
        let effect = self.life(object)?;
        self.edge((process, effect), op, (time, time))
    }

    pub fn hub(&self) -> (String, u64) {
        let hub = self.hub.as_ref();
        hub.map(|hub| (hub.path().to_owned(), hub.edges_out.get())).unwrap_or_default()
    }

    pub fn edges_by_activity(&self) -> BTreeMap<Activity, u64> {
        Activity::ALL.into_iter().zip(self.by_activity).collect()
    }
}
