//! What a step can do. A name's first letter says what it is: `p` a pipe, `t` a file that the
//! history itself creates, `s` a source, and any other letter a file that exists and is empty of tokens.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{ptr, slice};

use nix::libc;
use nix::sys::stat::Mode;

use crate::Step;

const PAGE: usize = 4096;
const MORE_THAN_A_PIPE_HOLDS: usize = 65536 + PAGE;

fn names<'a>(steps: &'a [Step<'_>]) -> impl Iterator<Item = &'a str> {
    let arguments = steps.iter().flat_map(|step| step.words.iter().skip(1).copied());
    arguments.filter(|word| word.starts_with(char::is_alphabetic) && !word.starts_with('t'))
}

pub fn prepare(steps: &[Step<'_>]) {
    for name in names(steps).filter(|name| !fs::exists(name).unwrap()) {
        let token = name.strip_prefix('s').map_or(0, |bit| 1_u64 << bit.parse::<u32>().unwrap());
        match name.starts_with('p') {
            true => nix::unistd::mkfifo(name, Mode::S_IRWXU).unwrap(),
            false => fs::write(name, [&token.to_ne_bytes()[..], &[0; PAGE - 8]].concat()).unwrap(),
        }
    }
}

fn open(name: &str) -> Arc<File> {
    Arc::new(OpenOptions::new().read(true).write(true).open(name).unwrap())
}

/// The descriptors that every process inherits.
pub struct Stage(HashMap<String, Arc<File>>);

impl Stage {
    pub fn new(steps: &[Step<'_>]) -> Self {
        let mut files = HashMap::new();
        for name in names(steps) {
            files.entry(name.to_owned()).or_insert_with(|| open(name));
        }
        Self(files)
    }
}

pub struct Process {
    files: Mutex<HashMap<String, Arc<File>>>,
    tokens: AtomicU64,
    /// Each with whether it is writable.
    mappings: Mutex<HashMap<String, (&'static [AtomicU64], bool)>>,
}

impl Process {
    pub fn new(stage: &Stage) -> Self {
        Self {
            files: Mutex::new(stage.0.clone()),
            tokens: AtomicU64::new(0),
            mappings: Mutex::default(),
        }
    }

    pub fn thread(&self) -> Thread<'_> {
        let slot = nix::unistd::gettid().as_raw() as usize % (PAGE / 8);
        Thread { process: self, slot }
    }
}

pub struct Thread<'a> {
    process: &'a Process,
    /// Where in a file this thread writes, so that writers keep each other's tokens.
    slot: usize,
}

impl Thread<'_> {
    pub fn perform(&mut self, words: &[&str]) {
        self.touch_mappings();
        match *words {
            ["read", name] => self.read(name),
            ["write", name] => self.write(name, 1),
            // Blocks until some of it is read.
            ["flood", name] => self.write(name, MORE_THAN_A_PIPE_HOLDS / 8),
            ["fail", name] => {
                // SAFETY: the kernel refuses the null buffer.
                let written = unsafe { libc::write(self.file(name).as_raw_fd(), ptr::null(), 8) };
                assert_eq!(written, -1);
            }
            ["copy", from, to] => self.copy(from, to),
            ["truncate", name] => self.file(name).set_len(0).unwrap(),
            ["chmod", name] => fs::set_permissions(name, Permissions::from_mode(0o600)).unwrap(),
            ["map", name] => self.map(name, false),
            ["share", name] => self.map(name, true),
            ["unmap", name] => self.unmap(name),
            ["sleep", ms] => std::thread::sleep(Duration::from_millis(ms.parse().unwrap())),
            ["idle"] => {}
            _ => panic!("no such step: {words:?}"),
        }
        self.touch_mappings();
    }

    fn file(&self, name: &str) -> Arc<File> {
        self.process
            .files
            .lock()
            .unwrap()
            .entry(name.to_owned())
            .or_insert_with(|| open(name))
            .clone()
    }

    fn learn(&self, tokens: u64) {
        self.process.tokens.fetch_or(tokens, SeqCst);
    }

    fn known(&self) -> u64 {
        self.process.tokens.load(SeqCst)
    }

    fn read(&self, name: &str) {
        let (file, mut bytes) = (self.file(name), [0; PAGE]);
        match name.starts_with('p') {
            true => (&*file).read(&mut bytes).unwrap(),
            false => file.read_at(&mut bytes, 0).unwrap(),
        };
        bytes.as_chunks::<8>().0.iter().for_each(|word| self.learn(u64::from_ne_bytes(*word)));
    }

    fn write(&self, name: &str, words: usize) {
        let (file, bytes) = (self.file(name), self.known().to_ne_bytes().repeat(words));
        match name.starts_with('p') {
            true => (&*file).write_all(&bytes).unwrap(),
            false => file.write_all_at(&bytes, 8 * self.slot as u64).unwrap(),
        }
    }

    fn copy(&self, from: &str, to: &str) {
        let (source, sink, mut offsets) = (self.file(from), self.file(to), [0, 0]);
        let [from_at, to_at] = &mut offsets;
        let at = |name: &str, offset: &mut i64| {
            if name.starts_with('p') { ptr::null_mut() } else { ptr::from_mut(offset) }
        };
        let call = if from.starts_with('p') || to.starts_with('p') {
            libc::SYS_splice
        } else {
            libc::SYS_copy_file_range
        };
        // SAFETY: the offsets outlive the call.
        let copied = unsafe {
            libc::syscall(
                call,
                source.as_raw_fd(),
                at(from, from_at),
                sink.as_raw_fd(),
                at(to, to_at),
                PAGE,
                0,
            )
        };
        assert!(copied >= 0, "{}", std::io::Error::last_os_error());
    }

    fn map(&self, name: &str, is_shared: bool) {
        self.unmap(name);
        let (access, flags) = match is_shared {
            true => (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED),
            false => (libc::PROT_READ, libc::MAP_PRIVATE),
        };
        // SAFETY: a new mapping of one page, which `unmap` forgets before it unmaps it.
        let words = unsafe {
            let memory =
                libc::mmap(ptr::null_mut(), PAGE, access, flags, self.file(name).as_raw_fd(), 0);
            assert_ne!(memory, libc::MAP_FAILED);
            slice::from_raw_parts(memory.cast(), PAGE / 8)
        };
        self.process.mappings.lock().unwrap().insert(name.to_owned(), (words, is_shared));
    }

    fn unmap(&self, name: &str) {
        let mut mappings = self.process.mappings.lock().unwrap();
        if let Some((words, _)) = mappings.remove(name) {
            // SAFETY: only the table, whose lock we hold, led to this page.
            unsafe { libc::munmap(words.as_ptr().cast_mut().cast(), PAGE) };
        }
    }

    /// A history must not truncate a file that it maps.
    fn touch_mappings(&self) {
        for (words, is_shared) in self.process.mappings.lock().unwrap().values() {
            words.iter().for_each(|word| self.learn(word.load(SeqCst)));
            if *is_shared {
                words[self.slot].fetch_or(self.known(), SeqCst);
            }
        }
    }
}
