//! Plays steps: keeps the live processes, and says which records and edges each call gives.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use backtrail_event::wire::{Change, Tag};

use super::graph::{Model, NodeId, Sink};
use super::object::{Credentials, Handle, Program, Shape};
use super::recorder::{Producer, Recorder};
use super::script::{Call, MILLISECOND, Process, Step};
use super::{Activity, WINDOW_NS};

/// Where pids wrap to, and at.
const PIDS: Range<u32> = 300..32_768;
/// High, so that pids wrap in a small log too.
const FIRST_PID: u32 = 30_000;
const PAGE: u64 = 4096;

#[derive(Clone)]
struct Mapping {
    file: Handle,
    since: u64,
    range: Range<u64>,
}

struct Live {
    producer: Producer,
    node: NodeId,
    mappings: Vec<Mapping>,
    lowest_address: u64,
}

pub struct Kernel<'a, S> {
    pub recorder: Recorder,
    pub model: Model<'a, S>,
    live: HashMap<Process, Live>,
    is_pid_taken: Vec<bool>,
    last_pid: u32,
    now: u64,
}

impl<'a, S: Sink> Kernel<'a, S> {
    pub fn new(recorder: Recorder, model: Model<'a, S>) -> Self {
        let is_pid_taken = vec![false; PIDS.end as usize];
        Self { recorder, model, live: HashMap::new(), is_pid_taken, last_pid: FIRST_PID, now: 0 }
    }

