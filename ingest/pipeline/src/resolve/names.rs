//! Which file each path leads to, as the log goes on.
//!
//! A call can name a file that the kernel has not identified. The file then gets a stand-in, whose
//! edges and facts wait until a later record shows what is at that path. If none does, earlier
//! recordings are asked, and failing that the stand-in becomes a node of its own.

use std::collections::{BTreeMap, VecDeque};

use backtrail_event::{Path, PathArg};
use backtrail_graph::text::{CUT_PATH_PREFIX, resolve_symlinks, stored_name};
use backtrail_graph::{Batch, Description, Detail, Edge, Kind, ObjectId, Result, Time};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::Boot;

/// How many files the folder renames of one log may move in all. Without a limit, a small log could
/// cost its files times its renames.
const MAX_MOVES: usize = 2_000_000;
const MAX_REMEMBERED_RENAMES: usize = 4096;
/// With more, all are forgotten. The store still has them, but not which are symlinks.
const MAX_NAMES: usize = 250_000;
/// A server has these tables for each of its hosts, and sheds all names but so many.
const RECENT_NAMES: usize = 256;
const MAX_LASTING_NAMES: usize = 8192;
/// How much a stand-in keeps for its file, once that has gone to the store.
const MAX_RETAINED_ITEMS: usize = 256;
/// A log names a file again in each window, which would pile up on the files that all processes use.
const DESCRIBE_INTERVAL_NS: u64 = 24 * 3600 * 1_000_000_000;

/// What a name takes in a table beside its own bytes.
const ENTRY_OVERHEAD_BYTES: usize = 72;

/// Knows the names in earlier logs, and in this log's earlier batches.
pub(crate) trait NameLookup: Send {
    /// The object that a name led to at `time`.
    fn holder(&self, name: &[u8], time: Time) -> Result<Option<ObjectId>>;

    /// Every path below `directory` at `time`, with the object that it led to.
    fn holders_under(&self, directory: &[u8], time: Time) -> Result<Vec<(Vec<u8>, ObjectId)>>;
}

/// The fields of `Names` that a checkpoint has, in the order in which `Names::saved` gives them.
#[derive(Deserialize)]
pub(super) struct SavedNames {
    holders: BTreeMap<Vec<u8>, ObjectId>,
    paths: HashMap<ObjectId, Vec<u8>>,
    described: HashMap<ObjectId, Time>,
    link_targets: HashMap<ObjectId, Vec<u8>>,
    placeholders: HashMap<ObjectId, Placeholder>,
    dir_renames: VecDeque<(Time, Vec<u8>, Vec<u8>)>,
    has_stale_names: bool,
    has_other_roots: bool,
}

#[derive(Serialize, Deserialize)]
struct Placeholder {
    first_path: Vec<u8>,
    first_time: Time,
    facts: Vec<(Time, Detail)>,
    edges: Vec<Edge>,
    /// How many of each have gone to the store, and as which file's.
    flushed: (usize, usize, Option<ObjectId>),
}

pub(super) struct Names {
    pub origin: Boot,
    pub batch: Batch,
    pub lookup: Box<dyn NameLookup>,
    holders: BTreeMap<Vec<u8>, ObjectId>,
    /// The path by which each file was last seen.
    pub paths: HashMap<ObjectId, Vec<u8>>,
    /// When each was last described by that path.
    described: HashMap<ObjectId, Time>,
    pub link_targets: HashMap<ObjectId, Vec<u8>>,
    placeholders: HashMap<ObjectId, Placeholder>,
    /// The stand-ins that have something which has not gone to the store.
    unflushed: HashSet<ObjectId>,
    /// The container of the process whose event is in hand, or empty.
    pub container: Vec<u8>,
    moves_left: usize,
    pub has_stale_names: bool,
    pub has_other_roots: bool,
    /// The latest folder renames, oldest first: when, from and to.
    dir_renames: VecDeque<(Time, Vec<u8>, Vec<u8>)>,
    /// The last files to get a name.
    recent: VecDeque<ObjectId>,
}

pub(super) fn path_bytes(path: &Path) -> Vec<u8> {
    [if path.is_cut { CUT_PATH_PREFIX } else { b"" }, &path.bytes].concat()
}

