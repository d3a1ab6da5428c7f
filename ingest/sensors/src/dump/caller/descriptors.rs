//! The synthetic opens and closes that give a process a descriptor for each object that it uses.
//!
//! A *dump* writes a recording as an audit log. A recording has no descriptors, and names each
//! object by a hash, its *key*.

use backtrail_event::Key;

use super::Caller;
use crate::NameType;
use crate::dump::call::{AT_FDCWD, Call, PathRecord, SyscallNumber};
use crate::dump::descriptor_table::{Access, Resource};
use crate::linux::{O_CLOEXEC, O_CREAT, O_TRUNC};

impl Caller<'_> {
    /// Gives `resource` a new descriptor, after writing any closes that must make room for it. The
    /// next call that is written must return this descriptor.
    pub fn allocate_descriptor(&mut self, resource: Resource) -> u64 {
        self.close(resource);
        if let Some(oldest) = self.process.descriptors.eviction_candidate(resource) {
            self.close(oldest);
        }
        self.process.descriptors.insert(resource)
    }

    /// Writes a close, if the process has a descriptor for `resource`.
    pub fn close(&mut self, resource: Resource) {
        if let Some(descriptor) = self.process.descriptors.remove(resource) {
            self.call(Call::new(SyscallNumber::Close, &[descriptor]));
        }
    }

    /// Returns a descriptor for a file, and writes an open if the process has none.
    pub fn file_descriptor(&mut self, key: Key, access: Access) -> u64 {
        let file = Resource::File { key, access, revision: self.host.files.revision(key) };
        self.process.descriptors.find(file).unwrap_or_else(|| {
            let path = self.host.files.path_record(key);
            self.open(file, access as u32, vec![path])
        })
    }

    /// Writes the open that creates a file.
    pub fn create_file(&mut self, key: Key) {
        let access = Access::Write;
        let file = Resource::File { key, access, revision: self.host.files.revision(key) };
        let path = self.host.files.path_record(key).with_type(NameType::Create);
        self.open(file, access as u32 | O_CREAT | O_TRUNC, vec![path.parent(), path]);
    }

    fn open(&mut self, file: Resource, flags: u32, paths: Vec<PathRecord>) -> u64 {
        let descriptor = self.allocate_descriptor(file);
        let mode = if flags & O_CREAT == 0 { 0 } else { 0o666 };
        let args = [AT_FDCWD, 0, (flags | O_CLOEXEC).into(), mode];
        self.call(Call::new(SyscallNumber::Openat, &args).returning(descriptor).with_paths(paths));
        descriptor
    }
}
