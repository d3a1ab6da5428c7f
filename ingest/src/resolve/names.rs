//! Which file each path leads to, as the log goes on.
//!
//! A call can name a file that the kernel has not identified. The file then gets a stand-in, whose
//! edges and facts wait until a later record shows what is at that path. If none does, earlier
//! recordings are asked, and failing that the stand-in becomes a node of its own.

use std::collections::{BTreeMap, HashMap, VecDeque};

use backtrail_event::{Name, Path};
use backtrail_graph::text::follow_links;
use backtrail_graph::{
    Batch, Description, Detail, Edge, Graph, Kind, ObjectId, Result, Time, query,
};

use super::Origin;

/// How many files the folder renames of one log may move in all. Without a limit, a small log could
/// cost its files times its renames.
const MAX_MOVES: usize = 2_000_000;
const MAX_REMEMBERED_RENAMES: usize = 4096;

struct StandIn {
    first_path: Vec<u8>,
    first_time: Time,
    facts: Vec<(Time, Detail)>,
    edges: Vec<Edge>,
}

pub(super) struct Names<'a> {
    pub origin: Origin,
    pub out: Batch,
    /// What was imported before.
    earlier: &'a Graph,
    holders: BTreeMap<Vec<u8>, ObjectId>,
    /// The path by which each file was last seen.
    pub paths: HashMap<ObjectId, Vec<u8>>,
    pub link_targets: HashMap<ObjectId, Vec<u8>>,
    stand_ins: HashMap<ObjectId, StandIn>,
    pub moves_left: usize,
    /// The latest folder renames, oldest first: when, from and to.
    moved_folders: VecDeque<(Time, Vec<u8>, Vec<u8>)>,
}

/// A path that lost its beginning must not pass for a whole one.
pub(super) fn spell(path: &Path) -> Vec<u8> {
    [if path.is_cut { &b".../"[..] } else { b"" }, &path.bytes].concat()
}

impl<'a> Names<'a> {
    pub fn new(origin: Origin, earlier: &'a Graph) -> Self {
        Self {
            origin,
            out: Batch::default(),
            earlier,
            holders: BTreeMap::new(),
            paths: HashMap::new(),
            link_targets: HashMap::new(),
            stand_ins: HashMap::new(),
            moves_left: MAX_MOVES,
            moved_folders: VecDeque::new(),
        }
    }

    /// The path that a caller meant, as far as the symlinks in this log tell.
    pub fn resolve(&self, name: &Name, follows_last: bool) -> Vec<u8> {
        if !name.folder.bytes.starts_with(b"/") {
            return [spell(&name.folder), name.text.clone()].join(&b'/');
        }
        let target_of = |path: &[u8]| {
            let target = self.holder(path).and_then(|link| self.link_targets.get(&link));
            Ok::<_, std::convert::Infallible>(target.cloned())
        };
        let Ok(path) = follow_links(&name.folder.bytes, &name.text, follows_last, target_of);
        path
    }

    pub fn holder(&self, path: &[u8]) -> Option<ObjectId> {
        self.holders.get(path).copied()
    }

    /// The kernel has shown that `path` leads to `file`.
    pub fn see(&mut self, file: ObjectId, path: &[u8], time: Time) {
        let previous = self.holder(path);
        if let Some(stand_in) = previous.filter(|previous| self.stand_ins.contains_key(previous)) {
            self.settle(stand_in, file);
        }
        self.give(file, path, time);
    }

    pub fn note_folder_rename(&mut self, time: Time, from: &[u8], to: &[u8]) {
        if self.moved_folders.len() == MAX_REMEMBERED_RENAMES {
            self.moved_folders.pop_front();
        }
        self.moved_folders.push_back((time, [from, b"/"].concat(), [to, b"/"].concat()));
    }

    /// A file that the kernel held can be named too late for its turn, after its folder has moved.
    pub fn catch_up(&mut self, file: ObjectId, mut path: Vec<u8>, mut time: Time) {
        let first = self.moved_folders.partition_point(|(moved, ..)| *moved <= time);
        for index in first..self.moved_folders.len() {
            // The two halves of an exchange share a time, and a file goes with only one.
            let (moved, from, to) = &self.moved_folders[index];
            let Some(rest) = path.strip_prefix(&from[..]).filter(|_| *moved > time) else {
                continue;
            };
            let new = [to, rest].concat();
            time = *moved;
            self.take_away(file, &path, time);
            self.give(file, &new, time);
            path = new;
        }
    }

