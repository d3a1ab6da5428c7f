//! Writes records as the BPF programs do. Each process and object is described once in each window
//! in which it is used, ahead of the record that uses it.
//!
//! A *window* is a period of `WINDOW_NS`, and a *key* is the 64-bit id by which records refer to a
//! process or object. An *image* is a process between two execs, and its *context* is its
//! credentials, namespaces and cgroups. `docs/log-format.md` lists each record's fields.

use std::io;
use std::ops::Range;
use std::rc::Rc;

use backtrail_event::wire::Tag;

use super::cpu_buffers::CpuBuffers;
use super::encode::Frame;
use super::object::{Credentials, Login, ObjectKind, ObjectRef, Program};
use super::script::Process;
use super::time::WINDOW_NS;

const ALL_CAPABILITIES: u64 = 0x1ff_ffff_ffff;
const NO_LOGIN: Login = Login { uid: u32::MAX, session: u32::MAX };
/// The inode numbers of a host's initial namespaces.
const NAMESPACES: [u64; 6] =
    [4026531841, 4026531840, 4026531836, 4026531837, 4026531839, 4026531838];

/// A process image, as the producer of records.
#[derive(Clone)]
pub struct Producer {
    pub key: Process,
    pub pid: u32,
    pub program: Rc<Program>,
    pub credentials: Rc<Credentials>,
    /// The number of the last window in which the image and its context were recorded.
    pub window: Option<u64>,
}

/// Turns calls into records. A call's `took_ns` is how long the call lasted.
pub struct Recorder {
    cpu_buffers: CpuBuffers,
    now: u64,
}

impl Recorder {
    pub fn new(cpu_buffers: CpuBuffers) -> Self {
        Self { cpu_buffers, now: 0 }
    }

    pub fn advance(&mut self, now: u64) -> io::Result<()> {
        self.now = now;
        self.cpu_buffers.advance(now)
    }

    /// Ends the log at `time`, and returns the number of records.
    pub fn finish(self, time: u64) -> io::Result<u64> {
        self.cpu_buffers.finish(time)
    }

    pub fn fork(&mut self, parent: &mut Producer, child: Process, pid: u32, took_ns: u64) {
        self.describe_process(parent);
        let uid = parent.credentials.uid;
        self.record(parent, Tag::Fork).word(child.0).int(took_ns).owner(pid, uid);
    }

    pub fn exec(&mut self, image: &mut Producer, previous: Option<Process>) {
        if !self.describe_process(image) {
            self.record_image(image);
        }
        // The zero byte is the empty name of a script.
        self.record(image, Tag::Exec).word(previous.map_or(0, |key| key.0)).raw(&[0]);
        let exe = &image.program.exe;
        if !exe.is_hashed.replace(true) {
            self.cpu_buffers.digest(self.now, exe.key, content_stamp(exe));
        }
    }

    pub fn exit(&mut self, process: &mut Producer, status: u32) {
        self.describe_process(process);
        self.record(process, Tag::Exit).int(status.into());
    }

    pub fn change_credentials(&mut self, process: &mut Producer, credentials: Rc<Credentials>) {
        process.credentials = credentials;
        if !self.describe_process(process) {
            self.record_context(process);
        }
    }

    /// Records a mapping that begins `delay_ns` after the current time.
    pub fn map(
        &mut self,
        process: &mut Producer,
        file: &ObjectRef,
        range: &Range<u64>,
        delay_ns: u64,
        took_ns: u64,
    ) {
        self.describe_process(process);
        self.describe_object(process, file);
        let frame = self.cpu_buffers.record(process.key, Tag::Map, self.now + delay_ns);
        // The zero byte says that the mapping cannot write.
        frame.word(file.key).int(took_ns).range(range).raw(&[0]);
    }

    pub fn unmap(&mut self, process: &mut Producer, range: &Range<u64>, took_ns: u64) {
        self.describe_process(process);
        self.record(process, Tag::Unmap).int(took_ns).range(range);
    }

    /// Starts a record whose first field is the object's key.
    pub fn flow(&mut self, process: &mut Producer, tag: Tag, object: &ObjectRef) -> &mut Frame {
        self.describe_process(process);
        self.describe_object(process, object);
        self.record(process, tag).word(object.key)
    }

    fn record(&mut self, process: &Producer, tag: Tag) -> &mut Frame {
        self.cpu_buffers.record(process.key, tag, self.now)
    }

    /// Records the process's context and image, unless this window has them already. Returns
    /// whether it recorded them.
    fn describe_process(&mut self, process: &mut Producer) -> bool {
        let window = self.now / WINDOW_NS;
        let is_due = process.window.replace(window) != Some(window);
        if is_due {
            self.record_context(process);
            self.record_image(process);
        }
        is_due
    }

    fn record_image(&mut self, process: &Producer) {
        let Program { exe, cwd, argv } = &*process.program;
        let frame = self.record(process, Tag::Image).owner(process.pid, process.credentials.uid);
        frame.word(exe.key).word(content_stamp(exe)).int(exe.inode()).path(exe.path()).path(cwd);
        frame.int(argv.iter().map(|argument| argument.len() as u64 + 1).sum());
        for argument in argv {
            frame.text(argument);
        }
        // The arguments are not cut.
        frame.raw(&[0]);
    }

    fn record_context(&mut self, process: &Producer) {
        let Credentials { uid, login, ref cgroup } = *process.credentials;
        let login = login.unwrap_or(NO_LOGIN);
        let capabilities = if uid == 0 { ALL_CAPABILITIES } else { 0 };
        let uid = u64::from(uid);
        let frame = self.record(process, Tag::Context);
        // The first three are the effective uid, the real uid and the gid.
        let ids = [uid, uid, uid, capabilities, login.uid.into(), login.session.into()];
        for number in ids.into_iter().chain(NAMESPACES) {
            frame.int(number);
        }
        frame.path(cgroup).path("/");
    }

    /// Records what the object's key stands for, unless this window has that already.
    fn describe_object(&mut self, process: &Producer, object: &ObjectRef) {
        let window = Some(self.now / WINDOW_NS);
        if object.window.replace(window) == window {
            return;
        }
        match object.kind {
            ObjectKind::File(_) | ObjectKind::Pipe => {
                let frame = self.record(process, Tag::File).word(object.key);
                frame.int(object.inode()).path(object.path());
            }
            ObjectKind::Tcp { local, remote } => {
                self.record(process, Tag::Tcp).word(object.key).endpoint(local).endpoint(remote);
            }
            ObjectKind::Unix(name) => {
                let frame = self.record(process, Tag::Unix).word(object.key);
                frame.int(name.len() as u64 + 1).text(name);
            }
        }
    }
}

/// Makes up the stamp that identifies an executable's content.
fn content_stamp(exe: &ObjectRef) -> u64 {
    // The factor, 2^64 divided by the golden ratio, only scatters the bits.
    exe.key.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
