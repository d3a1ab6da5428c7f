//! Everything that a dump knows about the recorded host, and the events that add to it.
//!
//! These events make no system call. They say what a key stands for, or that records were lost.
//!
//! A *dump* writes a recording as an audit log. The recording names each process and object by a
//! hash, its *key*.

use backtrail_event::{Event, EventKind, Header, Key};

use super::files::Files;
use super::identity::Identity;
use super::lru::LruMap;
use super::paths::absolute_path;
use super::process::Process;
use super::records::RecordWriter;
use super::socket::{Socket, SocketType};

const MAX_PROCESSES: usize = 32_768;
const MAX_SOCKETS: usize = 250_000;

pub(super) struct Host {
    pub records: RecordWriter,
    pub files: Files,
    pub sockets: LruMap<Socket>,
    pub processes: LruMap<Box<Process>>,
}

impl Host {
    pub fn new(header: &Header) -> Self {
        Self {
            records: RecordWriter::new(header),
            files: Files::new(),
            sockets: LruMap::new(MAX_SOCKETS),
            processes: LruMap::new(MAX_PROCESSES),
        }
    }

    /// Learns about new keys from an event that is not due yet. One CPU may use a key just before
    /// another describes it.
    pub fn preview(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Image(image) => {
                self.files.insert_if_new(image.exe, image.inode, &image.path);
                self.processes.get_or_insert_with(event.producer, || {
                    let mut identity = Identity::new(image.ids, &image.path);
                    identity.cwd = absolute_path(&image.cwd);
                    identity.set_proctitle(&image.argv);
                    Process::new(identity)
                });
            }
            EventKind::Arguments { key, argv, .. } => {
                if let Some(process) = self.processes.get_mut(*key) {
                    process.identity.set_proctitle(argv);
                }
            }
            EventKind::File { key, inode, path } => self.files.insert_if_new(*key, *inode, path),
            other => {
                if let Some((key, socket)) = described_socket(other) {
                    self.sockets.get_or_insert_with(key, || socket);
                }
            }
        }
    }

    /// Applies what an event that is due says about a key, or about lost records.
    pub fn update(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Image(image) => {
                self.files.update(image.exe, image.inode, &image.path);
                if let Some(process) = self.processes.get_mut(event.producer) {
                    process.identity.cwd = absolute_path(&image.cwd);
                }
            }
            EventKind::Context(context) => {
                if let Some(process) = self.processes.get_mut(event.producer) {
                    process.identity.credentials = Some(context.as_ref().into());
                }
            }
            EventKind::TargetProcess { key, ids, exe } => {
                self.processes.get_or_insert_with(*key, || Process::new(Identity::new(*ids, exe)));
            }
            EventKind::File { key, inode, path } => self.files.update(*key, *inode, path),
            EventKind::NewObject { key } => self.files.start_new_generation(*key),
            EventKind::Loss { cause, count, .. } => {
                self.records.add_gap(Some(*count), cause.description());
            }
            EventKind::Unknown(_) => {
                self.records.add_gap(Some(1), "a record is from a later release");
            }
            other => {
                if let Some((key, mut socket)) = described_socket(other) {
                    socket.is_connected =
                        self.sockets.peek(key).is_some_and(|old| old.is_connected);
                    self.sockets.insert(key, socket);
                }
            }
        }
    }
}

fn described_socket(event: &EventKind) -> Option<(Key, Socket)> {
    match event {
        EventKind::Tcp { key, endpoints } => {
            Some((*key, Socket::ip(SocketType::Stream, endpoints)))
        }
        EventKind::Udp { key, endpoints, .. } => {
            Some((*key, Socket::ip(SocketType::Datagram, endpoints)))
        }
        EventKind::Unix { key, name } => Some((*key, Socket::unix(name))),
        _ => None,
    }
}
