//! Handles the calls that change a file's names or attributes, and those that act on a path without
//! opening it. A `dir_fd` is the descriptor of the directory in which a relative path starts.
//!
//! A *key* is the hash by which Backtrail's events refer to a process or an object. To *bind* a
//! name is to remember which file it leads to.

use backtrail_event::{
    Action, ActionKind, ActionTarget, ByName, Change, ChangedFile, EventKind, Key, KeyKind, PathArg,
};

use super::EventHandler;
use super::paths::normalize;
use crate::{AT_FDCWD, NameType, PathItem};

impl<'a> EventHandler<'a> {
    /// Handles a truncate, or a change of attributes. If the call gave no path, it changes the file
    /// that `dir_fd` itself refers to.
    pub(super) fn change_by_path(&mut self, dir_fd: i32, change: Change, is_emptied: bool) {
        let Some(item) = self.named_paths().next_back() else {
            self.change_by_fd(dir_fd, change, is_emptied);
            return;
        };
        let name = self.path_arg(dir_fd, &item.name);
        match self.changed_file(&name, item, true) {
            Some(ChangedFile { key, .. }) => {
                self.emit(EventKind::Change { key, change, is_emptied })
            }
            None => self.emit_by_name(self.by_name(change, name, true)),
        }
    }

    pub(super) fn change_by_fd(&mut self, fd: i32, change: Change, is_emptied: bool) {
        if fd >= 0
            && let Some(keys) = self.object_of(fd).keys()
        {
            let is_emptied = is_emptied && keys.write.kind() == Some(KeyKind::File);
            self.emit(EventKind::Change { key: keys.write, change, is_emptied });
        }
    }

    pub(super) fn unlink(&mut self, dir_fd: i32) {
        let Some(item) = self.named_paths().next_back() else { return };
        let name = self.path_arg(dir_fd, &item.name);
        let changed_files = self.changed_file(&name, item, false).into_iter().collect();
        self.unbind_name(&name);
        self.host.files.adjust_link_count(item.inode, -1);
        let record = self.by_name(Change::Unlink, name, item.is_dir());
        self.emit_by_name(ByName { changed_files, ..record });
    }

    /// Handles the creation of a directory, a special file or a symlink.
    pub(super) fn create_node(&mut self, dir_fd: i32, change: Change) {
        let Some(item) = self.named_paths().next_back() else { return };
        let name = self.path_arg(dir_fd, &item.name);
        if let Some(inode) = item.inode
            && !item.is_dir()
        {
            let key = self.host.new_key(KeyKind::File);
            self.host.files.create(inode, key);
        }
        self.unbind_name(&name);
        let mut record = self.by_name(change, name, item.is_dir());
        // A symlink's target is listed before the symlink itself.
        if change == Change::Symlink
            && self.named_paths().count() > 1
            && let Some(target) = self.named_paths().next()
        {
            record.other = Some(PathArg { text: target.name.clone(), ..PathArg::default() });
        }
        self.emit_by_name(record);
    }

    pub(super) fn link(&mut self, old_dir_fd: i32, new_dir_fd: i32) {
        let mut items = self.event.non_parent_paths();
        let (Some(old), Some(new)) = (items.next(), items.next_back()) else { return };
        let Some(key) = self.resolve_path_or_fd(old_dir_fd, old) else { return };
        let new_name = self.path_arg(new_dir_fd, &new.name);
        self.host.files.adjust_link_count(old.inode, 1);
        self.add_name(new_name, key, old);
        self.emit(EventKind::Change { key, change: Change::Link, is_emptied: false });
    }

