//! The calls that create, link, rename or remove a file, or change its attributes.
//!
//! A *dump* writes a recording as an audit log. A recorded change identifies its file by a path, or
//! by a *key*, which is a hash of the file's kernel identity.

use backtrail_event::{ByName, Change, ChangedFile, Key};
use xxhash_rust::xxh3::xxh3_64;

use super::Caller;
use crate::dump::call::{AT_FDCWD, Call, DIR_MODE, FILE_MODE, PathRecord, SyscallNumber};
use crate::dump::paths::{absolute_path, resolve_path_arg};
use crate::{DeviceNumber, Inode, NameType};

/// The synthetic device of all directories.
const DIR_DEVICE: DeviceNumber = DeviceNumber { major: 511, minor: 0 };

/// Returns the record of a directory. A directory has no key, but only a record with an inode shows
/// a file's type, so the inode is a hash of the name.
fn dir_record(name: &[u8]) -> PathRecord {
    let inode = Inode { device: DIR_DEVICE, number: xxh3_64(name) >> 16 };
    PathRecord { inode: Some(inode), ..PathRecord::new(name, DIR_MODE) }
}

fn find_changed_file(record: &ByName, is_match: impl Fn(&ChangedFile) -> bool) -> Option<Key> {
    record.changed_files.iter().find(|file| is_match(file)).map(|file| file.key)
}

impl Caller<'_> {
    pub fn change_by_key(&mut self, key: Key, change: Change, is_emptied: bool) {
        let path = self.host.files.path_record(key);
        match change {
            Change::Create => self.create_file(key),
            Change::Unlink => self.unlink(path, Some(key)),
            _ => self.change_attributes(path, change, is_emptied),
        }
    }

    pub fn change_by_name(&mut self, record: &ByName) {
        let name = resolve_path_arg(&record.name);
        let new_name = record.other.as_ref().map(resolve_path_arg).unwrap_or_default();
        if matches!(record.change, Change::Rename | Change::Exchange) {
            self.rename(record, &name, &new_name);
            return;
        }
        let files = &mut self.host.files;
        let is_new = matches!(record.change, Change::Create | Change::Symlink);
        let changed_key = record.changed_files.first().map(|file| file.key);
        let key = if is_new { changed_key } else { changed_key.or(files.key_at(&name)) };
        let path =
            if record.is_dir { dir_record(&name) } else { files.path_record_named(&name, key) };
        match record.change {
            Change::Create | Change::Symlink => self.create_node(record, path),
            Change::Link => {
                let new_path = files.path_record_named(&new_name, key).with_type(NameType::Create);
                if let Some(key) = key {
                    files.set_name(key, new_name);
                }
                let paths = [path, new_path.parent(), new_path];
                self.call(Call::new(SyscallNumber::Link, &[]).with_paths(paths));
            }
            Change::Unlink => self.unlink(path, key),
            change => self.change_attributes(path, change, record.is_emptied),
        }
    }

    /// Writes the creation of a symlink, a directory or a special file.
    fn create_node(&mut self, record: &ByName, path: PathRecord) {
        self.host.files.forget_name(&path.name);
        let parent = path.parent();
        let created = path.with_type(NameType::Create);
        let call = if let Some(target) = &record.other {
            let target = PathRecord::unresolved(&target.text);
            Call::new(SyscallNumber::Symlink, &[]).with_paths([parent, target, created])
        } else if record.is_dir {
            Call::new(SyscallNumber::Mkdir, &[0, 0o777]).with_paths([parent, created])
        } else {
            Call::new(SyscallNumber::Mknod, &[0, FILE_MODE.into()]).with_paths([parent, created])
        };
        self.call(call);
    }

    fn unlink(&mut self, path: PathRecord, key: Option<Key>) {
        if let Some(key) = key {
            self.host.files.unlink(key, &path.name);
        }
        let number =
            if path.mode == DIR_MODE { SyscallNumber::Rmdir } else { SyscallNumber::Unlink };
        let paths = [path.parent(), path.with_type(NameType::Delete)];
        self.call(Call::new(number, &[]).with_paths(paths));
    }

    /// Writes a truncate, chmod, chown or setxattr. The new length, mode or owner is not recorded,
    /// so the arguments are placeholders.
    fn change_attributes(&mut self, path: PathRecord, change: Change, is_emptied: bool) {
        const UNCHANGED_ID: u64 = u32::MAX as u64;
        let call = match change {
            Change::Truncate => Call::new(SyscallNumber::Truncate, &[0, u64::from(!is_emptied)]),
            Change::Chmod => Call::new(SyscallNumber::Chmod, &[0, u64::from(path.mode & 0o777)]),
            Change::Chown => Call::new(SyscallNumber::Chown, &[0, UNCHANGED_ID, UNCHANGED_ID]),
            _ => Call::new(SyscallNumber::Setxattr, &[]),
        };
        self.call(call.with_paths([path]));
    }

    /// Writes a rename or an exchange, and gives the files that move their new names.
    fn rename(&mut self, record: &ByName, old_name: &[u8], new_name: &[u8]) {
        let files = &mut self.host.files;
        let is_exchange = record.change == Change::Exchange;
        let key_at_old = files.key_at(old_name);
        let key_at_new = files.key_at(new_name);
        // The changed files come in no order. The one that moved still has a name.
        let moved_key = find_changed_file(record, |file| Some(file.key) == key_at_old)
            .or(find_changed_file(record, |file| file.is_linked && Some(file.key) != key_at_new))
            .or(key_at_old);
        let displaced_key =
            find_changed_file(record, |file| Some(file.key) != moved_key).or(key_at_new);

        let mut new_names = files.take_descendants(old_name, new_name);
        if is_exchange {
            new_names.extend(files.take_descendants(new_name, old_name));
        }
        let is_dir = record.is_dir || (moved_key.is_none() && !new_names.is_empty());
        let source = if is_dir {
            dir_record(old_name)
        } else {
            files.path_record_named(old_name, moved_key)
        };
        let destination = PathRecord { name: new_name.to_vec(), ..source.clone() };
        let mut paths =
            vec![source.parent(), destination.parent(), source.with_type(NameType::Delete)];
        if displaced_key.is_some() || is_exchange {
            paths
                .push(files.path_record_named(new_name, displaced_key).with_type(NameType::Delete));
        }
        paths.push(destination.with_type(NameType::Create));

        files.forget_name(old_name);
        if let Some(key) = displaced_key {
            files.unlink(key, new_name);
        }
        if is_exchange {
            paths
                .push(files.path_record_named(old_name, displaced_key).with_type(NameType::Create));
            if let Some(key) = displaced_key {
                new_names.push((key, old_name.to_vec()));
            }
        }
        if let Some(key) = moved_key {
            new_names.push((key, new_name.to_vec()));
        }
        // The kernel's own path for the file has no symlinks in it, so it is applied last and wins.
        for file in &record.changed_files {
            if file.is_linked
                && Some(file.key) == moved_key
                && let Some(path) = &file.path
            {
                new_names.push((file.key, absolute_path(path)));
            }
        }
        for (key, name) in new_names {
            files.set_name(key, name);
        }

        let call = if is_exchange {
            // `RENAME_EXCHANGE` is the fifth argument, which audit leaves out. The paths show it.
            Call::new(SyscallNumber::Renameat2, &[AT_FDCWD, 0, AT_FDCWD])
        } else {
            Call::new(SyscallNumber::Rename, &[])
        };
        self.call(call.with_paths(paths));
    }
}