    pub fn play(&mut self, Step { time, activity, process, call }: Step) -> io::Result<()> {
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

    /// Ends the daemons, so that the log has no gap. Returns the time at which all is over.
    pub fn shut_down(&mut self) -> io::Result<u64> {
        let mut left = Vec::from_iter(self.live.keys().copied());
        left.sort_unstable();
        for process in left {
            let (time, activity) = (self.now + MILLISECOND, Activity::Boot);
            self.play(Step { time, activity, process, call: Call::Exit(0) })?;
        }
        Ok(self.now + MILLISECOND)
    }

    fn free_pid(&mut self) -> u32 {
        let mut candidates = (self.last_pid + 1..PIDS.end).chain(PIDS);
        self.last_pid = candidates.find(|&pid| !self.is_pid_taken[pid as usize]).expect("a pid");
        self.is_pid_taken[self.last_pid as usize] = true;
        self.last_pid
    }

    fn fork(&mut self, parent: Process, key: Process, took_ns: u64) -> io::Result<()> {
        let (pid, now) = (self.free_pid(), self.now);
        let parent = self.live.get_mut(&parent).expect("a live parent");
        self.recorder.fork(&mut parent.producer, key, pid, took_ns);
        let producer = Producer { key, pid, ..parent.producer.clone() };
        let node = self.model.process(&producer.program, pid, now)?;
        self.model.edge((parent.node, node), "fork", (now, now))?;
        self.model.run_as(node, producer.credentials.uid, now)?;
        let mappings = parent.mappings.iter().map(|m| Mapping { since: now, ..m.clone() });
        let child = Live { producer, node, mappings: mappings.collect(), ..*parent };
        self.live.insert(key, child);
        Ok(())
    }

    fn exec(&mut self, key: Process, old: Option<Process>, program: Rc<Program>) -> io::Result<()> {
        let (now, before) = (self.now, old.map(|old| self.remove(old)).transpose()?);
        let mut producer = match &before {
            Some(before) => Producer { key, program, ..before.producer.clone() },
            None => {
                let init = Credentials { uid: 0, login: None, cgroup: "/init.scope".to_owned() };
                Producer { key, pid: 1, program, credentials: Rc::new(init), window: None }
            }
        };
        self.recorder.exec(&mut producer, old);
        let node = self.model.process(&producer.program, producer.pid, now)?;
        if let Some(before) = before {
            self.model.edge((before.node, node), "exec", (now, now))?;
        }
        self.model.input(node, &producer.program.exe, "exec", (now, now))?;
        self.model.run_as(node, producer.credentials.uid, now)?;
        let lowest_address = 0x7f00_0000_0000 + (key.0 >> 36) * PAGE;
        self.live.insert(key, Live { producer, node, mappings: Vec::new(), lowest_address });
        Ok(())
    }

    fn exit(&mut self, process: Process, status: u32) -> io::Result<()> {
        let mut producer = self.remove(process)?.producer;
        self.recorder.exit(&mut producer, status);
        self.is_pid_taken[producer.pid as usize] = false;
        Ok(())
    }

    fn remove(&mut self, process: Process) -> io::Result<Live> {
        let live = self.live.remove(&process).expect("a live process");
        for Mapping { file, since, .. } in &live.mappings {
            self.model.input(live.node, file, "map", (*since, self.now))?;
        }
        self.model.end(live.node, self.now)?;
        Ok(live)
    }

    fn use_object(&mut self, process: Process, call: Call) -> io::Result<()> {
        let Live { producer, node, mappings, lowest_address } =
            self.live.get_mut(&process).expect("a live process");
        let (recorder, model, node, now) = (&mut self.recorder, &mut self.model, *node, self.now);
        let is_socket =
            |object: &Handle| matches!(object.shape, Shape::Tcp { .. } | Shape::Unix(_));
        match call {
            Call::Become(credentials) => {
                if credentials.uid != producer.credentials.uid {
                    model.run_as(node, credentials.uid, now)?;
                }
                recorder.change_credentials(producer, credentials);
            }
            Call::Map { file, is_library, took_ns } => {
                let len = 2 * PAGE + (file.key >> 8) % (500 * PAGE);
                *lowest_address -= len.next_multiple_of(PAGE);
                let range = *lowest_address..*lowest_address + len;
                recorder.map(producer, &file, &range, (0, took_ns));
                // The loader maps a library's data over the end of its first mapping.
                if is_library {
                    let data = (range.end / PAGE - 1) * PAGE..range.end;
                    recorder.map(producer, &file, &data, (2 * took_ns, took_ns));
                }
                mappings.push(Mapping { file, since: now, range });
            }
            Call::Unmap { file, took_ns } => {
                let index = mappings.iter().position(|mapping| mapping.file.key == file.key);
                let Mapping { since, range, .. } = mappings.swap_remove(index.expect("a mapping"));
                recorder.unmap(producer, &range, took_ns);
                model.input(node, &file, "map", (since, now + took_ns))?;
            }
            Call::Read(object) => {
                recorder.flow(producer, Tag::Read, &object);
                let op = if is_socket(&object) { "receive" } else { "read" };
                model.input(node, &object, op, (now, now))?;
            }
            Call::Receive(connection) => {
                recorder.flow(producer, Tag::ReadSpan, &connection).int(WINDOW_NS);
                model.input(node, &connection, "receive", (now, now + WINDOW_NS))?;
            }
            Call::Write(object) => {
                recorder.flow(producer, Tag::Write, &object);
                let op = if is_socket(&object) { "send" } else { "write" };
                model.output(node, &object, op, now)?;
            }
            Call::Change(file, change) => {
                let (op, is_emptied) = match change {
                    Change::Create => ("create", true),
                    Change::Truncate => ("truncate", true),
                    Change::Unlink => ("unlink", false),
                    _ => unreachable!("no activity does {change:?}"),
                };
                if is_emptied {
                    file.window.set(None);
                    model.give_birth(&file, Some(now))?;
                }
                recorder.flow(producer, Tag::Change, &file).raw(&[change as u8, is_emptied.into()]);
                model.output(node, &file, op, now)?;
            }
            Call::Connect(connection) => {
                recorder.flow(producer, Tag::Connect, &connection);
                model.give_birth(&connection, Some(now))?;
                model.output(node, &connection, "connect", now)?;
            }
            Call::Accept(connection) => {
                recorder.flow(producer, Tag::Accept, &connection);
                if connection.node.get().is_none() {
                    model.give_birth(&connection, Some(now))?;
                }
                model.input(node, &connection, "accept", (now, now))?;
            }
            Call::Fork { .. } | Call::Exec { .. } | Call::Exit(_) => unreachable!("played above"),
        }
        Ok(())
    }
}
