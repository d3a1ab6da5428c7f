//! The simulated kernel, which plays a script's steps. It tracks the live processes, and decides
//! which records and which edges each call gives.
//!
//! A *step* is one call by one process. A process *image* is a process between two execs, and the
//! log refers to it by a 64-bit *key*. The `Recorder` writes the records, and the `Model` keeps the
//! graph that they should give.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use backtrail_event::wire::{Change, Tag};

use super::activity::Activity;
use super::graph::{Model, NodeId, Sink};
use super::object::{Credentials, ObjectKind, ObjectRef, Program};
use super::recorder::{Producer, Recorder};
use super::script::{Call, Process, Step};
use super::time::{MILLISECOND, WINDOW_NS};

/// The pids that are handed out. After the last one, allocation wraps to the first.
const PIDS: Range<u32> = 300..32_768;
/// The pid after which allocation begins. It is high, so that pids wrap in a small log too.
const FIRST_PID: u32 = 30_000;
const PAGE_BYTES: u64 = 4096;

/// A memory mapping of a file. Its edge is added when the mapping ends.
#[derive(Clone)]
struct Mapping {
    file: ObjectRef,
    since: u64,
    range: Range<u64>,
}

/// The state of a process image that has not yet ended.
struct LiveProcess {
    producer: Producer,
    node: NodeId,
    mappings: Vec<Mapping>,
    /// The address below which the next mapping goes.
    lowest_address: u64,
}

pub struct Kernel<'a, S> {
    pub recorder: Recorder,
    pub model: Model<'a, S>,
    live: HashMap<Process, LiveProcess>,
    is_pid_taken: Vec<bool>,
    last_pid: u32,
    now: u64,
}

impl<'a, S: Sink> Kernel<'a, S> {
    pub fn new(recorder: Recorder, model: Model<'a, S>) -> Self {
        let is_pid_taken = vec![false; PIDS.end as usize];
        Self { recorder, model, live: HashMap::new(), is_pid_taken, last_pid: FIRST_PID, now: 0 }
    }

    pub fn play(&mut self, step: Step) -> io::Result<()> {
        let Step { time, activity, process, call } = step;
        // No two steps share an instant, so no two edges are the same.
        self.now = time.max(self.now + 1);
        self.model.activity = activity;
        self.recorder.advance(self.now)?;
        match call {
            Call::Fork { child, took_ns } => self.fork(process, child, took_ns),
            Call::Exec { previous, program } => self.exec(process, previous, program),
            Call::Exit(status) => self.exit(process, status),
            call => self.use_object(process, call),
        }
    }

    /// Ends the daemons, so that the log has no gap. Returns the time at which the log ends.
    pub fn shut_down(&mut self) -> io::Result<u64> {
        let mut remaining: Vec<_> = self.live.keys().copied().collect();
        remaining.sort_unstable();
        for process in remaining {
            let time = self.now + MILLISECOND;
            self.play(Step { time, activity: Activity::Boot, process, call: Call::Exit(0) })?;
        }
        Ok(self.now + MILLISECOND)
    }

    fn allocate_pid(&mut self) -> u32 {
        let mut candidates = (self.last_pid + 1..PIDS.end).chain(PIDS);
        self.last_pid = candidates.find(|&pid| !self.is_pid_taken[pid as usize]).expect("a pid");
        self.is_pid_taken[self.last_pid as usize] = true;
        self.last_pid
    }

    fn fork(&mut self, parent: Process, key: Process, took_ns: u64) -> io::Result<()> {
        let pid = self.allocate_pid();
        let now = self.now;
        let parent = self.live.get_mut(&parent).expect("a live parent");
        self.recorder.fork(&mut parent.producer, key, pid, took_ns);
        let producer = Producer { key, pid, ..parent.producer.clone() };
        let node = self.model.add_process(&producer.program, pid, now)?;
        self.model.add_edge(parent.node, node, "fork", now..=now)?;
        self.model.run_as(node, producer.credentials.uid, now)?;
        let mappings =
            parent.mappings.iter().map(|mapping| Mapping { since: now, ..mapping.clone() });
        let child = LiveProcess { producer, node, mappings: mappings.collect(), ..*parent };
        self.live.insert(key, child);
        Ok(())
    }

    /// Starts the image `key`. Only the first process, init, has no previous image.
    fn exec(
        &mut self,
        key: Process,
        previous_key: Option<Process>,
        program: Rc<Program>,
    ) -> io::Result<()> {
        let now = self.now;
        let previous = previous_key.map(|previous_key| self.end_image(previous_key)).transpose()?;
        let mut producer = match &previous {
            Some(previous) => Producer { key, program, ..previous.producer.clone() },
            None => {
                let init = Credentials { uid: 0, login: None, cgroup: "/init.scope".to_owned() };
                Producer { key, pid: 1, program, credentials: Rc::new(init), window: None }
            }
        };
        self.recorder.exec(&mut producer, previous_key);
        let node = self.model.add_process(&producer.program, producer.pid, now)?;
        if let Some(previous) = previous {
            self.model.add_edge(previous.node, node, "exec", now..=now)?;
        }
        self.model.add_input(node, &producer.program.exe, "exec", now..=now)?;
        self.model.run_as(node, producer.credentials.uid, now)?;
        // The key's random bits stand in for address space randomisation.
        let lowest_address = 0x7f00_0000_0000 + (key.0 >> 36) * PAGE_BYTES;
        self.live.insert(key, LiveProcess { producer, node, mappings: Vec::new(), lowest_address });
        Ok(())
    }

