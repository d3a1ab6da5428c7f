//! The things that steps act on. A name's first letter says what it is: `p` a pipe, `u` a Unix
//! socket, `t` a file that the history itself creates, `s` a source, and any other letter a file
//! that exists and holds no token.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use nix::sys::stat::Mode;

use crate::Step;

pub const PAGE: usize = 4096;

fn names<'a>(steps: &'a [Step<'_>]) -> impl Iterator<Item = &'a str> {
    let deeds = steps.iter().flat_map(|step| step.words.split(|word| *word == "+"));
    let arguments = deeds.flat_map(|deed| &deed[if deed[0] == "for" { 3 } else { 1 }..]).copied();
    arguments.filter(|word| word.starts_with(char::is_alphabetic) && !word.starts_with('t'))
}

pub fn is_stream(name: &str) -> bool {
    name.starts_with(['p', 'u'])
}

pub fn prepare(steps: &[Step<'_>]) {
    for name in names(steps).filter(|name| !name.starts_with('u') && !fs::exists(name).unwrap()) {
        let token = name.strip_prefix('s').map_or(0, |bit| 1_u64 << bit.parse::<u32>().unwrap());
        match name.starts_with('p') {
            true => nix::unistd::mkfifo(name, Mode::S_IRWXU).unwrap(),
            false => fs::write(name, [&token.to_ne_bytes()[..], &[0; PAGE - 8]].concat()).unwrap(),
        }
    }
}

/// The descriptors to read from and to write to.
#[derive(Clone)]
pub struct Ends {
    pub input: Arc<File>,
    pub output: Arc<File>,
}

impl Ends {
    /// `None` if the file is not there.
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

/// What every process inherits.
pub type Stage = HashMap<String, Ends>;

pub fn open_all(steps: &[Step<'_>]) -> Stage {
    let mut stage = Stage::new();
    for name in names(steps) {
        stage.entry(name.to_owned()).or_insert_with(|| Ends::open(name, false).unwrap());
    }
    stage
}