impl Names {
    pub fn new(origin: Boot, lookup: Box<dyn NameLookup>) -> Self {
        Self {
            origin,
            batch: Batch::default(),
            lookup,
            holders: BTreeMap::new(),
            paths: HashMap::default(),
            described: HashMap::default(),
            link_targets: HashMap::default(),
            placeholders: HashMap::default(),
            unflushed: HashSet::default(),
            container: Vec::new(),
            moves_left: MAX_MOVES,
            has_stale_names: false,
            has_other_roots: false,
            dir_renames: VecDeque::new(),
            recent: VecDeque::new(),
        }
    }

    /// A path as it is stored. Outside containers, all mount namespaces share one set of names.
    pub fn stored_name(&self, path: &Path) -> Vec<u8> {
        stored_name(self.container_of(path), &path_bytes(path))
    }

    fn container_of(&self, path: &Path) -> &[u8] {
        if path.is_from_own_root { &self.container } else { &[] }
    }

    /// The path that a caller meant, as far as the symlinks in this log tell.
    pub fn resolve(&self, name: &PathArg, follows_last: bool) -> Vec<u8> {
        if !name.dir.bytes.starts_with(b"/") {
            let slash: &[u8] = if name.text.is_empty() { b"" } else { b"/" };
            return [&path_bytes(&name.dir), slash, &name.text].concat();
        }
        let container = self.container_of(&name.dir);
        let target_of = |path: &[u8]| {
            let link = self.holder(&stored_name(container, path));
            Ok::<_, std::convert::Infallible>(
                link.and_then(|link| self.link_targets.get(&link)).cloned(),
            )
        };
        let Ok(path) = resolve_symlinks(&name.dir.bytes, &name.text, follows_last, target_of);
        stored_name(container, &path)
    }

    pub fn holder(&self, path: &[u8]) -> Option<ObjectId> {
        self.holders.get(path).copied()
    }

    /// Whether the store has yet to hear that the kernel has shown `file` at `path`.
    pub fn needs_description(&mut self, file: ObjectId, path: &[u8], time: Time) -> bool {
        let is_fresh = |last: &Time| time.0.saturating_sub(last.0) < DESCRIBE_INTERVAL_NS;
        let is_known = self.described.get(&file).is_some_and(is_fresh)
            && self.paths.get(&file).is_some_and(|last| last == path)
            && self.holder(path) == Some(file);
        if !is_known {
            self.described.insert(file, time);
        }
        !is_known
    }

    /// The kernel has shown that `path` leads to `file`.
    pub fn observe(&mut self, file: ObjectId, path: &[u8], time: Time) {
        let previous = self.holder(path);
        if let Some(stand_in) = previous.filter(|previous| self.placeholders.contains_key(previous))
        {
            self.resolve_placeholder(stand_in, file);
        }
        self.add_name(file, path, time);
    }

    pub fn note_dir_rename(&mut self, time: Time, from: &[u8], to: &[u8]) {
        if self.dir_renames.len() == MAX_REMEMBERED_RENAMES {
            self.dir_renames.pop_front();
        }
        self.dir_renames.push_back((time, [from, b"/"].concat(), [to, b"/"].concat()));
    }

    /// A file that the kernel held can be named too late for its turn, after its folder has moved.
    pub fn apply_later_dir_renames(&mut self, file: ObjectId, mut path: Vec<u8>, mut time: Time) {
        let first = self.dir_renames.partition_point(|(moved, ..)| *moved <= time);
        for index in first..self.dir_renames.len() {
            // The two halves of an exchange share a time, and a file goes with only one.
            let (moved, from, to) = &self.dir_renames[index];
            let Some(rest) = path.strip_prefix(&from[..]).filter(|_| *moved > time) else {
                continue;
            };
            let new = [to, rest].concat();
            time = *moved;
            self.remove_name(file, &path, time);
            self.add_name(file, &new, time);
            path = new;
        }
    }

    /// The file at `path`, or a stand-in for it.
    pub fn holder_or_placeholder(&mut self, path: &[u8], time: Time) -> ObjectId {
        self.holder(path).unwrap_or_else(|| self.add_placeholder(path, time))
    }