    fn exit(&mut self, process: Process, status: u32) -> io::Result<()> {
        let mut producer = self.end_image(process)?.producer;
        self.recorder.exit(&mut producer, status);
        self.is_pid_taken[producer.pid as usize] = false;
        Ok(())
    }

    /// Ends a process image and its mappings, at an exec or an exit, and returns its last state.
    fn end_image(&mut self, process: Process) -> io::Result<LiveProcess> {
        let live = self.live.remove(&process).expect("a live process");
        for Mapping { file, since, .. } in &live.mappings {
            self.model.add_input(live.node, file, "map", *since..=self.now)?;
        }
        self.model.end_node(live.node, self.now)?;
        Ok(live)
    }

    /// Plays any call that neither starts nor ends a process image.
    fn use_object(&mut self, process: Process, call: Call) -> io::Result<()> {
        let LiveProcess { producer, node, mappings, lowest_address } =
            self.live.get_mut(&process).expect("a live process");
        let node = *node;
        let now = self.now;
        let recorder = &mut self.recorder;
        let model = &mut self.model;
        let is_socket = |object: &ObjectRef| {
            matches!(object.kind, ObjectKind::Tcp { .. } | ObjectKind::Unix(_))
        };
        match call {
            Call::SetCredentials(credentials) => {
                if credentials.uid != producer.credentials.uid {
                    model.run_as(node, credentials.uid, now)?;
                }
                recorder.change_credentials(producer, credentials);
            }
            Call::Map { file, is_library, took_ns } => {
                // The size is made up from the file's key, so it is the same for each mapping.
                let len = 2 * PAGE_BYTES + (file.key >> 8) % (500 * PAGE_BYTES);
                *lowest_address -= len.next_multiple_of(PAGE_BYTES);
                let range = *lowest_address..*lowest_address + len;
                recorder.map(producer, &file, &range, 0, took_ns);
                // The loader maps a library's data over the end of its first mapping.
                if is_library {
                    let data = (range.end / PAGE_BYTES - 1) * PAGE_BYTES..range.end;
                    recorder.map(producer, &file, &data, 2 * took_ns, took_ns);
                }
                mappings.push(Mapping { file, since: now, range });
            }
            Call::Unmap { file, took_ns } => {
                let index = mappings.iter().position(|mapping| mapping.file.key == file.key);
                let Mapping { since, range, .. } = mappings.swap_remove(index.expect("a mapping"));
                recorder.unmap(producer, &range, took_ns);
                model.add_input(node, &file, "map", since..=now + took_ns)?;
            }
            Call::Read(object) => {
                recorder.flow(producer, Tag::Read, &object);
                let op = if is_socket(&object) { "receive" } else { "read" };
                model.add_input(node, &object, op, now..=now)?;
            }
            Call::Receive(connection) => {
                recorder.flow(producer, Tag::ReadSpan, &connection).int(WINDOW_NS);
                model.add_input(node, &connection, "receive", now..=now + WINDOW_NS)?;
            }
            Call::Write(object) => {
                recorder.flow(producer, Tag::Write, &object);
                let op = if is_socket(&object) { "send" } else { "write" };
                model.add_output(node, &object, op, now)?;
            }
            Call::Change(file, change) => {
                let (op, is_emptied) = match change {
                    Change::Create => ("create", true),
                    Change::Truncate => ("truncate", true),
                    Change::Unlink => ("unlink", false),
                    _ => unreachable!("no activity does {change:?}"),
                };
                if is_emptied {
                    // This has the recorder describe the file again.
                    file.window.set(None);
                    model.start_version(&file, Some(now))?;
                }
                recorder.flow(producer, Tag::Change, &file).raw(&[change as u8, is_emptied.into()]);
                model.add_output(node, &file, op, now)?;
            }
            Call::Connect(connection) => {
                recorder.flow(producer, Tag::Connect, &connection);
                model.start_version(&connection, Some(now))?;
                model.add_output(node, &connection, "connect", now)?;
            }
            Call::Accept(connection) => {
                recorder.flow(producer, Tag::Accept, &connection);
                if connection.node.get().is_none() {
                    model.start_version(&connection, Some(now))?;
                }
                model.add_input(node, &connection, "accept", now..=now)?;
            }
            Call::Fork { .. } | Call::Exec { .. } | Call::Exit(_) => unreachable!("played above"),
        }
        Ok(())
    }
}
