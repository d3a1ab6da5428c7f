//! An in-memory copy of a local store's files, from which the tests of damage make changed copies.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tempfile::TempDir;

/// The contents of a graph's directory, by file name.
#[derive(Clone, Default, PartialEq)]
pub struct DirSnapshot {
    pub files: BTreeMap<String, Vec<u8>>,
}

impl DirSnapshot {
    pub fn capture(data_dir: &Path) -> Self {
        let read = |entry: std::io::Result<fs::DirEntry>| {
            let entry = entry.unwrap();
            (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
        };
        Self { files: fs::read_dir(data_dir.join("graph")).unwrap().map(read).collect() }
    }

    /// Writes the files into a new data directory.
    pub fn restore(&self) -> TempDir {
        let data_dir = tempfile::tempdir().unwrap();
        fs::create_dir(data_dir.path().join("graph")).unwrap();
        for (name, bytes) in &self.files {
            fs::write(data_dir.path().join("graph").join(name), bytes).unwrap();
        }
        data_dir
    }
    pub fn names_containing(&self, substring: &str) -> Vec<String> {
        self.files.keys().filter(|name| name.contains(substring)).cloned().collect()
    }

    /// Returns the name of the largest file whose name contains `substring`.
    pub fn largest(&self, substring: &str) -> String {
        self.names_containing(substring)
            .into_iter()
            .max_by_key(|name| self.files[name].len())
            .unwrap()
    }

    /// Finds a table by the name of its column family, which is among its properties.
    pub fn table_of(&self, family: &str) -> String {
        let property = format!("name{family}");
        let has_property =
            |name: &String| memchr::memmem::find(&self.files[name], property.as_bytes()).is_some();
        self.names_containing(".sst").into_iter().find(has_property).unwrap()
    }
    pub fn without(&self, name: &str) -> Self {
        let mut snapshot = self.clone();
        snapshot.files.remove(name).unwrap();
        snapshot
    }
    pub fn edited(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut snapshot = self.clone();
        edit(snapshot.files.get_mut(name).unwrap());
        snapshot
    }
    pub fn truncated(&self, name: &str, len: usize) -> Self {
        self.edited(name, |bytes| bytes.truncate(len))
    }

    /// Returns a copy in which one byte of a file is changed.
    pub fn flipped(&self, name: &str, offset: usize) -> Self {
        self.edited(name, |bytes| bytes[offset] ^= 0x55)
    }
}
