//! Calls that make, name, remove or alter a file.

use backtrail_event::{ByName, Change, Key};

use super::call::{AT_FDCWD, Call, FOLDER, Inode, Item, Number, REGULAR};
use super::files::{absolute, rooted};
use super::process::Actor;

/// A folder has no key, but only a record with an inode can say that it is one.
fn folder(name: &[u8]) -> Item {
    let inode = Inode { device: (511, 0), number: xxhash_rust::xxh3::xxh3_64(name) >> 16 };
    Item { inode: Some(inode), ..Item::named(name, FOLDER) }
}

impl Actor<'_> {
    pub fn change(&mut self, key: Key, change: Change, is_emptied: bool) {
        let item = self.host.files.item(key);
        match change {
            Change::Create => self.create(key),
            Change::Unlink => self.unlink(item, Some(key)),
            _ => self.alter(item, change, is_emptied),
        }
    }

    pub fn by_name(&mut self, record: &ByName) {
        let (name, files) = (absolute(&record.name), &mut self.host.files);
        let other = record.other.as_ref().map(absolute).unwrap_or_default();
        if matches!(record.change, Change::Rename | Change::Exchange) {
            return self.rename(record, &name, &other);
        }
        let is_new = matches!(record.change, Change::Create | Change::Symlink);
        let witness = record.changed_files.first().map(|witness| witness.key);
        let key = witness.or(files.holder(&name).filter(|_| !is_new));
        let item = if record.is_dir { folder(&name) } else { files.item_at(&name, key) };
        if is_new {
            files.forget_name(&name);
            let (parent, made) = (item.parent(), item.with_type("CREATE"));
            return self.call(match &record.other {
                Some(target) => {
                    let target = Item::named(&target.text, 0).with_type("UNKNOWN");
                    Call::new(Number::Symlink, &[]).on([parent, target, made])
                }
                None if record.is_dir => Call::new(Number::Mkdir, &[0, 0o777]).on([parent, made]),
                None => Call::new(Number::Mknod, &[0, REGULAR.into()]).on([parent, made]),
            });
        }
        match record.change {
            Change::Link => {
                let new = files.item_at(&other, key).with_type("CREATE");
                if let Some(key) = key {
                    files.name(key, other);
                }
                self.call(Call::new(Number::Link, &[]).on([item, new.parent(), new]));
            }
            Change::Unlink => self.unlink(item, key),
            change => self.alter(item, change, record.is_emptied),
        }
    }

    fn unlink(&mut self, item: Item, key: Option<Key>) {
        if let Some(key) = key {
            self.host.files.unlink(key, &item.name);
        }
        let number = if item.mode == FOLDER { Number::Rmdir } else { Number::Unlink };
        self.call(Call::new(number, &[]).on([item.parent(), item.with_type("DELETE")]));
    }

    /// The new length, mode or owner is not recorded.
    fn alter(&mut self, item: Item, change: Change, is_emptied: bool) {
        const UNCHANGED: u64 = u32::MAX as u64;
        let call = match change {
            Change::Truncate => Call::new(Number::Truncate, &[0, u64::from(!is_emptied)]),
            Change::Chmod => Call::new(Number::Chmod, &[0, u64::from(item.mode & 0o777)]),
            Change::Chown => Call::new(Number::Chown, &[0, UNCHANGED, UNCHANGED]),
            _ => Call::new(Number::Setxattr, &[]),
        };
        self.call(call.on([item]));
    }

    fn rename(&mut self, record: &ByName, old: &[u8], new: &[u8]) {
        let (files, is_exchange) = (&mut self.host.files, record.change == Change::Exchange);
        let (at_old, at_new) = (files.holder(old), files.holder(new));
        // The witnesses come in no order. The one that moved still has a name.
        let witness = |fits: &dyn Fn(Key, bool) -> bool| {
            record.changed_files.iter().find(|it| fits(it.key, it.is_linked)).map(|it| it.key)
        };
        let mover = witness(&|key, _| Some(key) == at_old)
            .or(witness(&|key, is_linked| is_linked && Some(key) != at_new))
            .or(at_old);
        let displaced = witness(&|key, _| Some(key) != mover).or(at_new);

        let mut moves = Vec::new();
        for (from, to) in [(old, new), (new, old)].into_iter().take(1 + usize::from(is_exchange)) {
            let below = files.take_below(from).into_iter();
            moves.extend(below.map(|(rest, key)| (key, [to, &rest].concat())));
        }
        let is_folder = record.is_dir || (mover.is_none() && !moves.is_empty());
        let moved = if is_folder { folder(old) } else { files.item_at(old, mover) };
        let arrived = Item { name: new.to_vec(), ..moved.clone() }.with_type("CREATE");
        let mut items = vec![moved.parent(), arrived.parent(), moved.with_type("DELETE")];
        if displaced.is_some() || is_exchange {
            items.push(files.item_at(new, displaced).with_type("DELETE"));
        }
        items.push(arrived);

        files.forget_name(old);
        if let Some(key) = displaced {
            files.unlink(key, new);
        }
        if is_exchange {
            items.push(files.item_at(old, displaced).with_type("CREATE"));
            moves.extend(displaced.map(|key| (key, old.to_vec())));
        }
        moves.extend(mover.map(|key| (key, new.to_vec())));
        // The kernel's spelling has no symlinks in it.
        let real = record.changed_files.iter().filter(|it| it.is_linked && Some(it.key) == mover);
        moves.extend(real.filter_map(|it| Some((it.key, rooted(it.path.as_ref()?)))));
        moves.into_iter().for_each(|(key, name)| files.name(key, name));

        let call = if is_exchange {
            // The flag is the fifth argument, which audit leaves out. The items show it.
            Call::new(Number::Renameat2, &[AT_FDCWD, 0, AT_FDCWD])
        } else {
            Call::new(Number::Rename, &[])
        };
        self.call(call.on(items));
    }
}
