//! Creates and opens the files that a history's steps name. The first letter of a name gives its
//! type: `p` is a pipe, `u` a Unix socket pair, `t` a temporary file that the history itself
//! creates, and `s` a source file with its token. Any other name is a file that exists from the
//! start and holds no token.
//!
//! The *token* of the source file `sN` is bit N of its first 64-bit word.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use nix::sys::stat::Mode;

use crate::step::Step;

pub const PAGE_BYTES: usize = 4096;

/// Returns the names of the files that exist before the first step, with repeats.
fn initial_names<'a>(steps: &'a [Step<'_>]) -> impl Iterator<Item = &'a str> {
    let actions = steps.iter().flat_map(|step| step.words.split(|word| *word == "+"));
    // The arguments follow the verb, which in a loop follows `for MS`.
    let arguments =
        actions.flat_map(|action| &action[if action[0] == "for" { 3 } else { 1 }..]).copied();
    arguments.filter(|word| word.starts_with(char::is_alphabetic) && !word.starts_with('t'))
}

/// Returns whether the name is that of a pipe or a socket, which has no offsets.
pub fn is_stream(name: &str) -> bool {
    name.starts_with(['p', 'u'])
}

/// Creates the pipes and regular files. This runs before the recording, so it leaves no flows.
pub fn create_all(steps: &[Step<'_>]) {
    for name in
        initial_names(steps).filter(|name| !name.starts_with('u') && !fs::exists(name).unwrap())
    {
        let token = name.strip_prefix('s').map_or(0, |bit| 1_u64 << bit.parse::<u32>().unwrap());
        match name.starts_with('p') {
            true => nix::unistd::mkfifo(name, Mode::S_IRWXU).unwrap(),
            false => {
                fs::write(name, [&token.to_ne_bytes()[..], &[0; PAGE_BYTES - 8]].concat()).unwrap()
            }
        }
    }
}

/// The descriptors for reading and for writing one file. They differ only for a socket pair.
#[derive(Clone)]
pub struct Descriptors {
    pub input: Arc<File>,
    pub output: Arc<File>,
}

impl Descriptors {
    /// Opens a file or makes a socket pair. Returns `None` if the file does not exist.
    pub fn open(name: &str, creates: bool) -> Option<Self> {
        if name.starts_with('u') {
            let ends = <[UnixStream; 2]>::from(UnixStream::pair().unwrap());
            let [input, output] = ends.map(|end| Arc::new(OwnedFd::from(end).into()));
            return Some(Self { input, output });
        }
        let file =
            Arc::new(OpenOptions::new().read(true).write(true).create(creates).open(name).ok()?);
        Some(Self { input: file.clone(), output: file })
    }
}

/// A process's open files, by name.
pub type OpenFiles = HashMap<String, Descriptors>;

/// Opens the initial files, for every process to inherit.
pub fn open_all(steps: &[Step<'_>]) -> OpenFiles {
    let mut open_files = OpenFiles::new();
    for name in initial_names(steps) {
        open_files
            .entry(name.to_owned())
            .or_insert_with(|| Descriptors::open(name, false).unwrap());
    }
    open_files
}
