//! Estimates the memory that events take. A few bytes of a log can decode to far more.

use crate::{ByName, Deed, Event, Hint, Image, Name, Subject, What};

/// What the allocator adds to each allocation, roughly.
const ALLOCATION_BYTES: usize = 16;

/// The heap memory of a command line. Each empty argument takes one byte of a log and many here.
pub fn argv_bytes(argv: &[Vec<u8>]) -> usize {
    argv.iter().map(|word| size_of_val(word) + ALLOCATION_BYTES + word.len()).sum()
}

fn name_bytes(name: &Name) -> usize {
    name.folder.bytes.len() + name.text.len()
}

impl Event {
    /// The memory that the event owns beside its own struct.
    pub fn heap_bytes(&self) -> usize {
        match &self.what {
            What::Image(image) => {
                let paths = image.path.bytes.len() + image.cwd.bytes.len();
                size_of::<Image>() + paths + argv_bytes(&image.argv)
            }
            What::Arguments { argv, .. } => argv_bytes(argv),
            What::Context(context) => {
                let cgroups = context.cgroup.bytes.len() + context.legacy_cgroup.bytes.len();
                size_of_val(&**context) + cgroups
            }
            What::File { path, .. } | What::Outsider { exe: path, .. } => path.bytes.len(),
            What::Exec { script: Some(text), .. }
            | What::Unix { name: text, .. }
            | What::User { name: text, .. }
            | What::BlindSpot(text) => text.len(),
            What::ByName(call) => {
                let names: usize = call.other.iter().chain([&call.name]).map(name_bytes).sum();
                let paths = call.witnesses.iter().filter_map(|witness| witness.path.as_ref());
                let paths: usize = paths.map(|path| path.bytes.len()).sum();
                size_of::<ByName>() + size_of_val(&call.witnesses[..]) + names + paths
            }
            What::Act(deed) => match &deed.subject {
                Subject::Named { name, text } => size_of::<Deed>() + name_bytes(name) + text.len(),
                Subject::Unix { name } => size_of::<Deed>() + name.len(),
                Subject::Address { .. } => size_of::<Deed>(),
            },
            What::Unknown(record) => size_of_val(&**record) + record.fields.len(),
            What::Hint(hint) => match &**hint {
                Hint::Found { name, .. } | Hint::Folder { name, .. } => name_bytes(name),
                _ => 0,
            },
            _ => 0,
        }
    }
}
