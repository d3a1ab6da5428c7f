//! What a step can do. One on a `t` file that is not there does nothing.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{ptr, slice};

use nix::libc;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::stage::{Ends, PAGE, Stage, is_stream};

const PIPE_BYTES: usize = 65536;
const STREAMED_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Process {
    files: Mutex<Stage>,
    /// Those taken in outside units.
    tokens: AtomicU64,
    memory: Mutex<HashMap<u64, u64>>,
    /// Each with whether it is writable.
    mappings: Mutex<HashMap<String, (&'static [AtomicU64], bool)>>,
}

impl Process {
    pub fn new(stage: Stage, kept: Option<&'static [AtomicU64]>) -> Self {
        let mappings = HashMap::from_iter(kept.map(|words| (String::new(), (words, true))));
        Self { files: Mutex::new(stage), mappings: Mutex::new(mappings), ..Self::default() }
    }

    pub fn thread(&self) -> Thread<'_> {
        let slot = nix::unistd::gettid().as_raw() as usize % (PAGE / 8);
        Thread { process: self, slot, unit_tokens: None }
    }
}

pub struct Thread<'a> {
    process: &'a Process,
    /// Where in a file this thread writes, so that writers keep each other's tokens.
    slot: usize,
    unit_tokens: Option<u64>,
}

fn mark(operation: u64, address: u64) {
    // SAFETY: the kernel refuses this option.
    unsafe { libc::prctl(0x4254_524c, operation, address, 0, 0) };
}

/// Keeps the thread to one of the CPUs that it may use.
fn pin(index: usize) {
    let (own, mut chosen) = (Pid::from_raw(0), CpuSet::new());
    let allowed = sched_getaffinity(own).unwrap();
    let cpu = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).nth(index);
    chosen.set(cpu.expect("this test needs two CPUs")).unwrap();
    sched_setaffinity(own, &chosen).unwrap();
}

