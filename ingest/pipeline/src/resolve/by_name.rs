//! Calls that name their file. The kernel's witnesses say which file it was; without them the name
//! decides, and the edge is marked unverified.

use std::collections::HashMap;

use backtrail_event::{ByName, Change};
use backtrail_graph::text::basename;
use backtrail_graph::{Description, Detail, Edge, Kind, ObjectId, Op, Result, Span};

use super::names::Names;
use super::units::Actor;

pub(super) fn op_of(change: Change) -> Op {
    match change {
        Change::Create => Op::Create,
        Change::Truncate => Op::Truncate,
        Change::Chmod => Op::Chmod,
        Change::Chown => Op::Chown,
        Change::Rename | Change::Exchange => Op::Rename,
        Change::Link => Op::Link,
        Change::Symlink => Op::Symlink,
        Change::Unlink => Op::Unlink,
        Change::Attribute => Op::Attribute,
    }
}

/// Whether two paths may differ only by symlinks among their folders.
fn is_respelling(one: &[u8], other: &[u8]) -> bool {
    one != other && basename(one) == basename(other)
}

/// One call. An old name is known to hold at its start, and a new one at its end.
pub(super) struct PathCall<'a> {
    pub names: &'a mut Names,
    pub actor: Actor,
    pub span: Span,
    pub record: &'a ByName,
}

