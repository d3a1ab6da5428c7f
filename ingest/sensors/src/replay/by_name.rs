//! Calls that change a file, other than by writing to it.

use backtrail_event::{
    Action, ActionKind, ActionTarget, ByName, Change, ChangedFile, EventKind, Key, KeyKind, PathArg,
};

use super::Turn;
use super::opens::is_folder;
use crate::{AT_FDCWD, NameType, PathItem};

impl<'a> Turn<'a> {
    fn named(&self) -> impl DoubleEndedIterator<Item = &'a PathItem> + use<'a> {
        self.report
            .paths
            .iter()
            .filter(|item| item.name_type != NameType::Parent && !item.name.is_empty())
    }

    fn record(&self, change: Change, name: PathArg, is_folder: bool) -> ByName {
        ByName {
            change,
            returned: self.now(),
            name,
            other: None,
            follows_symlink: false,
            is_dir: is_folder,
            is_submitted: false,
            is_emptied: false,
            changed_files: Vec::new(),
        }
    }

    fn witness(
        &mut self,
        name: &PathArg,
        item: &PathItem,
        follows_symlink: bool,
    ) -> Option<ChangedFile> {
        let key =
            (!is_folder(item)).then(|| self.file(name.clone(), item.inode, follows_symlink))?;
        Some(ChangedFile { key, is_linked: item.name_type != NameType::Delete, path: None })
    }

    fn take_away(&mut self, name: &PathArg) {
        let next = self.host.new_key(KeyKind::File);
        self.host.files.take_away(self.path_key(name), next);
    }

    fn give(&mut self, name: &PathArg, key: Key, item: &PathItem) {
        self.host.files.give(self.path_key(name), key, item.inode.is_some(), self.host.clock.now);
    }

    /// Without a name, it is the file of the descriptor `from` that changes.
    pub(super) fn change(&mut self, from: i32, change: Change, is_emptied: bool) {
        let Some(item) = self.named().next_back() else {
            return self.change_open(from, change, is_emptied);
        };
        let name = self.name(from, &item.name);
        match self.witness(&name, item, true) {
            Some(ChangedFile { key, .. }) => {
                self.emit(EventKind::Change { key, change, is_emptied })
            }
            None => self.emit(EventKind::ByName(self.record(change, name, true).into())),
        }
    }

    pub(super) fn change_open(&mut self, descriptor: i32, change: Change, is_emptied: bool) {
        if let Some([_, key]) = (descriptor >= 0).then(|| self.target(descriptor).keys()).flatten()
        {
            let is_emptied = is_emptied && key.kind() == Some(KeyKind::File);
            self.emit(EventKind::Change { key, change, is_emptied });
        }
    }

    pub(super) fn unlink(&mut self, from: i32) {
        let Some(item) = self.named().next_back() else { return };
        let name = self.name(from, &item.name);
        let witnesses = Vec::from_iter(self.witness(&name, item, false));
        self.take_away(&name);
        self.host.files.count_link(item.inode, -1);
        let record = self.record(Change::Unlink, name, is_folder(item));
        self.emit(EventKind::ByName(ByName { changed_files: witnesses, ..record }.into()));
    }

    /// Makes a folder, a special file or a symlink.
    pub(super) fn make(&mut self, from: i32, change: Change) {
        let Some(item) = self.named().next_back() else { return };
        let name = self.name(from, &item.name);
        if let Some(inode) = item.inode.filter(|_| !is_folder(item)) {
            let key = self.host.new_key(KeyKind::File);
            self.host.files.create(inode, key);
        }
        self.take_away(&name);
        let target = self.named().next().filter(|_| self.named().count() > 1);
        let target = target.filter(|_| change == Change::Symlink);
        let other =
            target.map(|target| PathArg { text: target.name.clone(), ..PathArg::default() });
        let record = self.record(change, name, is_folder(item));
        self.emit(EventKind::ByName(ByName { other, ..record }.into()));
    }

    pub(super) fn link(&mut self, [from, to]: [i32; 2]) {
        let mut items = self.report.paths.iter().filter(|item| item.name_type != NameType::Parent);
        let Some((old, new)) = items.next().zip(items.next_back()) else { return };
        let Some(key) = self.file_run(from, old) else { return };
        let name = self.name(to, &new.name);
        self.host.files.count_link(old.inode, 1);
        self.name_again(name, key, old);
        self.emit(EventKind::Change { key, change: Change::Link, is_emptied: false });
    }

    /// Audit lists the old name as deleted, then any file that is replaced, then the new name as created.
    /// An exchange creates two.
    pub(super) fn rename(&mut self, [from, to]: [i32; 2]) {
        let mut created = self.named().filter(|item| item.name_type == NameType::Create);
        let Some(old) = self.named().next() else { return };
        let Some(new) = created.next().or(self.named().skip(1).last()) else { return };
        let is_exchange = created.any(|other| other.inode != new.inode);
        let (name, other) = (self.name(from, &old.name), self.name(to, &new.name));
        let mut witnesses = Vec::from_iter(self.witness(&name, old, false));
        let mut deleted = self.named().filter(|item| item.name_type == NameType::Delete);
        let displaced = deleted.find(|item| item.inode != old.inode);
        self.take_away(&name);
        for mover in &mut witnesses {
            mover.is_linked = true;
        }
        if let Some(item) = displaced
            && let Some(witness) = self.witness(&other, item, false)
        {
            match is_exchange {
                true => self.give(&name, witness.key, item),
                false => self.host.files.count_link(item.inode, -1),
            }
            witnesses.push(ChangedFile { is_linked: is_exchange, ..witness });
        }
        if let Some(mover) = witnesses.first().filter(|_| !is_folder(old)) {
            self.give(&other, mover.key, old);
        }
        let change = if is_exchange { Change::Exchange } else { Change::Rename };
        let record = self.record(change, name, is_folder(old));
        self.emit(EventKind::ByName(
            ByName { other: Some(other), changed_files: witnesses, ..record }.into(),
        ));
    }

    /// For the timeline. `errno` is 0 if it worked.
    pub(super) fn act_on_name(&mut self, act: ActionKind, from: i32, errno: u32) {
        let name = self.named().next().map(|item| self.name(from, &item.name)).unwrap_or_default();
        let subject = ActionTarget::Named { name, text: Vec::new() };
        self.emit(EventKind::Action(Action { kind: act, errno, target: subject }.into()));
    }

    pub(super) fn change_folder(&mut self) {
        if let Some(item) = self.named().next() {
            self.me.cwd = super::opens::joined(&self.name(AT_FDCWD, &item.name))[..].into();
        }
    }
}
