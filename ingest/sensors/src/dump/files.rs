//! The name and inode under which each object is opened.
//!
//! What has no name, such as a pipe, is given one. Two processes that open it then meet at its inode,
//! as they would at a named pipe, and nobody needs to know which ancestor made it.

use std::collections::BTreeMap;

use backtrail_event::{Key, KeyKind, Path, PathArg};

use super::call::{Inode, Item, REGULAR};
use super::recent::Recent;

const MAX_FILES: usize = 250_000;
/// For one rename of a folder. The rest keep their old paths until they are described again.
const MAX_MOVES: usize = 10_000;
/// Linux assigns no major number from here on.
const FIRST_MAJOR: u32 = 512;

struct File {
    /// Empty if it has none.
    name: Vec<u8>,
    /// Once shown it must stay, even if it was made up.
    inode: u64,
    /// How often the key has come to stand for a new object.
    life: u32,
    /// Changes with the name and the life.
    version: u32,
}

pub(super) struct Files {
    by_key: Recent<File>,
    by_name: BTreeMap<Vec<u8>, Key>,
}

/// Always absolute, or a reader would look for it in the working folder.
pub(super) fn rooted(path: &Path) -> Vec<u8> {
    let start: &[u8] = if path.is_cut { b"/.../" } else { b"/" };
    [start, path.bytes.strip_prefix(b"/").unwrap_or(&path.bytes)].concat()
}

pub(super) fn absolute(name: &PathArg) -> Vec<u8> {
    join(&rooted(&name.dir), &name.text)
}

/// `..` stays, since it may follow a symlink.
pub(super) fn join(folder: &[u8], text: &[u8]) -> Vec<u8> {
    let folder = if text.starts_with(b"/") { &[] } else { folder };
    let parts = [folder, text].into_iter().flat_map(|path| path.split(|&byte| byte == b'/'));
    let parts = Vec::from_iter(parts.filter(|part| !matches!(*part, b"" | b".")));
    [b"/", &parts.join(&b'/')[..]].concat()
}

fn label_and_mode(key: Key) -> (&'static str, u32) {
    const FIFO: u32 = 0o010_600;
    match key.kind() {
        Some(KeyKind::File) => ("file", REGULAR),
        Some(KeyKind::Terminal | KeyKind::Device) => ("device", 0o020_600),
        Some(KeyKind::Segment | KeyKind::Memory) => ("memory", REGULAR),
        Some(KeyKind::Pipe) => ("pipe", FIFO),
        Some(KeyKind::Eventfd) => ("eventfd", FIFO),
        Some(KeyKind::Queue) => ("queue", FIFO),
        Some(KeyKind::Semaphores) => ("semaphores", FIFO),
        _ => ("socket", FIFO),
    }
}

impl Files {
    pub fn new() -> Self {
        Self { by_key: Recent::new(MAX_FILES), by_name: BTreeMap::new() }
    }

    /// Changes nothing about a key that is known.
    pub fn foresee(&mut self, key: Key, inode: u64, path: &Path) {
        let name = || if path.bytes.is_empty() { Vec::new() } else { rooted(path) };
        self.by_key.get_or(key, || File { name: name(), inode, life: 0, version: 0 });
    }

    pub fn describe(&mut self, key: Key, inode: u64, path: &Path) {
        self.foresee(key, inode, path);
        if path.is_unlinked {
            self.unlink(key, &rooted(path));
        } else if !path.bytes.is_empty() {
            self.name(key, rooted(path));
        }
    }

    pub fn name(&mut self, key: Key, name: Vec<u8>) {
        if self.by_name.len() >= 2 * MAX_FILES {
            let by_key = &self.by_key;
            self.by_name.retain(|name, key| by_key.peek(*key).is_some_and(|it| it.name == *name));
        }
        self.by_name.insert(name.clone(), key);
        self.spell(key, name);
    }

    /// Whoever still uses the file must not seem to find it by that name.
    pub fn unlink(&mut self, key: Key, name: &[u8]) {
        if self.holder(name) == Some(key) {
            self.by_name.remove(name);
        }
        // Its version stays, so that those who have it open need not open it again.
        let file = self.get(key);
        if file.name == name || file.name.is_empty() {
            file.name = [name, b" (deleted)"].concat();
        }
    }

    pub fn forget_name(&mut self, name: &[u8]) {
        self.by_name.remove(name);
    }

    /// Takes away the names below a folder, and returns them without it.
    pub fn take_below(&mut self, folder: &[u8]) -> Vec<(Vec<u8>, Key)> {
        let below = self.by_name.range([folder, b"/"].concat()..[folder, b"0"].concat());
        let below = Vec::from_iter(below.take(MAX_MOVES).map(|(name, key)| (name.clone(), *key)));
        below.iter().for_each(|(name, _)| self.forget_name(name));
        below.into_iter().map(|(name, key)| (name[folder.len()..].to_vec(), key)).collect()
    }

    pub fn renew(&mut self, key: Key) {
        let file = self.get(key);
        (file.life, file.version) = (file.life.wrapping_add(1), file.version.wrapping_add(1));
    }

    pub fn holder(&self, name: &[u8]) -> Option<Key> {
        self.by_name.get(name).copied()
    }

    pub fn version(&mut self, key: Key) -> u32 {
        self.get(key).version
    }

    /// A recording has no device numbers. One from the key keeps apart the files that share an inode
    /// number, on two file systems or one after the other.
    pub fn item(&mut self, key: Key) -> Item {
        let ((label, mode), file) = (label_and_mode(key), self.get(key));
        let minor = ((key.0 >> 12) as u32).wrapping_add(file.life) & 0xf_ffff;
        let device = (FIRST_MAJOR + (key.0 >> 4) as u32 % 256, minor);
        let name = match &file.name[..] {
            b"" => format!("/{label}:[{}]", file.inode).into_bytes(),
            name => name.to_vec(),
        };
        Item { name, inode: Some(Inode { device, number: file.inode }), mode, nametype: "NORMAL" }
    }

    /// As a call named it. Without a key, the reader is left to go by the name.
    pub fn item_at(&mut self, name: &[u8], key: Option<Key>) -> Item {
        match key {
            Some(key) => Item { name: name.to_vec(), ..self.item(key) },
            None => Item::named(name, REGULAR),
        }
    }

    fn spell(&mut self, key: Key, name: Vec<u8>) {
        let file = self.get(key);
        if file.name != name {
            (file.name, file.version) = (name, file.version.wrapping_add(1));
        }
    }

    fn get(&mut self, key: Key) -> &mut File {
        let inode = key.0 >> 32;
        self.by_key.get_or(key, || File { name: Vec::new(), inode, life: 0, version: 0 })
    }
}
