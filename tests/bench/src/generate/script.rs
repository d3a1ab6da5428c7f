//! The script: a queue of the calls that simulated processes are yet to make, in time order.
//! Activities add to it through methods that are named after the calls.
//!
//! An *activity* is one kind of work on the simulated host, such as its web server. A process
//! *image* is a process between two execs, and a *key* is the 64-bit id by which the log refers to
//! it or to an object. A call's `took_ns` is how long it lasted.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::net::SocketAddr;
use std::rc::Rc;

use backtrail_event::wire::{Change, KeyKind};
use fastrand::Rng;

use super::activity::Activity;
use super::object::{Credentials, Object, ObjectKind, ObjectRef, Program, key};
use super::random::Draw;
use super::time::MICROSECOND;

/// The key of a process image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process(pub u64);

/// What a process does in one step.
pub enum Call {
    Fork {
        child: Process,
        took_ns: u64,
    },
    /// An exec, whose step belongs to the new image. Only the first process has no previous image.
    Exec {
        previous: Option<Process>,
        program: Rc<Program>,
    },
    /// A change of uid, login or cgroup.
    SetCredentials(Rc<Credentials>),
    /// An exit, with its wait status.
    Exit(u32),
    Map {
        file: ObjectRef,
        is_library: bool,
        took_ns: u64,
    },
    Unmap {
        file: ObjectRef,
        took_ns: u64,
    },
    Read(ObjectRef),
    /// A read from a peer that is not recorded, which lasts a window.
    Receive(ObjectRef),
    Write(ObjectRef),
    Change(ObjectRef, Change),
    Connect(ObjectRef),
    Accept(ObjectRef),
}

/// One call by one process, at a time on the boot clock.
pub struct Step {
    pub time: u64,
    pub activity: Activity,
    pub process: Process,
    pub call: Call,
}

/// The pending steps, and the clock and random numbers with which activities write more.
pub struct Script {
    /// The time of the next call. Each call advances it; set it back to make things happen
    /// concurrently.
    pub now: u64,
    pub random: Rng,
    /// The activity to which new steps belong.
    pub activity: Activity,
    steps: BinaryHeap<Step>,
}

impl Script {
    pub fn new(seed: u64, now: u64) -> Self {
        let random = Rng::with_seed(seed);
        Self { now, random, activity: Activity::Boot, steps: BinaryHeap::new() }
    }

    pub fn pending_steps(&self) -> u64 {
        self.steps.len() as u64
    }

    /// Removes and returns the earliest step, if that comes before `time`.
    pub fn take_before(&mut self, time: u64) -> Option<Step> {
        if self.steps.peek()?.time < time { self.steps.pop() } else { None }
    }

    /// Advances the clock by a random duration with this mean.
    pub fn pause(&mut self, mean_ns: u64) {
        self.now += self.random.around(mean_ns);
    }

    pub fn call(&mut self, process: Process, call: Call) {
        self.steps.push(Step { time: self.now, activity: self.activity, process, call });
        self.pause(30 * MICROSECOND);
    }

    /// Makes an object with a random key. This adds no step.
    pub fn object(&mut self, kind: ObjectKind) -> ObjectRef {
        Object::new(self.random.u64(..), kind)
    }

    pub fn tcp(&mut self, local: SocketAddr, remote: SocketAddr) -> ObjectRef {
        self.object(ObjectKind::Tcp { local, remote })
    }

    fn new_process_key(&mut self) -> Process {
        Process(key(self.random.u64(..), KeyKind::Process))
    }

    pub fn fork(&mut self, parent: Process) -> Process {
        let child = self.new_process_key();
        let took_ns = self.random.around(150 * MICROSECOND);
        self.now += took_ns;
        self.call(parent, Call::Fork { child, took_ns });
        child
    }

    pub fn exec(&mut self, previous: Option<Process>, program: Program) -> Process {
        let image = self.new_process_key();
        self.pause(600 * MICROSECOND);
        self.call(image, Call::Exec { previous, program: Rc::new(program) });
        image
    }

    /// Ends a process, which now and then fails with exit code 1.
    pub fn exit(&mut self, process: Process) {
        let status = if self.random.chance(3) { 1 << 8 } else { 0 };
        self.pause(200 * MICROSECOND);
        self.call(process, Call::Exit(status));
    }

    pub fn map(&mut self, process: Process, file: &ObjectRef, is_library: bool) {
        let took_ns = self.random.around(6 * MICROSECOND);
        self.call(process, Call::Map { file: file.clone(), is_library, took_ns });
        self.now += 3 * took_ns;
    }

    pub fn unmap(&mut self, process: Process, file: &ObjectRef) {
        let took_ns = self.random.around(12 * MICROSECOND);
        self.call(process, Call::Unmap { file: file.clone(), took_ns });
        self.now += took_ns;
    }

    pub fn read(&mut self, process: Process, object: &ObjectRef) {
        self.call(process, Call::Read(object.clone()));
    }

    pub fn receive(&mut self, process: Process, connection: &ObjectRef) {
        self.call(process, Call::Receive(connection.clone()));
    }

    pub fn write(&mut self, process: Process, object: &ObjectRef) {
        self.call(process, Call::Write(object.clone()));
    }

    pub fn create(&mut self, process: Process, path: String) -> ObjectRef {
        let file = self.object(ObjectKind::File(path));
        self.call(process, Call::Change(file.clone(), Change::Create));
        file
    }

    /// Creates a file and writes to it.
    pub fn save(&mut self, process: Process, path: String) -> ObjectRef {
        let file = self.create(process, path);
        self.write(process, &file);
        file
    }

    /// Truncates a file and writes to it.
    pub fn rewrite(&mut self, process: Process, file: &ObjectRef) {
        self.call(process, Call::Change(file.clone(), Change::Truncate));
        self.write(process, file);
    }

    pub fn delete(&mut self, process: Process, file: &ObjectRef) {
        self.call(process, Call::Change(file.clone(), Change::Unlink));
    }

    pub fn connect(&mut self, process: Process, connection: &ObjectRef) {
        self.call(process, Call::Connect(connection.clone()));
    }

    pub fn accept(&mut self, process: Process, connection: &ObjectRef) {
        self.call(process, Call::Accept(connection.clone()));
    }
}

/// Steps are in reverse order of time, so that the max-heap yields the earliest first.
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
