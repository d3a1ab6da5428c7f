//! From a name that a call looked up to the thing that it found.

use backtrail_event::{Change, EventKind, Hint, Inference, Key, KeyKind, Path, PathArg};

use super::descriptors::{Object, Slot};
use super::files::{inode_key, path_key};
use super::{Host, Turn, key, key_of};
use crate::{AT_FDCWD, Inode, NameType, PathItem, SensorEvent};

pub(super) const O_WRONLY: u32 = 1;
pub(super) const O_RDWR: u32 = 2;
pub(super) const O_CREAT: u32 = 0o100;
const O_EXCL: u32 = 0o200;
pub(super) const O_TRUNC: u32 = 0o1000;
pub(super) const O_CLOEXEC: u32 = 0o2000000;
const O_PATH: u32 = 0o10000000;
const O_TMPFILE: u32 = 0o20000000;

const TYPE_MASK: u32 = 0o170000;
const FIFO: u32 = 0o010000;
const CHARACTER_DEVICE: u32 = 0o020000;
const FOLDER: u32 = 0o040000;
const BLOCK_DEVICE: u32 = 0o060000;
/// By their minor numbers under major 1.
const SINKS: [(u32, &[u8]); 5] = [
    (3, b"/dev/null"),
    (5, b"/dev/zero"),
    (7, b"/dev/full"),
    (8, b"/dev/random"),
    (9, b"/dev/urandom"),
];

pub(super) fn is_folder(item: &PathItem) -> bool {
    item.mode & TYPE_MASK == FOLDER
}

/// Without `.` and `..`. It starts with a slash unless the folder is not known.
pub(super) fn joined(name: &PathArg) -> Vec<u8> {
    let mut path = Vec::with_capacity(name.dir.bytes.len() + name.text.len() + 1);
    for part in
        [&name.dir.bytes, &name.text].into_iter().flat_map(|text| text.split(|&b| b == b'/'))
    {
        match part {
            b"" | b"." => {}
            b".." => path.truncate(memchr::memrchr(b'/', &path).unwrap_or(0)),
            _ => path.extend([b"/", part].into_iter().flatten()),
        }
    }
    match (name.dir.is_cut, path.is_empty()) {
        (true, _) => [b"...", &path[..]].concat(),
        (false, true) => b"/".to_vec(),
        (false, false) => path,
    }
}

fn name_in(folder: &[u8], text: &[u8], root: Path) -> PathArg {
    let folder: &[u8] = if text.starts_with(b"/") { b"/" } else { folder };
    let is_cut = !folder.starts_with(b"/");
    let bytes = if is_cut { Vec::new() } else { folder.to_vec() };
    PathArg { dir: Path { bytes, is_cut, ..root }, text: text.to_vec() }
}

impl Host {
    /// A report that has lost its call still shows that these were there.
    pub(super) fn take_orphan(&mut self, report: &SensorEvent) {
        let cwd = PathItem { name: report.cwd.to_vec(), mode: FOLDER, ..PathItem::default() };
        for item in report.paths.iter().chain([&cwd]).filter(|item| !item.name.is_empty()) {
            let name = name_in(&report.cwd, &item.name, Path::default());
            let (inode, path) =
                (item.inode.map(|inode| inode.number), path_key("", &joined(&name)));
            let hint = if is_folder(item) {
                Hint::Directory { inode, name }
            } else if inode.is_some() {
                let key = self.files.find(path, item.inode, self.clock.now).0;
                Hint::Resolved { key, inode, name, follows_symlink: false }
            } else {
                continue;
            };
            self.emit(Key(0), EventKind::Hint(hint.into()));
        }
    }
}