    /// The file at `path`, or a stand-in for it.
    pub fn find(&mut self, path: &[u8], time: Time) -> ObjectId {
        self.holder(path).unwrap_or_else(|| self.stand_in(path, time))
    }

    pub fn stand_in(&mut self, path: &[u8], time: Time) -> ObjectId {
        let id = self.origin.by_name(Kind::File, path, time);
        let stand_in = StandIn {
            first_path: path.to_vec(),
            first_time: time,
            facts: Vec::new(),
            edges: Vec::new(),
        };
        self.stand_ins.insert(id, stand_in);
        self.give(id, path, time);
        id
    }

    pub fn give(&mut self, file: ObjectId, path: &[u8], time: Time) {
        self.fact(file, time, Detail::Named(path.to_vec()));
        self.holders.insert(path.to_vec(), file);
        self.paths.insert(file, path.to_vec());
    }

    pub fn take_away(&mut self, file: ObjectId, path: &[u8], time: Time) {
        self.fact(file, time, Detail::Unnamed(path.to_vec()));
        if self.holder(path) == Some(file) {
            self.holders.remove(path);
        }
    }

    /// The files below a folder, by the rest of their paths.
    pub fn under(&mut self, folder: &[u8], time: Time) -> Result<BTreeMap<Vec<u8>, ObjectId>> {
        if self.moves_left == 0 {
            return Ok(BTreeMap::new());
        }
        let prefix = [folder, b"/"].concat();
        let here =
            self.holders.range(prefix.clone()..).take_while(|(path, _)| path.starts_with(&prefix));
        // This log knows better where the files that it has seen are by now.
        let earlier = query::holders_under(self.earlier, &self.origin.host, folder, time)?;
        self.moves_left = self.moves_left.saturating_sub(earlier.len().max(here.clone().count()));
        let earlier = earlier.iter().filter(|(_, file)| !self.paths.contains_key(file));
        let all = earlier.map(|(path, file)| (path, file)).chain(here);
        Ok(all.map(|(path, &file)| (path[folder.len()..].to_vec(), file)).collect())
    }

    pub fn fact(&mut self, file: ObjectId, time: Time, detail: Detail) {
        match self.stand_ins.get_mut(&file) {
            Some(stand_in) => stand_in.facts.push((time, detail)),
            None => self.out.fact(file, time, detail),
        }
    }

    pub fn edge(&mut self, edge: Edge) {
        let file = if edge.cause.kind() == Kind::File { edge.cause } else { edge.effect };
        match self.stand_ins.get_mut(&file) {
            Some(stand_in) => stand_in.edges.push(edge),
            None => self.out.edge(edge),
        }
    }

    /// Moves all that waits on a stand-in to the file that it stood for.
    fn settle(&mut self, id: ObjectId, file: ObjectId) {
        let Some(stand_in) = self.stand_ins.remove(&id) else { return };
        self.paths.remove(&id);
        let target = self.link_targets.remove(&id);
        self.link_targets.extend(target.map(|target| (file, target)));
        for (time, detail) in stand_in.facts {
            if let Detail::Named(path) = &detail
                && self.holder(path) == Some(id)
            {
                self.holders.insert(path.clone(), file);
            }
            self.out.fact(file, time, detail);
        }
        let real = |end: ObjectId| if end == id { file } else { end };
        for edge in stand_in.edges {
            self.out.edge(Edge { cause: real(edge.cause), effect: real(edge.effect), ..edge });
        }
    }

    pub fn finish(mut self) -> Result<Batch> {
        for id in self.stand_ins.keys().copied().collect::<Vec<_>>() {
            let StandIn { first_path, first_time, facts, .. } = &self.stand_ins[&id];
            let (time, is_new) =
                (*first_time, facts.iter().any(|(_, detail)| *detail == Detail::Emptied));
            let file = if is_new {
                id
            } else {
                query::holder(self.earlier, &self.origin.host, first_path, time)?.unwrap_or(id)
            };
            if file == id && !self.link_targets.contains_key(&id) {
                self.out.fact(id, time, self.origin.described(Description::File { inode: None }));
            }
            self.settle(id, file);
        }
        Ok(self.out)
    }
}