    /// Handles a rename or an exchange.
    ///
    /// Audit lists the old name as deleted, then any file that is replaced, and then the new name
    /// as created. An exchange creates two names.
    pub(super) fn rename(&mut self, old_dir_fd: i32, new_dir_fd: i32) {
        let mut created = self.named_paths().filter(|item| item.name_type == NameType::Create);
        let mut deleted = self.named_paths().filter(|item| item.name_type == NameType::Delete);
        let Some(old) = self.named_paths().next() else { return };
        let Some(new) = created.next().or(self.named_paths().skip(1).last()) else { return };
        let is_exchange = created.any(|item| item.inode != new.inode);
        let displaced = deleted.find(|item| item.inode != old.inode);
        let old_name = self.path_arg(old_dir_fd, &old.name);
        let new_name = self.path_arg(new_dir_fd, &new.name);

        let mut changed_files = Vec::new();
        let moved_key = self.changed_file(&old_name, old, false).map(|file| file.key);
        if let Some(key) = moved_key {
            changed_files.push(ChangedFile { key, is_linked: true, path: None });
        }
        self.unbind_name(&old_name);
        if let Some(item) = displaced
            && let Some(file) = self.changed_file(&new_name, item, false)
        {
            if is_exchange {
                self.bind_name(&old_name, file.key, item);
            } else {
                self.host.files.adjust_link_count(item.inode, -1);
            }
            changed_files.push(ChangedFile { is_linked: is_exchange, ..file });
        }
        if let Some(key) = moved_key {
            self.bind_name(&new_name, key, old);
        }
        let change = if is_exchange { Change::Exchange } else { Change::Rename };
        let record = self.by_name(change, old_name, old.is_dir());
        self.emit_by_name(ByName { other: Some(new_name), changed_files, ..record });
    }

    pub(super) fn chdir(&mut self) {
        if let Some(item) = self.named_paths().next() {
            self.process.cwd = normalize(&self.path_arg(AT_FDCWD, &item.name))[..].into();
        }
    }

    pub(super) fn fchdir(&mut self, fd: i32) {
        self.process.cwd = self.path_arg(fd, b"").dir.bytes[..].into();
    }

    /// Puts an action on the call's first path into the process's timeline. `errno` is 0 for
    /// success.
    pub(super) fn emit_path_action(&mut self, kind: ActionKind, dir_fd: i32, errno: u32) {
        let name = self.named_paths().next().map(|item| self.path_arg(dir_fd, &item.name));
        let target = ActionTarget::Named { name: name.unwrap_or_default(), text: Vec::new() };
        self.emit(EventKind::Action(Action { kind, errno, target }.into()));
    }

    /// Iterates over the paths that the caller gave.
    fn named_paths(&self) -> impl DoubleEndedIterator<Item = &'a PathItem> + use<'a> {
        self.event.non_parent_paths().filter(|item| !item.name.is_empty())
    }

    /// Returns a record of a change by name, with no second name and no changed files.
    fn by_name(&self, change: Change, name: PathArg, is_dir: bool) -> ByName {
        ByName {
            change,
            returned: self.now(),
            name,
            other: None,
            follows_symlink: false,
            is_dir,
            is_submitted: false,
            is_emptied: false,
            changed_files: Vec::new(),
        }
    }

    fn emit_by_name(&mut self, record: ByName) {
        self.emit(EventKind::ByName(record.into()));
    }

    /// Resolves the file that a change affects. Returns `None` for a directory, which has no key.
    fn changed_file(
        &mut self,
        name: &PathArg,
        item: &PathItem,
        follows_symlink: bool,
    ) -> Option<ChangedFile> {
        if item.is_dir() {
            return None;
        }
        let key = self.resolve_file(name.clone(), item.inode, follows_symlink);
        Some(ChangedFile { key, is_linked: item.name_type != NameType::Delete, path: None })
    }

    fn unbind_name(&mut self, name: &PathArg) {
        let next_key = self.host.new_key(KeyKind::File);
        self.host.files.unbind_path(self.path_key(name), next_key);
    }

    /// Notes that `name` leads to the file `key`, which `item` describes, without emitting the
    /// name.
    fn bind_name(&mut self, name: &PathArg, key: Key, item: &PathItem) {
        self.host.files.bind_path(self.path_key(name), key, item.inode.is_some(), self.now());
    }
}