    pub fn add_placeholder(&mut self, path: &[u8], time: Time) -> ObjectId {
        let id = self.origin.object_by_name(Kind::File, path, time);
        let stand_in = Placeholder {
            first_path: path.to_vec(),
            first_time: time,
            facts: Vec::new(),
            edges: Vec::new(),
            flushed: (0, 0, None),
        };
        self.placeholders.insert(id, stand_in);
        self.add_name(id, path, time);
        id
    }

    pub fn add_name(&mut self, file: ObjectId, path: &[u8], time: Time) {
        self.add_fact(file, time, Detail::Named(path.to_vec()));
        self.holders.insert(path.to_vec(), file);
        self.recent.truncate(RECENT_NAMES - 1);
        self.recent.push_front(file);
        self.paths.insert(file, path.to_vec());
    }

    pub fn remove_name(&mut self, file: ObjectId, path: &[u8], time: Time) {
        self.add_fact(file, time, Detail::NameRemoved(path.to_vec()));
        if self.holder(path) == Some(file) {
            self.holders.remove(path);
        }
    }

    /// The files below a folder, by the rest of their paths.
    pub fn files_under(
        &mut self,
        folder: &[u8],
        time: Time,
    ) -> Result<BTreeMap<Vec<u8>, ObjectId>> {
        if self.moves_left == 0 {
            self.has_stale_names = true;
            return Ok(BTreeMap::new());
        }
        let prefix = [folder, b"/"].concat();
        let here =
            self.holders.range(prefix.clone()..).take_while(|(path, _)| path.starts_with(&prefix));
        // This log knows better where the files that it has seen are by now.
        let earlier = self.lookup.holders_under(folder, time)?;
        self.moves_left = self.moves_left.saturating_sub(earlier.len().max(here.clone().count()));
        let earlier = earlier.iter().filter(|(_, file)| !self.paths.contains_key(file));
        let all = earlier.map(|(path, file)| (path, file)).chain(here);
        Ok(all.map(|(path, &file)| (path[folder.len()..].to_vec(), file)).collect())
    }

    pub fn add_fact(&mut self, file: ObjectId, time: Time, detail: Detail) {
        match self.placeholders.get_mut(&file) {
            Some(stand_in) => {
                stand_in.facts.push((time, detail));
                self.unflushed.insert(file);
            }
            None => self.batch.add_fact(file, time, detail),
        }
    }

    pub fn add_edge(&mut self, edge: Edge) {
        let file = if edge.cause.kind() == Kind::File { edge.cause } else { edge.effect };
        match self.placeholders.get_mut(&file) {
            Some(stand_in) => {
                stand_in.edges.push(edge);
                self.unflushed.insert(file);
            }
            None => self.batch.add_edge(edge),
        }
    }

    /// Moves all that waits on a stand-in to the file that it stood for.
    fn resolve_placeholder(&mut self, id: ObjectId, file: ObjectId) {
        let Some(stand_in) = self.placeholders.remove(&id) else { return };
        self.paths.remove(&id);
        let target = self.link_targets.remove(&id);
        self.link_targets.extend(target.map(|target| (file, target)));
        for (time, detail) in stand_in.facts {
            if let Detail::Named(path) = &detail
                && self.holder(path) == Some(id)
            {
                self.holders.insert(path.clone(), file);
            }
            self.batch.add_fact(file, time, detail);
        }
        stand_in
            .edges
            .iter()
            .for_each(|edge| self.batch.add_edge(replace_placeholder(edge, id, file)));
    }

