//! Tracks the name and the inode under which a dump opens each object.
//!
//! An object without a name, such as a pipe, is given one. Two processes that open it then meet at
//! its inode, as they would at a named pipe, so the dump need not know which ancestor created it.
//!
//! A *dump* writes a recording as an audit log. The recording names each object by a hash, its
//! *key*.

use std::collections::BTreeMap;

use backtrail_event::{Key, KeyKind, Path};

use super::call::{FILE_MODE, PathRecord};
use super::lru::LruMap;
use super::paths::absolute_path;
use crate::linux::{S_IFCHR, S_IFIFO};
use crate::{DeviceNumber, Inode, NameType};

const MAX_FILES: usize = 250_000;
/// The most files that one rename of a directory moves. The others keep their old paths until they
/// are described again.
const MAX_MOVED_FILES: usize = 10_000;
/// Linux assigns no major number from here on, so synthetic devices cannot be taken for real ones.
const FIRST_SYNTHETIC_MAJOR: u32 = 512;

struct File {
    /// The absolute path, which is empty if the file has none.
    name: Vec<u8>,
    /// Once the log has shown this number it must not change, even if it is synthetic.
    inode: u64,
    /// How often the key has come to stand for a new object.
    generation: u32,
    /// A counter that changes whenever the name or the generation does.
    revision: u32,
}

impl File {
    fn new(name: Vec<u8>, inode: u64) -> Self {
        Self { name, inode, generation: 0, revision: 0 }
    }
}

pub(super) struct Files {
    by_key: LruMap<File>,
    by_name: BTreeMap<Vec<u8>, Key>,
}

/// Returns the word for an object's synthetic name, and the mode that it is shown with.
fn label_and_mode(key: Key) -> (&'static str, u32) {
    const FIFO_MODE: u32 = S_IFIFO | 0o600;
    match key.kind() {
        Some(KeyKind::File) => ("file", FILE_MODE),
        Some(KeyKind::Terminal | KeyKind::Device) => ("device", S_IFCHR | 0o600),
        Some(KeyKind::Segment | KeyKind::Memory) => ("memory", FILE_MODE),
        Some(KeyKind::Pipe) => ("pipe", FIFO_MODE),
        Some(KeyKind::Eventfd) => ("eventfd", FIFO_MODE),
        Some(KeyKind::Queue) => ("queue", FIFO_MODE),
        Some(KeyKind::Semaphores) => ("semaphores", FIFO_MODE),
        _ => ("socket", FIFO_MODE),
    }
}

impl Files {
    pub fn new() -> Self {
        Self { by_key: LruMap::new(MAX_FILES), by_name: BTreeMap::new() }
    }

    pub fn insert_if_new(&mut self, key: Key, inode: u64, path: &Path) {
        self.by_key.get_or_insert_with(key, || {
            let name = if path.bytes.is_empty() { Vec::new() } else { absolute_path(path) };
            File::new(name, inode)
        });
    }

    /// Applies a recording's description of a file.
    pub fn update(&mut self, key: Key, inode: u64, path: &Path) {
        self.insert_if_new(key, inode, path);
        if path.is_unlinked {
            self.unlink(key, &absolute_path(path));
        } else if !path.bytes.is_empty() {
            self.set_name(key, absolute_path(path));
        }
    }

    pub fn set_name(&mut self, key: Key, name: Vec<u8>) {
        if self.by_name.len() >= 2 * MAX_FILES {
            let by_key = &self.by_key;
            self.by_name
                .retain(|name, key| by_key.peek(*key).is_some_and(|file| file.name == *name));
        }
        self.by_name.insert(name.clone(), key);
        let file = self.file_mut(key);
        if file.name != name {
            file.name = name;
            file.revision = file.revision.wrapping_add(1);
        }
    }

    /// Takes `name` from a file. A process that uses the file later opens it as `NAME (deleted)`,
    /// so that it does not seem to find it under the old name.
    pub fn unlink(&mut self, key: Key, name: &[u8]) {
        if self.key_at(name) == Some(key) {
            self.by_name.remove(name);
        }
        // The revision stays, so that processes that have the file open need not open it again.
        let file = self.file_mut(key);
        if file.name == name || file.name.is_empty() {
            file.name = [name, b" (deleted)"].concat();
        }
    }

    pub fn forget_name(&mut self, name: &[u8]) {
        self.by_name.remove(name);
    }

    /// Forgets the names below `old_dir`, and returns each file with its name below `new_dir`.
    pub fn take_descendants(&mut self, old_dir: &[u8], new_dir: &[u8]) -> Vec<(Key, Vec<u8>)> {
        // `0` is the byte after `/`.
        let range = [old_dir, b"/"].concat()..[old_dir, b"0"].concat();
        let descendants = self.by_name.extract_if(range, |_, _| true).take(MAX_MOVED_FILES);
        descendants.map(|(name, key)| (key, [new_dir, &name[old_dir.len()..]].concat())).collect()
    }

    /// Notes that `key` has come to stand for a new object.
    pub fn start_new_generation(&mut self, key: Key) {
        let file = self.file_mut(key);
        file.generation = file.generation.wrapping_add(1);
        file.revision = file.revision.wrapping_add(1);
    }

    pub fn key_at(&self, name: &[u8]) -> Option<Key> {
        self.by_name.get(name).copied()
    }

    pub fn revision(&mut self, key: Key) -> u32 {
        self.file_mut(key).revision
    }

    /// Returns the `PATH` record for an object under its current name.
    ///
    /// A recording has no device numbers. One is derived from the key and the generation, to keep
    /// apart files that share an inode number, on two file systems or one after the other.
    pub fn path_record(&mut self, key: Key) -> PathRecord {
        let (label, mode) = label_and_mode(key);
        let file = self.file_mut(key);
        // Above the key's four bits of kind, 8 bits go into the major number and 20 into the minor.
        let device = DeviceNumber {
            major: FIRST_SYNTHETIC_MAJOR + (key.0 >> 4) as u32 % 256,
            minor: ((key.0 >> 12) as u32).wrapping_add(file.generation) & 0xf_ffff,
        };
        let name = match &file.name[..] {
            b"" => format!("/{label}:[{}]", file.inode).into_bytes(),
            name => name.to_vec(),
        };
        let inode = Some(Inode { device, number: file.inode });
        PathRecord { name, inode, mode, name_type: NameType::Normal }
    }

    /// Returns the `PATH` record for a file under the name that a call gave. Without a key it has
    /// no inode, and a reader must go by the name.
    pub fn path_record_named(&mut self, name: &[u8], key: Option<Key>) -> PathRecord {
        match key {
            Some(key) => PathRecord { name: name.to_vec(), ..self.path_record(key) },
            None => PathRecord::new(name, FILE_MODE),
        }
    }

    /// Returns the file with this key. One that was never described gets a synthetic inode number.
    fn file_mut(&mut self, key: Key) -> &mut File {
        self.by_key.get_or_insert_with(key, || File::new(Vec::new(), key.0 >> 32))
    }
}
