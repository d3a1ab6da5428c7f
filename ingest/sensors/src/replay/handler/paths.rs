//! Resolves the paths of a call to files, and emits each file's names as they are found.
//!
//! A *key* is the hash by which Backtrail's events refer to a process or an object. A *hint* is an
//! emitted event that says what the replay has identified.

use backtrail_event::{EventKind, Hint, Inference, Key, Path, PathArg};

use super::EventHandler;
use crate::linux::S_IFDIR;
use crate::replay::keys::{NO_KEY, path_key};
use crate::replay::state::{Host, Object};
use crate::{AT_FDCWD, Inode, PathItem, SensorEvent};

pub(super) fn basename(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// Returns the whole path without `.` and `..`. It starts with a slash, or with `...` if the
/// directory is not known.
pub(super) fn normalize(arg: &PathArg) -> Vec<u8> {
    let mut path = Vec::with_capacity(arg.dir.bytes.len() + arg.text.len() + 1);
    for text in [&arg.dir.bytes, &arg.text] {
        for component in text.split(|&byte| byte == b'/') {
            match component {
                b"" | b"." => {}
                b".." => path.truncate(memchr::memrchr(b'/', &path).unwrap_or(0)),
                _ => {
                    path.push(b'/');
                    path.extend_from_slice(component);
                }
            }
        }
    }
    if arg.dir.is_cut {
        [b"...", &path[..]].concat()
    } else if path.is_empty() {
        b"/".to_vec()
    } else {
        path
    }
}

/// Combines a path with the directory that it starts in, which counts as unknown unless it is
/// absolute. The other flags of the directory come from `template`.
fn path_arg_in(dir: &[u8], text: &[u8], template: Path) -> PathArg {
    let dir: &[u8] = if text.starts_with(b"/") { b"/" } else { dir };
    let is_cut = !dir.starts_with(b"/");
    let bytes = if is_cut { Vec::new() } else { dir.to_vec() };
    PathArg { dir: Path { bytes, is_cut, ..template }, text: text.to_vec() }
}

impl Host {
    /// Emits the names in an event that has lost the record of its call, and with it its process.
    /// They still show that those files and directories existed.
    pub fn emit_paths_without_actor(&mut self, event: &SensorEvent) {
        let cwd = PathItem { name: event.cwd.to_vec(), mode: S_IFDIR, ..PathItem::default() };
        for item in event.paths.iter().chain([&cwd]).filter(|item| !item.name.is_empty()) {
            let name = path_arg_in(&event.cwd, &item.name, Path::default());
            let inode = item.inode.map(|inode| inode.number);
            let hint = if item.is_dir() {
                Hint::Directory { inode, name }
            } else if inode.is_some() {
                let path = path_key("", &normalize(&name));
                let key = self.files.resolve(path, item.inode, self.clock.now).key;
                Hint::Resolved { key, inode, name, follows_symlink: false }
            } else {
                continue;
            };
            self.emit(NO_KEY, EventKind::Hint(hint.into()));
        }
    }
}

impl EventHandler<'_> {
    /// Returns an empty path that says whether the process's paths start from a container's root.
    pub(super) fn empty_path(&self) -> Path {
        Path { is_from_own_root: !self.actor.container.is_empty(), ..Path::default() }
    }

    /// Combines a path with the directory that `dir_fd` refers to, in which a relative path starts.
    pub(super) fn path_arg(&self, dir_fd: i32, text: &[u8]) -> PathArg {
        let dir = match self.process.descriptors.get(dir_fd).map(|descriptor| &descriptor.object) {
            _ if dir_fd == AT_FDCWD => &*self.process.cwd,
            Some(Object::Directory(Some(path))) => path,
            _ => b"",
        };
        path_arg_in(dir, text, self.empty_path())
    }

    pub(super) fn path_key(&self, name: &PathArg) -> Key {
        path_key(&self.actor.container, &normalize(name))
    }

    /// Returns the key of the file that `name` led to, and emits the name if it is new.
    pub(super) fn resolve_file(
        &mut self,
        name: PathArg,
        inode: Option<Inode>,
        follows_symlink: bool,
    ) -> Key {
        let path = self.path_key(&name);
        let renumbered = inode.and_then(|inode| self.host.files.find_on_other_device(path, inode));
        let resolution = self.host.files.resolve(path, inode, self.now());
        let key = resolution.key;
        if let Some(old_key) = renumbered.filter(|&old_key| old_key != key) {
            self.host.infer(Inference::Same, old_key, key);
        }
        self.host.coverage.has_forgotten_files = self.host.files.has_forgotten;
        if resolution.must_announce && !name.text.is_empty() {
            let inode = inode.map(|inode| inode.number);
            self.emit_hint(Hint::Resolved { key, inode, name, follows_symlink });
        }
        key
    }

    /// Gives a further name to the file `key`, which `item` describes. A file that was known only
    /// by that name is inferred to be the same.
    pub(super) fn add_name(&mut self, name: PathArg, key: Key, item: &PathItem) {
        let path = self.path_key(&name);
        if let Some(other) = self.host.files.find_without_inode(path).filter(|&other| other != key)
        {
            self.host.infer(Inference::Same, other, key);
        }
        if self.host.files.bind_path(path, key, item.inode.is_some(), self.now()) {
            let inode = item.inode.map(|inode| inode.number);
            self.emit_hint(Hint::Resolved { key, inode, name, follows_symlink: false });
        }
    }
}