    /// Stores what waits on stand-ins. They stay, since a later record may yet show their files.
    pub fn flush(&mut self) -> Result<()> {
        for id in std::mem::take(&mut self.unflushed) {
            let Some(stand_in) = self.placeholders.get_mut(&id) else { continue };
            let Placeholder { first_path, first_time, facts, edges, flushed: published } = stand_in;
            let is_new = facts.iter().any(|(_, detail)| *detail == Detail::Truncated);
            let file = match published.2 {
                Some(file) => file,
                None if is_new => id,
                None => self.lookup.holder(first_path, *first_time)?.unwrap_or(id),
            };
            if published.2.is_none() && !is_new {
                let (host, name) = (self.origin.host.clone(), first_path.clone());
                self.batch.add_fact(file, *first_time, Detail::Guessed { host, name });
            }
            if file == id && !self.link_targets.contains_key(&id) {
                self.batch.add_fact(
                    id,
                    *first_time,
                    self.origin.described(Description::File { inode: None }),
                );
            }
            for (time, detail) in &facts[published.0..] {
                self.batch.add_fact(file, *time, detail.clone());
            }
            edges[published.1..]
                .iter()
                .for_each(|edge| self.batch.add_edge(replace_placeholder(edge, id, file)));
            *published = (facts.len(), edges.len(), Some(file));
            if facts.len() + edges.len() > MAX_RETAINED_ITEMS {
                (*facts, *edges, *published) = (Vec::new(), Vec::new(), (0, 0, Some(file)));
            }
        }
        self.moves_left = MAX_MOVES;
        Ok(())
    }

    /// Keeps the tables within their bounds. What is in `out` must go to the store next.
    pub fn trim(&mut self) -> Result<()> {
        if self.holders.len().max(self.paths.len()) > MAX_NAMES {
            self.flush()?;
            self.clear();
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        (self.holders, self.paths, self.link_targets, self.placeholders) = Default::default();
        self.described.clear();
    }

    /// Forgets those that are unlikely to be used again. The store must have them all.
    pub fn evict(&mut self) {
        let recent = HashSet::from_iter(self.recent.iter().copied());
        let is_kept = |file: &ObjectId| {
            recent.contains(file)
                || self.described.contains_key(file)
                || self.link_targets.contains_key(file)
        };
        self.holders.retain(|_, file| is_kept(file));
        self.paths.retain(|file, _| is_kept(file));
        self.placeholders.retain(|file, _| is_kept(file));
        self.paths.shrink_to_fit();
        if self.paths.len() > MAX_LASTING_NAMES {
            self.clear();
        }
    }

    /// All that outlasts an event, for `restore`.
    pub fn saved(&self) -> impl Serialize {
        let Self {
            holders,
            paths,
            described,
            link_targets,
            placeholders: stand_ins,
            dir_renames: moved_folders,
            ..
        } = self;
        (
            (holders, paths, described, link_targets),
            (stand_ins, moved_folders),
            (self.has_stale_names, self.has_other_roots),
        )
    }

    pub fn restore(&mut self, saved: SavedNames) {
        self.holders = saved.holders;
        self.paths = saved.paths;
        self.described = saved.described;
        self.link_targets = saved.link_targets;
        self.placeholders = saved.placeholders;
        self.dir_renames = saved.dir_renames;
        self.has_stale_names = saved.has_stale_names;
        self.has_other_roots = saved.has_other_roots;
    }

    pub fn memory_bytes(&self) -> usize {
        let names =
            self.holders.keys().chain(self.paths.values()).chain(self.link_targets.values());
        let moves = self.dir_renames.iter().flat_map(|(_, from, to)| [from, to]);
        let names: usize = names.chain(moves).map(|name| ENTRY_OVERHEAD_BYTES + name.len()).sum();
        names + self.placeholders.values().map(Placeholder::memory_bytes).sum::<usize>()
    }
}

impl Placeholder {
    fn memory_bytes(&self) -> usize {
        let names = self.facts.iter().map(|(_, detail)| match detail {
            Detail::Named(name) | Detail::PreviouslyNamed(name) | Detail::NameRemoved(name) => {
                name.len()
            }
            _ => 0,
        });
        let lists = size_of_val(&self.facts[..]) + size_of_val(&self.edges[..]);
        size_of::<Self>() + self.first_path.len() + lists + names.sum::<usize>()
    }
}

fn replace_placeholder(edge: &Edge, stand_in: ObjectId, file: ObjectId) -> Edge {
    let real = |end: ObjectId| if end == stand_in { file } else { end };
    Edge { cause: real(edge.cause), effect: real(edge.effect), ..*edge }
}
