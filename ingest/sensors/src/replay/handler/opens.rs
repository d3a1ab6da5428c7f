//! Handles opens, and decides what kind of object a path led to: a file, directory, device or pipe.
//!
//! A *key* is the hash by which Backtrail's events refer to a process or an object. An *inert*
//! object is one through which nothing flows.

use backtrail_event::{Change, EventKind, Hint, Key, KeyKind};

use super::EventHandler;
use super::paths::normalize;
use crate::linux::*;
use crate::replay::keys::{inode_key, key_from_bytes, key_from_numbers};
use crate::replay::state::{Descriptor, FlowKeys, Object};
use crate::{DeviceNumber, Inode, NameType, PathItem};

/// The major number of the memory devices, such as `/dev/null`.
const MEM_MAJOR: u32 = 1;
/// The major number of `/dev/tty` and `/dev/ptmx`, which are another terminal to each session.
const TTYAUX_MAJOR: u32 = 5;
/// The devices that pass no data from one process to another, by minor number and by path.
const INERT_DEVICES: [(u32, &[u8]); 5] = [
    (3, b"/dev/null"),
    (5, b"/dev/zero"),
    (7, b"/dev/full"),
    (8, b"/dev/random"),
    (9, b"/dev/urandom"),
];

/// A device is recognised by its number, or by its path if the sensor gives no number.
fn is_inert_device(item: &PathItem) -> bool {
    match item.rdev.major {
        MEM_MAJOR if item.file_type() == S_IFCHR => {
            INERT_DEVICES.iter().any(|(minor, _)| *minor == item.rdev.minor)
        }
        0 => INERT_DEVICES.iter().any(|(_, path)| *path == item.name),
        _ => false,
    }
}

/// Whether character devices with this major number are consoles, serial ports or pseudoterminals.
fn is_terminal(major: u32) -> bool {
    matches!(major, 4 | TTYAUX_MAJOR | 136..=143)
}

impl EventHandler<'_> {
    /// Handles an open that returned `new_fd`. A relative path starts in `dir_fd`.
    pub(super) fn open(&mut self, dir_fd: i32, flags: u32, new_fd: i32) {
        let Some(item) = self.event.non_parent_paths().next_back() else {
            // The log does not say what was opened, only that the old descriptor is gone.
            self.close(new_fd);
            return;
        };
        let allows_io = flags & O_PATH == 0;
        let can_read = allows_io && flags & O_ACCMODE != O_WRONLY;
        let can_write = allows_io && flags & O_ACCMODE != O_RDONLY;
        let object = if flags & O_TMPFILE != 0 {
            Object::with_key(self.create_unnamed_file("(temporary file)", item.inode))
        } else {
            self.open_named(dir_fd, item, flags, can_write)
        };
        let is_cloexec = flags & O_CLOEXEC != 0;
        self.add_descriptor(new_fd, Descriptor { object, can_read, can_write, is_cloexec });
    }

    /// Resolves the object of an open, and emits its creation or truncation.
    fn open_named(&mut self, dir_fd: i32, item: &PathItem, flags: u32, can_write: bool) -> Object {
        // Some kernels say of any open with `O_CREAT` that it created its file.
        let existed = |inode| {
            flags & O_EXCL == 0
                && self
                    .host
                    .files
                    .leads_to(self.path_key(&self.path_arg(dir_fd, &item.name)), inode)
        };
        let is_created = item.name_type == NameType::Create && !item.inode.is_some_and(existed);
        if is_created && let Some(inode) = item.inode {
            let key = self.host.new_key(KeyKind::File);
            self.host.files.create(inode, key);
        }
        let object = self.resolve_object(dir_fd, item);
        let is_truncated = flags & O_TRUNC != 0 && can_write;
        if (is_created || is_truncated)
            && let Some(FlowKeys { read: key, .. }) = object.keys()
            && key.kind() == Some(KeyKind::File)
        {
            let change = if is_created { Change::Create } else { Change::Truncate };
            self.emit(EventKind::Change { key, change, is_emptied: true });
        }
        object
    }

    pub(super) fn memfd_create(&mut self, new_fd: i32, is_cloexec: bool) {
        let inode = self.event.paths.first().and_then(|item| item.inode);
        let object = Object::with_key(self.create_unnamed_file("(memfd)", inode));
        self.add_descriptor(new_fd, Descriptor::read_write(object, is_cloexec));
    }

    fn create_unnamed_file(&mut self, label: &str, inode: Option<Inode>) -> Key {
        let key = self.host.new_key(KeyKind::File);
        if let Some(inode) = inode {
            self.host.files.create(inode, key);
        }
        self.emit_hint(Hint::Labelled { key, label: label.into() });
        self.emit(EventKind::Change { key, change: Change::Create, is_emptied: true });
        key
    }

    /// Returns the key of the file that an exec or a link named. An empty path, as `AT_EMPTY_PATH`
    /// allows, stands for `dir_fd` itself.
    pub(super) fn resolve_path_or_fd(&mut self, dir_fd: i32, item: &PathItem) -> Option<Key> {
        if item.name.is_empty() {
            if let Some(Descriptor { object: Object::Keyed(keys), .. }) =
                self.process.descriptors.get(dir_fd)
            {
                return Some(keys.read);
            }
            // Without a name or a known descriptor, only an inode can identify the file.
            item.inode?;
        }
        Some(self.resolve_object(dir_fd, item).keys()?.read)
    }

    /// Returns the object that a path led to, and emits its name.
    pub(super) fn resolve_object(&mut self, dir_fd: i32, item: &PathItem) -> Object {
        if let Some(object) = self.resolve_proc_path(&item.name) {
            return object;
        }
        let name = self.path_arg(dir_fd, &item.name);
        let DeviceNumber { major, minor } = item.rdev;
        let keys = match item.file_type() {
            S_IFDIR if name.dir.is_cut => return Object::Directory(None),
            S_IFDIR => return Object::Directory(Some(normalize(&name).into())),
            _ if is_inert_device(item) => return Object::Inert,
            // What is written to a terminal is not what is read from it, so it has two keys.
            S_IFCHR if is_terminal(major) => {
                let session =
                    if major == TTYAUX_MAJOR { self.actor.session.unwrap_or(0) } else { 0 };
                let key = |direction| {
                    let identity = [major, minor, session, direction].map(u64::from);
                    key_from_numbers(KeyKind::Terminal, identity)
                };
                FlowKeys { read: key(0), write: key(1) }
            }
            file_type @ (S_IFCHR | S_IFBLK) if major != 0 => {
                let identity = [file_type, major, minor].map(u64::from);
                FlowKeys::both(key_from_numbers(KeyKind::Device, identity))
            }
            S_IFIFO => FlowKeys::both(match item.inode {
                Some(inode) => inode_key(KeyKind::Pipe, inode),
                None => key_from_bytes(KeyKind::Pipe, &normalize(&name)),
            }),
            _ => return Object::with_key(self.resolve_file(name, item.inode, true)),
        };
        let inode = item.inode.map(|inode| inode.number);
        for key in [keys.read, keys.write] {
            self.emit_hint(Hint::Resolved {
                key,
                inode,
                name: name.clone(),
                follows_symlink: true,
            });
        }
        Object::Keyed(keys)
    }
}