impl PathCall<'_> {
    pub fn apply(mut self) -> Result<()> {
        let ByName { change, ref name, ref other, follows_symlink, .. } = *self.record;
        let path = self.names.resolve(name, follows_symlink);
        let other_path =
            other.as_ref().map(|other| self.names.resolve(other, false)).unwrap_or_default();
        let known = self.known_paths([&path, &other_path]);
        match change {
            Change::Rename | Change::Exchange => self.rename(&path, &other_path, &known)?,
            _ if self.record.is_dir => self.change_dir(&path, &path),
            Change::Create | Change::Symlink => self.create(&path),
            _ => {
                let file = self.file_at(&path, self.observed_files().first().copied());
                self.add_flow(file, op_of(change));
                match change {
                    Change::Link => self.add_name(file, &other_path),
                    Change::Unlink => self.remove_name(file, &path, known.get(&file)),
                    _ if self.record.is_emptied => {
                        self.names.add_fact(file, self.span.end, Detail::Truncated);
                        let instant = Span::instant(self.span.end);
                        self.add_edge(Edge::new(self.actor.process, file, Op::Truncate, instant));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn observed_files(&self) -> Vec<ObjectId> {
        self.record
            .changed_files
            .iter()
            .map(|witness| self.names.origin.object(witness.key))
            .collect()
    }

    /// A truncation that empties its file flows only into the new life.
    fn add_flow(&mut self, file: ObjectId, op: Op) {
        if !self.record.is_emptied {
            let edge = Edge::new(self.actor.process, file, op, Span::instant(self.span.start));
            self.add_edge(Edge { is_unverified: !self.observed_files().contains(&file), ..edge });
        }
    }

    fn add_edge(&mut self, edge: Edge) {
        self.actor.edges(edge).for_each(|edge| self.names.add_edge(edge));
    }

    /// The caller's path may go through symlinks that are older than the log. A name that was given
    /// is also kept as the kernel spells it.
    fn add_name(&mut self, file: ObjectId, path: &[u8]) {
        let witness =
            self.record.changed_files.iter().find(|w| self.names.origin.object(w.key) == file);
        let real = witness
            .and_then(|witness| witness.path.as_ref())
            .filter(|real| real.bytes.starts_with(b"/"));
        let real = real.map(|real| self.names.stored_name(real));
        self.names.add_name(file, path, self.span.end);
        if let Some(real) = real.filter(|real| is_respelling(real, path)) {
            self.names.add_name(file, &real, self.span.end);
        }
    }

    /// `known` is the path by which the file was last seen, before this call.
    fn remove_name(&mut self, file: ObjectId, path: &[u8], known: Option<&Vec<u8>>) {
        self.names.remove_name(file, path, self.span.end);
        let is_kept = self.record.change == Change::Unlink
            && self.record.changed_files.iter().any(|w| w.is_linked);
        if let Some(known) = known.filter(|known| !is_kept && is_respelling(known, path)) {
            self.names.remove_name(file, known, self.span.end);
        }
    }

    /// Where the witnesses were last seen, unless that is by a name that this call uses.
    fn known_paths(&self, used: [&[u8]; 2]) -> HashMap<ObjectId, Vec<u8>> {
        let is_unnamed =
            |file: &ObjectId| used.iter().all(|path| self.names.holder(path) != Some(*file));
        let known = |file| Some((file, self.names.paths.get(&file)?.clone()));
        self.observed_files().into_iter().filter(is_unnamed).filter_map(known).collect()
    }

    fn file_at(&mut self, path: &[u8], witness: Option<ObjectId>) -> ObjectId {
        let Some(file) = witness else {
            return self.names.holder_or_placeholder(path, self.span.start);
        };
        let is_new = !self.names.paths.contains_key(&file);
        // A name that was followed may be a symlink's, or a descriptor's in /proc.
        if self.names.holder(path) != Some(file) && (is_new || !self.record.follows_symlink) {
            self.names.observe(file, path, self.span.start);
        }
        if is_new && !self.names.link_targets.contains_key(&file) {
            let detail = self.names.origin.described(Description::File { inode: None });
            self.names.add_fact(file, self.span.start, detail);
        }
        file
    }

    fn create(&mut self, path: &[u8]) {
        let file = self.names.add_placeholder(path, self.span.start);
        self.names.add_fact(file, self.span.start, Detail::Truncated);
        self.add_flow(file, op_of(self.record.change));
        if let Some(target) = self.record.other.as_ref().map(|target| target.text.clone()) {
            self.names.link_targets.insert(file, target.clone());
            let detail = self.names.origin.described(Description::Symlink { target });
            self.names.add_fact(file, self.span.start, detail);
        }
    }

    /// Nothing flows out of a folder, so its path is identity enough.
    fn change_dir(&mut self, old: &[u8], new: &[u8]) {
        let folder = self.names.origin.object_by_name(Kind::Directory, new, Default::default());
        let detail = self.names.origin.described(Description::File { inode: None });
        self.names.add_fact(folder, self.span.start, detail);
        if old != new {
            self.names.add_fact(folder, self.span.start, Detail::PreviouslyNamed(old.to_vec()));
        }
        self.names.add_fact(folder, self.span.end, Detail::Named(new.to_vec()));
        self.add_flow(folder, op_of(self.record.change));
    }

    fn rename(&mut self, old: &[u8], new: &[u8], known: &HashMap<ObjectId, Vec<u8>>) -> Result<()> {
        let (at_old, at_new) = (self.names.holder(old), self.names.holder(new));
        // The kernel does nothing to two names of one file.
        if old == new
            || (at_old.is_some() && at_old == at_new && self.record.changed_files.is_empty())
        {
            return Ok(());
        }
        let is_exchange = self.record.change == Change::Exchange;
        let witnesses = self.observed_files();
        let still_linked =
            witnesses.iter().zip(&self.record.changed_files).filter(|(_, w)| w.is_linked);
        let mover = at_old.filter(|file| witnesses.contains(file));
        let mover =
            mover.or(still_linked.map(|(&file, _)| file).find(|&file| Some(file) != at_new));
        let displaced = witnesses.iter().copied().find(|&file| Some(file) != mover);

        let mut moves = Vec::new();
        let mut gather = |call: &mut Self, from: &[u8], to: &[u8], witness: Option<ObjectId>| {
            let may_be_folder = witness.is_none() || is_exchange;
            let below = if may_be_folder {
                call.names.files_under(from, call.span.start)?
            } else {
                Default::default()
            };
            if call.record.is_dir || !below.is_empty() {
                call.change_dir(from, to);
                call.names.note_dir_rename(call.span.start, from, to);
                moves.extend(
                    below
                        .iter()
                        .map(|(rest, &file)| (file, [from, rest].concat(), [to, rest].concat())),
                );
            } else {
                let file = call.file_at(from, witness);
                call.add_flow(file, Op::Rename);
                moves.push((file, from.to_vec(), to.to_vec()));
            }
            Result::Ok(())
        };
        gather(self, old, new, mover)?;
        if is_exchange {
            gather(self, new, old, displaced)?;
        } else if displaced.is_some() || at_new.is_some() {
            let file = self.file_at(new, displaced);
            self.add_flow(file, Op::Unlink);
            self.remove_name(file, new, known.get(&file));
        }
        for (file, from, _) in &moves {
            self.remove_name(*file, from, known.get(file));
        }
        for (file, _, to) in &moves {
            self.add_name(*file, to);
        }
        Ok(())
    }
}
