//! Writes records as the BPF programs do: each key is described once in a window in which it is used.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use backtrail_event::wire::Tag;

use super::WINDOW_NS;
use super::encode::Frame;
use super::lanes::Lanes;
use super::object::{Credentials, Handle, Program, Shape};
use super::script::Process;

const ALL_CAPABILITIES: u64 = 0x1ff_ffff_ffff;
const NAMESPACES: [u64; 6] =
    [4026531841, 4026531840, 4026531836, 4026531837, 4026531839, 4026531838];

#[derive(Clone)]
pub struct Producer {
    pub key: Process,
    pub pid: u32,
    pub program: Rc<Program>,
    pub credentials: Rc<Credentials>,
    /// The last one in which its image and context were recorded.
    pub window: Option<u64>,
}

pub struct Recorder {
    lanes: Lanes,
    now: u64,
}

impl Recorder {
    pub fn new(lanes: Lanes) -> Self {
        Self { lanes, now: 0 }
    }

    pub fn advance(&mut self, now: u64) -> io::Result<()> {
        self.now = now;
        self.lanes.advance(now)
    }

    /// Returns the number of records.
    pub fn finish(self, time: u64) -> io::Result<u64> {
        self.lanes.finish(time)
    }

    pub fn fork(&mut self, parent: &mut Producer, child: Process, pid: u32, took_ns: u64) {
        self.introduce(parent);
        let uid = parent.credentials.uid;
        self.record(parent, Tag::Fork).word(child.0).int(took_ns).owner(pid, uid);
    }

    pub fn exec(&mut self, image: &mut Producer, previous: Option<Process>) {
        if !self.introduce(image) {
            self.image(image);
        }
        self.record(image, Tag::Exec).word(previous.map_or(0, |key| key.0)).raw(&[0]);
        let exe = &image.program.exe;
        if !exe.is_hashed.replace(true) {
            self.lanes.digest(self.now, exe.key, stamp(exe));
        }
    }

    pub fn exit(&mut self, process: &mut Producer, status: u32) {
        self.introduce(process);
        self.record(process, Tag::Exit).int(status.into());
    }

    pub fn change_credentials(&mut self, process: &mut Producer, credentials: Rc<Credentials>) {
        process.credentials = credentials;
        if !self.introduce(process) {
            self.context(process);
        }
    }

    pub fn map(
        &mut self,
        process: &mut Producer,
        file: &Handle,
        range: &Range<u64>,
        (delay_ns, took_ns): (u64, u64),
    ) {
        self.introduce(process);
        self.describe(process, file);
        let frame = self.lanes.record(process.key, Tag::Map, self.now + delay_ns);
        frame.word(file.key).int(took_ns).range(range).raw(&[0]);
    }

    pub fn unmap(&mut self, process: &mut Producer, range: &Range<u64>, took_ns: u64) {
        self.introduce(process);
        self.record(process, Tag::Unmap).int(took_ns).range(range);
    }

    /// Starts a record whose first field is the object's key.
    pub fn flow(&mut self, process: &mut Producer, tag: Tag, object: &Handle) -> &mut Frame {
        self.introduce(process);
        self.describe(process, object);
        self.record(process, tag).word(object.key)
    }

    fn record(&mut self, process: &Producer, tag: Tag) -> &mut Frame {
        self.lanes.record(process.key, tag, self.now)
    }

    /// False if this window has seen the process already.
    fn introduce(&mut self, process: &mut Producer) -> bool {
        let window = self.now / WINDOW_NS;
        let is_due = process.window.replace(window) != Some(window);
        if is_due {
            self.context(process);
            self.image(process);
        }
        is_due
    }

    fn image(&mut self, process: &Producer) {
        let Program { exe, cwd, argv } = &*process.program;
        let frame = self.record(process, Tag::Image).owner(process.pid, process.credentials.uid);
        frame.word(exe.key).word(stamp(exe)).int(exe.inode()).path(exe.path()).path(cwd);
        frame.int(argv.iter().map(|argument| argument.len() as u64 + 1).sum());
        for argument in argv {
            frame.text(argument);
        }
        frame.raw(&[0]);
    }

    fn context(&mut self, process: &Producer) {
        let Credentials { uid, login, ref cgroup } = *process.credentials;
        let (login_uid, session) = login.unwrap_or((u32::MAX, u32::MAX));
        let (uid, capabilities) = (uid.into(), if uid == 0 { ALL_CAPABILITIES } else { 0 });
        let frame = self.record(process, Tag::Context);
        let ids = [uid, uid, uid, capabilities, login_uid.into(), session.into()];
        for number in ids.into_iter().chain(NAMESPACES) {
            frame.int(number);
        }
        frame.path(cgroup).path("/");
    }

    fn describe(&mut self, process: &Producer, object: &Handle) {
        let window = Some(self.now / WINDOW_NS);
        if object.window.replace(window) == window {
            return;
        }
        match object.shape {
            Shape::File(_) | Shape::Pipe => {
                let frame = self.record(process, Tag::File).word(object.key);
                frame.int(object.inode()).path(object.path());
            }
            Shape::Tcp { local, remote } => {
                self.record(process, Tag::Tcp).word(object.key).endpoint(local).endpoint(remote);
            }
            Shape::Unix(name) => {
                let frame = self.record(process, Tag::Unix).word(object.key);
                frame.int(name.len() as u64 + 1).text(name);
            }
        }
    }
}

fn stamp(exe: &Handle) -> u64 {
    exe.key.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