impl Turn<'_> {
    pub(super) fn root(&self) -> Path {
        Path { is_from_own_root: !self.actor.container.is_empty(), ..Path::default() }
    }

    /// `from` is the descriptor of the folder in which a relative name starts.
    pub(super) fn name(&self, from: i32, text: &[u8]) -> PathArg {
        let folder = match self.me.table.get(from).map(|slot| &slot.object) {
            _ if from == AT_FDCWD => &*self.me.cwd,
            Some(Object::Folder(Some(path))) => path,
            _ => b"",
        };
        name_in(folder, text, self.root())
    }

    pub(super) fn path_key(&self, name: &PathArg) -> Key {
        path_key(&self.actor.container, &joined(name))
    }

    /// The file that a name led to, which is told if it is news.
    pub(super) fn file(
        &mut self,
        name: PathArg,
        inode: Option<Inode>,
        follows_symlink: bool,
    ) -> Key {
        let (path, now) = (self.path_key(&name), self.now());
        let before = inode.and_then(|inode| self.host.files.on_other_device(path, inode));
        let (key, is_news) = self.host.files.find(path, inode, now);
        if let Some(before) = before.filter(|&before| before != key) {
            self.host.infer([before, key], Inference::Same, [now; 2]);
        }
        self.host.coverage.has_forgotten_files = self.host.files.has_forgotten;
        if is_news && !name.text.is_empty() {
            let inode = inode.map(|inode| inode.number);
            self.hint(Hint::Resolved { key, inode, name, follows_symlink });
        }
        key
    }

    pub(super) fn exe_by_path(&mut self) -> Key {
        match &self.actor.exe[..] {
            b"" => Key(0),
            exe => self.file(self.name(AT_FDCWD, exe), None, false),
        }
    }

    /// The caller's name for the program may be a symlink's. The actor's is the kernel's.
    pub(super) fn name_exe(&mut self, key: Key, item: &PathItem) -> Key {
        if !self.actor.exe.is_empty() {
            self.name_again(self.name(AT_FDCWD, &self.actor.exe), key, item);
        }
        key
    }

    /// Gives another name to the file `key`, which `item` has found.
    pub(super) fn name_again(&mut self, name: PathArg, key: Key, item: &PathItem) {
        let (path, now) = (self.path_key(&name), self.now());
        if let Some(other) = self.host.files.by_path_only(path).filter(|&other| other != key) {
            self.host.infer([other, key], Inference::Same, [now; 2]);
        }
        if self.host.files.give(path, key, item.inode.is_some(), now) {
            let inode = item.inode.map(|inode| inode.number);
            self.hint(Hint::Resolved { key, inode, name, follows_symlink: false });
        }
    }

    pub(super) fn file_run(&mut self, from: i32, item: &PathItem) -> Option<Key> {
        let by_descriptor = item.name.is_empty().then_some(from);
        let slot = by_descriptor.and_then(|descriptor| self.me.table.get(descriptor));
        match slot.map(|slot| &slot.object) {
            Some(Object::Keyed { read, .. }) => Some(*read),
            _ if item.name.is_empty() && item.inode.is_none() => None,
            _ => Some(self.object(from, item).keys()?[0]),
        }
    }

    pub(super) fn object(&mut self, from: i32, item: &PathItem) -> Object {
        if let Some(object) = self.behind_proc(&item.name) {
            return object;
        }
        let (name, (major, minor)) = (self.name(from, &item.name), item.rdev);
        let keys = match (item.mode & TYPE_MASK, item.inode) {
            (FOLDER, _) => {
                return Object::Folder((!name.dir.is_cut).then(|| joined(&name).into()));
            }
            (CHARACTER_DEVICE, _) if major == 1 && SINKS.iter().any(|sink| sink.0 == minor) => {
                return Object::Nothing;
            }
            _ if major == 0 && SINKS.iter().any(|sink| sink.1 == item.name) => {
                return Object::Nothing;
            }
            (CHARACTER_DEVICE, _) if matches!(major, 4 | 5 | 136..=143) => {
                // `/dev/tty` and `/dev/ptmx` are another terminal to each session.
                let session = if major == 5 { self.actor.session.unwrap_or(0) } else { 0 };
                [0, 1].map(|side| {
                    key(KeyKind::Terminal, [major, minor, session, side].map(u64::from))
                })
            }
            (kind @ (CHARACTER_DEVICE | BLOCK_DEVICE), _) if major != 0 => {
                [key(KeyKind::Device, [kind, major, minor].map(u64::from)); 2]
            }
            (FIFO, Some(inode)) => [inode_key(KeyKind::Pipe, inode); 2],
            (FIFO, None) => [key_of(KeyKind::Pipe, &joined(&name)); 2],
            _ => return Object::keyed(self.file(name, item.inode, true)),
        };
        let inode = item.inode.map(|inode| inode.number);
        for key in keys {
            self.hint(Hint::Resolved { key, inode, name: name.clone(), follows_symlink: true });
        }
        Object::Keyed { read: keys[0], written: keys[1] }
    }

    pub(super) fn open(&mut self, from: i32, flags: u32, descriptor: i32) {
        let Some(item) = self.report.paths.iter().rfind(|item| item.name_type != NameType::Parent)
        else {
            return self.replace(descriptor, None);
        };
        let (mode, is_path) = (flags & 3, flags & O_PATH != 0);
        let (can_read, can_write) = (!is_path && mode != O_WRONLY, !is_path && mode != 0);
        // Some kernels say of any open with O_CREAT that it created its file.
        let was_there = |inode| {
            flags & O_EXCL == 0
                && self.host.files.has(self.path_key(&self.name(from, &item.name)), inode)
        };
        let is_created = item.name_type == NameType::Create && !item.inode.is_some_and(was_there);
        let object = if flags & O_TMPFILE != 0 {
            let key = self.unnamed_file("(temporary file)", item.inode);
            Object::keyed(key)
        } else {
            if let Some(inode) = item.inode.filter(|_| is_created) {
                let key = self.host.new_key(KeyKind::File);
                self.host.files.create(inode, key);
            }
            let object = self.object(from, item);
            let change = if is_created { Change::Create } else { Change::Truncate };
            if let Some([key, _]) =
                object.keys().filter(|keys| keys[0].kind() == Some(KeyKind::File))
                && (is_created || (flags & O_TRUNC != 0 && can_write))
            {
                self.emit(EventKind::Change { key, change, is_emptied: true });
            }
            object
        };
        self.add(
            descriptor,
            Slot { object, can_read, can_write, is_cloexec: flags & O_CLOEXEC != 0 },
        );
    }

    pub(super) fn unnamed_file(&mut self, label: &str, inode: Option<Inode>) -> Key {
        let key = self.host.new_key(KeyKind::File);
        if let Some(inode) = inode {
            self.host.files.create(inode, key);
        }
        self.hint(Hint::Labelled { key, label: label.into() });
        self.emit(EventKind::Change { key, change: Change::Create, is_emptied: true });
        key
    }

    /// For a descriptor that a call has returned.
    pub(super) fn add(&mut self, descriptor: i32, slot: Slot) {
        self.replace(descriptor, Some(slot.clone()));
        self.hold(&slot);
    }
}