impl Thread<'_> {
    pub fn perform(&mut self, words: &[&str]) {
        let number = |word: &str| word.parse::<u64>().unwrap();
        self.touch_mappings();
        match *words {
            ["keep"] => {}
            ["enter"] => (_, self.unit_tokens) = (mark(1, 0), Some(0)),
            ["leave"] => (_, self.unit_tokens) = (mark(2, 0), None),
            ["store", address] => {
                let mut memory = self.process.memory.lock().unwrap();
                memory.insert(number(address), self.known());
                mark(3, number(address));
            }
            ["load", address] => {
                let memory = self.process.memory.lock().unwrap();
                mark(4, number(address));
                self.learn(memory.get(&number(address)).copied().unwrap_or(0));
            }
            ["scatter", count] => (0..number(count)).for_each(|index| mark(3, (1 << 32) + index)),
            ["create", name] => drop(self.ends(name, true)),
            ["close", name] => drop(self.process.files.lock().unwrap().remove(name)),
            ["unlink", name] => drop(fs::remove_file(name)),
            ["rename", name, to] => drop(fs::rename(name, to)),
            ["chmod", name] => drop(fs::set_permissions(name, Permissions::from_mode(0o600))),
            ["pin", index] => pin(number(index) as usize),
            ["unmap", name] => self.unmap(name),
            ["sleep", ms] => std::thread::sleep(Duration::from_millis(number(ms))),
            // Does the rest of the step again and again.
            ["for", ms, ref deed @ ..] => {
                let end = Instant::now() + Duration::from_millis(number(ms));
                while Instant::now() < end {
                    deed.split(|word| *word == "+").for_each(|deed| self.perform(deed));
                }
            }
            [verb, name, ref rest @ ..] => {
                if let Some(ends) = self.ends(name, false) {
                    self.use_file(verb, name, &ends, rest);
                }
            }
            _ => panic!("no such step: {words:?}"),
        }
        self.touch_mappings();
    }

    fn use_file(&mut self, verb: &str, name: &str, ends: &Ends, rest: &[&str]) {
        match (verb, rest) {
            ("open", []) => {}
            ("read", []) => self.read(name, ends),
            ("write", []) => self.write(name, ends, 8),
            // Blocks until a pipe is drained.
            ("flood", []) => self.write(name, ends, 2 * PIPE_BYTES),
            ("drain", [bytes]) => {
                (&*ends.input).read_exact(&mut vec![0; bytes.parse().unwrap()]).unwrap()
            }
            ("fail", []) => {
                // SAFETY: the kernel refuses the offset.
                let written = unsafe { libc::pwrite(ends.output.as_raw_fd(), ptr::null(), 8, -1) };
                assert_eq!(written, -1);
            }
            ("copy" | "stream", [to]) => {
                self.ends(to, false).iter().for_each(|to| copy(ends, to, verb == "stream"))
            }
            ("truncate", []) => ends.output.set_len(0).unwrap(),
            ("map" | "share", []) => self.map(name, ends, verb == "share"),
            _ => panic!("no such step: {verb} {name} {rest:?}"),
        }
    }

    fn ends(&self, name: &str, creates: bool) -> Option<Ends> {
        let mut files = self.process.files.lock().unwrap();
        if !files.contains_key(name) {
            files.insert(name.to_owned(), Ends::open(name, creates)?);
        }
        files.get(name).cloned()
    }

    fn learn(&mut self, tokens: u64) {
        match &mut self.unit_tokens {
            Some(known) => *known |= tokens,
            None => drop(self.process.tokens.fetch_or(tokens, SeqCst)),
        }
    }

    fn known(&self) -> u64 {
        self.process.tokens.load(SeqCst) | self.unit_tokens.unwrap_or(0)
    }

    fn read(&mut self, name: &str, ends: &Ends) {
        let mut bytes = [0; PAGE];
        match is_stream(name) {
            true => (&*ends.input).read(&mut bytes).unwrap(),
            false => ends.input.read_at(&mut bytes, 0).unwrap(),
        };
        self.learn(bytes.as_chunks().0.iter().fold(0, |all, word| all | u64::from_ne_bytes(*word)));
    }

    fn write(&self, name: &str, ends: &Ends, len: usize) {
        let bytes = self.known().to_ne_bytes().repeat(len / 8);
        match is_stream(name) {
            true => (&*ends.output).write_all(&bytes).unwrap(),
            false => ends.output.write_all_at(&bytes, 8 * self.slot as u64).unwrap(),
        }
    }

    fn map(&self, name: &str, ends: &Ends, is_shared: bool) {
        self.unmap(name);
        let words = map_page(ends.input.as_raw_fd(), is_shared);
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
            let tokens = words.iter().fold(0, |all, word| all | word.load(SeqCst));
            self.process.tokens.fetch_or(tokens, SeqCst);
            if *is_shared {
                words[self.slot].fetch_or(self.known(), SeqCst);
            }
        }
    }
}

/// Of a file, or with the descriptor -1 of anonymous memory.
pub fn map_page(fd: i32, is_shared: bool) -> &'static [AtomicU64] {
    let (access, flags) = match is_shared {
        true => (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED),
        false => (libc::PROT_READ, libc::MAP_PRIVATE),
    };
    let flags = if fd < 0 { flags | libc::MAP_ANONYMOUS } else { flags };
    // SAFETY: a new mapping of one page, which `unmap` forgets before it unmaps it.
    unsafe {
        let memory = libc::mmap(ptr::null_mut(), PAGE, access, flags, fd, 0);
        assert_ne!(memory, libc::MAP_FAILED);
        slice::from_raw_parts(memory.cast(), PAGE / 8)
    }
}

/// Copies a page between files, or streams more to a socket than that can hold.
fn copy(from: &Ends, to: &Ends, is_stream: bool) {
    let (source, sink, mut from_at, mut to_at) =
        (from.input.as_raw_fd(), to.output.as_raw_fd(), 0, 0);
    let copied = if is_stream {
        from.output.set_len(STREAMED_BYTES as u64).unwrap();
        // SAFETY: the offset outlives the call.
        unsafe { libc::sendfile(sink, source, &mut from_at, STREAMED_BYTES) }
    } else {
        // SAFETY: the offsets outlive the call.
        unsafe { libc::copy_file_range(source, &mut from_at, sink, &mut to_at, PAGE, 0) }
    };
    assert!(copied >= 0, "{}", std::io::Error::last_os_error());
}
