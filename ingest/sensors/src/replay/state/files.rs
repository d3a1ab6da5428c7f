//! Tracks which file each inode and each path stands for.
//!
//! An inode number is reused once its file is deleted, and some sensor events have only a path.
//! Paths are identified here by their [`path_key`](crate::replay::keys::path_key), which is also
//! the key of the first file that is found at a path without an inode.
//!
//! A *key* is the hash by which Backtrail's events refer to a process or an object.

use backtrail_event::{BootNs, Key, KeyKind};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Inode;
use crate::replay::keys::inode_key;

const MAX_INODES: usize = 400_000;
const MAX_PATHS: usize = 100_000;
/// A name that is still in use is emitted again this often, so that each slice has the names of its
/// files. A *slice* is a stored batch of edges and facts, which covers about an hour at most.
const ANNOUNCE_INTERVAL_NS: u64 = 3600 * 1_000_000_000;

#[derive(Serialize, Deserialize)]
struct InodeEntry {
    key: Key,
    /// The number of the file's names, as far as the log shows.
    link_count: i32,
}

#[derive(Serialize, Deserialize)]
struct PathEntry {
    key: Key,
    /// Whether the file is also known by its inode.
    has_inode: bool,
    /// The inode with which the path was last resolved.
    last_inode: Option<Inode>,
    /// When the name was last emitted, if it has been.
    announced_at: Option<BootNs>,
}

pub struct Resolution {
    pub key: Key,
    /// Whether the caller must emit the name, because it is new or was last emitted long ago.
    pub must_announce: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Files {
    inodes: HashMap<Inode, InodeEntry>,
    paths: HashMap<Key, PathEntry>,
    /// Whether inodes have been evicted, after which an unknown inode need not be a new one.
    has_evicted_inodes: bool,
    /// Whether entries have been dropped that cannot be derived again, so that one file may get two
    /// keys.
    pub has_forgotten: bool,
}

impl Files {
    /// Returns the file that a call found at `path`, and remembers that it is there.
    pub fn resolve(&mut self, path: Key, inode: Option<Inode>, now: BootNs) -> Resolution {
        self.evict_if_full();
        let entry = self.paths.get(&path);
        let key = match inode {
            None => entry.map_or(path, |entry| entry.key),
            Some(inode) => {
                // A file that was known only by this path keeps its key when its inode appears.
                let key_if_new = match entry {
                    Some(entry) if !entry.has_inode && !self.has_evicted_inodes => entry.key,
                    _ => inode_key(KeyKind::File, inode),
                };
                self.inodes
                    .entry(inode)
                    .or_insert(InodeEntry { key: key_if_new, link_count: 1 })
                    .key
            }
        };
        let has_inode = inode.is_some() || entry.is_some_and(|entry| entry.has_inode);
        let last_inode = inode.or(entry.and_then(|entry| entry.last_inode));
        let must_announce = self.bind_path(path, key, has_inode, now);
        if let Some(entry) = self.paths.get_mut(&path) {
            entry.last_inode = last_inode;
        }
        Resolution { key, must_announce }
    }

    /// Returns the file that `path` last led to, if it had the number of `inode` on another device.
    /// Disks can be renumbered at boot.
    pub fn find_on_other_device(&self, path: Key, inode: Inode) -> Option<Key> {
        let entry = self.paths.get(&path)?;
        let last = entry.last_inode?;
        (last.number == inode.number && last.device != inode.device).then_some(entry.key)
    }

    /// Returns the file that has been found at `path`, if its inode is not known.
    pub fn find_without_inode(&self, path: Key) -> Option<Key> {
        let entry = self.paths.get(&path)?;
        (!entry.has_inode && entry.announced_at.is_some()).then_some(entry.key)
    }

    /// Whether `path` is already known to lead to `inode`.
    pub fn leads_to(&self, path: Key, inode: Inode) -> bool {
        match (self.paths.get(&path), self.inodes.get(&inode)) {
            (Some(by_path), Some(by_inode)) => by_path.key == by_inode.key,
            _ => false,
        }
    }

    /// Notes that `inode` now belongs to the new file `key`.
    pub fn create(&mut self, inode: Inode, key: Key) {
        self.inodes.insert(inode, InodeEntry { key, link_count: 1 });
    }

    pub fn adjust_link_count(&mut self, inode: Option<Inode>, change: i32) {
        if let Some(entry) = inode.and_then(|inode| self.inodes.get_mut(&inode)) {
            entry.link_count = entry.link_count.saturating_add(change);
        }
    }

    /// Notes that `path` leads to the file `key`. Returns whether the caller must emit the name.
    pub fn bind_path(&mut self, path: Key, key: Key, has_inode: bool, now: BootNs) -> bool {
        let new_entry = |announced_at| PathEntry { key, has_inode, last_inode: None, announced_at };
        let entry = self.paths.entry(path).or_insert(new_entry(None));
        let must_announce = entry.key != key
            || entry.has_inode != has_inode
            || entry.announced_at.is_none_or(|time| now.0 - time.0 > ANNOUNCE_INTERVAL_NS);
        if must_announce {
            *entry = new_entry(Some(now));
        }
        must_announce
    }

    /// Notes that `path` no longer leads to its file. If that file was known only by the path,
    /// `next_key` becomes the key of the next file that is found there.
    pub fn unbind_path(&mut self, path: Key, next_key: Key) {
        if self.paths.get(&path).is_some_and(|entry| entry.has_inode) {
            self.paths.remove(&path);
        } else {
            let entry =
                PathEntry { key: next_key, has_inode: false, last_inode: None, announced_at: None };
            self.paths.insert(path, entry);
        }
    }

    /// Drops the entries of deleted files, and those whose key can be derived again. If that frees
    /// too little, drops the whole table.
    fn evict_if_full(&mut self) {
        if self.paths.len() > MAX_PATHS {
            self.paths.retain(|&path, entry| !entry.has_inode && entry.key != path);
            if self.paths.len() > MAX_PATHS / 2 {
                self.paths = HashMap::default();
                self.has_forgotten = true;
            }
        }
        if self.inodes.len() > MAX_INODES {
            self.has_evicted_inodes = true;
            self.inodes.retain(|&inode, entry| {
                entry.link_count > 0 && entry.key != inode_key(KeyKind::File, inode)
            });
            if self.inodes.len() > MAX_INODES / 4 * 3 {
                self.inodes = HashMap::default();
                self.has_forgotten = true;
            }
        }
    }
}
