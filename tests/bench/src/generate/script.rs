//! The steps that are still to come, and the calls with which activities write them.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::net::SocketAddr;
use std::rc::Rc;

use backtrail_event::wire::{Change, KeyKind};
use fastrand::Rng;

use super::Activity;
use super::object::{Credentials, Handle, Object, Program, Shape, key};
use super::random::Draw;

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

/// The key of a process image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process(pub u64);

pub enum Call {
    Fork {
        child: Process,
        took_ns: u64,
    },
    /// By the new image. Only the first process has no previous one.
    Exec {
        previous: Option<Process>,
        program: Rc<Program>,
    },
    Become(Rc<Credentials>),
    Exit(u32),
    Map {
        file: Handle,
        is_library: bool,
        took_ns: u64,
    },
    Unmap {
        file: Handle,
        took_ns: u64,
    },
    Read(Handle),
    /// A read from a peer that is not recorded, which lasts a window.
    Receive(Handle),
    Write(Handle),
    Change(Handle, Change),
    Connect(Handle),
    Accept(Handle),
}

pub struct Step {
    pub time: u64,
    pub activity: Activity,
    pub process: Process,
    pub call: Call,
}

/// Each call moves `now` on. To let things happen side by side, set it back.
pub struct Script {
    pub now: u64,
    pub random: Rng,
    pub activity: Activity,
    steps: BinaryHeap<Step>,
}

impl Script {
    pub fn new(seed: u64, now: u64) -> Self {
        let random = Rng::with_seed(seed);
        Self { now, random, activity: Activity::Boot, steps: BinaryHeap::new() }
    }

    pub fn waiting(&self) -> u64 {
        self.steps.len() as u64
    }

    pub fn take_before(&mut self, time: u64) -> Option<Step> {
        if self.steps.peek()?.time < time { self.steps.pop() } else { None }
    }

    pub fn pause(&mut self, mean_ns: u64) {
        self.now += self.random.around(mean_ns);
    }

    pub fn call(&mut self, process: Process, call: Call) {
        self.steps.push(Step { time: self.now, activity: self.activity, process, call });
        self.pause(30 * MICROSECOND);
    }

    pub fn object(&mut self, shape: Shape) -> Handle {
        Object::new(self.random.u64(..), shape)
    }

    pub fn tcp(&mut self, local: SocketAddr, remote: SocketAddr) -> Handle {
        self.object(Shape::Tcp { local, remote })
    }

    fn process(&mut self) -> Process {
        Process(key(self.random.u64(..), KeyKind::Process))
    }

    pub fn fork(&mut self, parent: Process) -> Process {
        let (child, took_ns) = (self.process(), self.random.around(150 * MICROSECOND));
        self.now += took_ns;
        self.call(parent, Call::Fork { child, took_ns });
        child
    }

    pub fn exec(&mut self, previous: Option<Process>, program: Program) -> Process {
        let image = self.process();
        self.pause(600 * MICROSECOND);
        self.call(image, Call::Exec { previous, program: Rc::new(program) });
        image
    }

    pub fn exit(&mut self, process: Process) {
        let status = if self.random.chance(3) { 1 << 8 } else { 0 };
        self.pause(200 * MICROSECOND);
        self.call(process, Call::Exit(status));
    }

    pub fn map(&mut self, process: Process, file: &Handle, is_library: bool) {
        let took_ns = self.random.around(6 * MICROSECOND);
        self.call(process, Call::Map { file: file.clone(), is_library, took_ns });
        self.now += 3 * took_ns;
    }

    pub fn unmap(&mut self, process: Process, file: &Handle) {
        let took_ns = self.random.around(12 * MICROSECOND);
        self.call(process, Call::Unmap { file: file.clone(), took_ns });
        self.now += took_ns;
    }

    pub fn read(&mut self, process: Process, object: &Handle) {
        self.call(process, Call::Read(object.clone()));
    }

    pub fn receive(&mut self, process: Process, connection: &Handle) {
        self.call(process, Call::Receive(connection.clone()));
    }

    pub fn write(&mut self, process: Process, object: &Handle) {
        self.call(process, Call::Write(object.clone()));
    }

    pub fn create(&mut self, process: Process, path: String) -> Handle {
        let file = self.object(Shape::File(path));
        self.call(process, Call::Change(file.clone(), Change::Create));
        file
    }

    /// Creates a file and writes to it.
    pub fn save(&mut self, process: Process, path: String) -> Handle {
        let file = self.create(process, path);
        self.write(process, &file);
        file
    }

    /// Truncates a file and writes to it.
    pub fn rewrite(&mut self, process: Process, file: &Handle) {
        self.call(process, Call::Change(file.clone(), Change::Truncate));
        self.write(process, file);
    }

    pub fn delete(&mut self, process: Process, file: &Handle) {
        self.call(process, Call::Change(file.clone(), Change::Unlink));
    }

    pub fn connect(&mut self, process: Process, connection: &Handle) {
        self.call(process, Call::Connect(connection.clone()));
    }

    pub fn accept(&mut self, process: Process, connection: &Handle) {
        self.call(process, Call::Accept(connection.clone()));
    }
}

/// The earliest is the greatest, which the heap gives first.
impl Ord for Step {
    fn cmp(&self, other: &Self) -> Ordering {
        other.time.cmp(&self.time)
    }
}

impl PartialOrd for Step {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        self.time == other.time
    }
}

impl Eq for Step {}
