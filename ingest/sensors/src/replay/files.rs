//! Which file an inode number or a path stands for. A number is used again once its file has gone, and
//! some reports have only a path.

use backtrail_event::{BootNs, Key, KeyKind};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{key, key_of};
use crate::Inode;

const MAX_INODES: usize = 400_000;
const MAX_PATHS: usize = 100_000;
/// So that each slice has the names of its files.
const TELL_EVERY_NS: u64 = 3600 * 1_000_000_000;

#[derive(Serialize, Deserialize)]
struct Known {
    key: Key,
    /// As far as the log shows.
    links: i32,
}

#[derive(Serialize, Deserialize)]
struct Named {
    key: Key,
    has_inode: bool,
    /// With which it was last found.
    inode: Option<Inode>,
    told: Option<BootNs>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Files {
    inodes: HashMap<Inode, Known>,
    /// By the hash of a container and a path.
    paths: HashMap<Key, Named>,
    has_trimmed: bool,
    pub has_forgotten: bool,
}

pub(super) fn path_key(container: &str, path: &[u8]) -> Key {
    key_of(KeyKind::File, &[container.as_bytes(), b"\0", path].concat())
}

/// That of the first file that the log shows to have had the number.
pub(super) fn inode_key(kind: KeyKind, Inode { device, number }: Inode) -> Key {
    key(kind, [device.0.into(), device.1.into(), number])
}

impl Files {
    /// Also returns whether the name is news.
    pub fn find(&mut self, path: Key, inode: Option<Inode>, now: BootNs) -> (Key, bool) {
        self.trim();
        let named = self.paths.get(&path);
        let key = match inode {
            None => named.map_or(path, |named| named.key),
            Some(inode) => {
                let by_path = named.filter(|named| !named.has_inode && !self.has_trimmed);
                let key =
                    by_path.map_or_else(|| inode_key(KeyKind::File, inode), |named| named.key);
                self.inodes.entry(inode).or_insert(Known { key, links: 1 }).key
            }
        };
        let has_inode = inode.is_some() || named.is_some_and(|named| named.has_inode);
        let last = inode.or(named.and_then(|named| named.inode));
        let is_news = self.give(path, key, has_inode, now);
        self.paths.entry(path).and_modify(|named| named.inode = last);
        (key, is_news)
    }

    /// The file that `path` had with this number on another device. Disks can be renumbered at boot.
    pub fn on_other_device(&self, path: Key, inode: Inode) -> Option<Key> {
        let named = self.paths.get(&path)?;
        named.inode.filter(|old| old.number == inode.number && *old != inode).map(|_| named.key)
    }

    /// The file that has been found at `path`, if its inode has not.
    pub fn by_path_only(&self, path: Key) -> Option<Key> {
        let named = self.paths.get(&path)?;
        (!named.has_inode && named.told.is_some()).then_some(named.key)
    }

    /// Whether `path` is known to lead to this inode already.
    pub fn has(&self, path: Key, inode: Inode) -> bool {
        let both = self.paths.get(&path).zip(self.inodes.get(&inode));
        both.is_some_and(|(named, known)| named.key == known.key)
    }

    pub fn create(&mut self, inode: Inode, key: Key) {
        self.inodes.insert(inode, Known { key, links: 1 });
    }

    pub fn count_link(&mut self, inode: Option<Inode>, change: i32) {
        if let Some(known) = inode.and_then(|inode| self.inodes.get_mut(&inode)) {
            known.links = known.links.saturating_add(change);
        }
    }

    /// Returns whether that is news.
    pub fn give(&mut self, path: Key, key: Key, has_inode: bool, now: BootNs) -> bool {
        let named =
            self.paths.entry(path).or_insert(Named { key, has_inode, inode: None, told: None });
        let is_stale = |told: BootNs| now.0 - told.0 > TELL_EVERY_NS;
        let is_news =
            (named.key, named.has_inode) != (key, has_inode) || named.told.is_none_or(is_stale);
        if is_news {
            *named = Named { key, has_inode, inode: None, told: Some(now) };
        }
        is_news
    }

    /// `next` is the key of whatever is next found there without an inode.
    pub fn take_away(&mut self, path: Key, next: Key) {
        match self.paths.get(&path) {
            Some(Named { has_inode: true, .. }) => drop(self.paths.remove(&path)),
            _ => drop(
                self.paths
                    .insert(path, Named { key: next, has_inode: false, inode: None, told: None }),
            ),
        }
    }

    /// Forgets first what can be worked out again, or has been deleted.
    fn trim(&mut self) {
        if self.paths.len() > MAX_PATHS {
            self.paths.retain(|&path, named| !named.has_inode && named.key != path);
            if self.paths.len() > MAX_PATHS / 2 {
                (self.paths, self.has_forgotten) = (HashMap::default(), true);
            }
        }
        if self.inodes.len() > MAX_INODES {
            self.has_trimmed = true;
            self.inodes
                .retain(|&at, known| known.links > 0 && known.key != inode_key(KeyKind::File, at));
            if self.inodes.len() > MAX_INODES / 4 * 3 {
                (self.inodes, self.has_forgotten) = (HashMap::default(), true);
            }
        }
    }
}
