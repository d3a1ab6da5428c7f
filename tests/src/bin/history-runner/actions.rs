//! Performs the steps of a history, and tracks which tokens each process and unit has read. A step
//! on a temporary file that does not exist does nothing.
//!
//! | verb | action |
//! |---|---|
//! | `read F`, `write F` | reads the tokens in a file, or writes those that the thread knows |
//! | `flood F` | writes twice what a pipe holds, and so blocks |
//! | `drain F BYTES` | reads so many bytes, and ignores their tokens |
//! | `fail F` | makes a write that the kernel refuses |
//! | `copy F G` | copies a page inside the kernel |
//! | `stream F U` | sends more of a file to a socket than the socket holds, and so blocks |
//! | `map F`, `share F`, `unmap F` | maps a file read-only, or shared and writable, or unmaps it |
//! | `create F`, `open F`, `close F`, `unlink F` | as named |
//! | `rename F G`, `chmod F`, `truncate F` | as named |
//! | `enter`, `leave` | marks the start or the end of a unit |
//! | `store N`, `load N` | passes tokens between units through address N, and marks that |
//! | `scatter COUNT` | marks stores to so many different addresses |
//! | `share-memory` | nothing: it selects the processes that share anonymous memory |
//! | `pin N`, `sleep MS` | restricts the thread to its Nth CPU, or sleeps |
//! | `for MS A + B` | repeats the actions A and B for so many milliseconds |
//!
//! A *token* is one bit that stands for one source file, as `main.rs` describes. A *unit* is one
//! piece of a thread's work, which the thread declares to the recorder with *markers*.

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

use crate::files::{Descriptors, OpenFiles, PAGE_BYTES, is_stream};

/// The default capacity of a pipe.
const PIPE_BYTES: usize = 65536;
/// The length of a `stream`, which is more than a socket's buffer holds.
const STREAMED_BYTES: usize = 1 << 20;

/// The `prctl` option of a unit marker, as in `collector/markers/backtrail.h`.
const MARKER_OPTION: libc::c_int = 0x4254_524c;

#[derive(Clone, Copy)]
enum Marker {
    Enter = 1,
    Leave = 2,
    Store = 3,
    Load = 4,
}

/// One mapped page.
struct Mapping {
    words: &'static [AtomicU64],
    is_writable: bool,
}

/// The state that the threads of one process share. A set of tokens is a bit mask.
#[derive(Default)]
pub struct Process {
    files: Mutex<OpenFiles>,
    /// The tokens that the process has taken in outside any unit.
    tokens: AtomicU64,
    /// The tokens that `store` has left at each address.
    memory: Mutex<HashMap<u64, u64>>,
    /// The mappings by file name. Shared anonymous memory has the empty name.
    mappings: Mutex<HashMap<String, Mapping>>,
}

impl Process {
    pub fn new(files: OpenFiles, shared_page: Option<&'static [AtomicU64]>) -> Self {
        let mut mappings = HashMap::new();
        if let Some(words) = shared_page {
            mappings.insert(String::new(), Mapping { words, is_writable: true });
        }
        Self { files: Mutex::new(files), mappings: Mutex::new(mappings), ..Self::default() }
    }

    /// Returns fresh state for the calling thread.
    pub fn current_thread(&self) -> Thread<'_> {
        let slot = nix::unistd::gettid().as_raw() as usize % (PAGE_BYTES / 8);
        Thread { process: self, slot, unit_tokens: None }
    }
}

pub struct Thread<'a> {
    process: &'a Process,
    /// The index of the word in a file that this thread writes, so that writers do not overwrite
    /// each other's tokens.
    slot: usize,
    /// The tokens that the current unit has taken in, or `None` outside a unit.
    unit_tokens: Option<u64>,
}

fn emit_marker(marker: Marker, address: u64) {
    // SAFETY: the kernel refuses this option.
    unsafe { libc::prctl(MARKER_OPTION, marker as u64, address, 0, 0) };
}

/// Restricts the calling thread to one CPU. `index` counts the CPUs that the thread may use.
fn pin_to_cpu(index: usize) {
    let this_thread = Pid::from_raw(0);
    let allowed = sched_getaffinity(this_thread).unwrap();
    let cpu = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).nth(index);
    let mut chosen = CpuSet::new();
    chosen.set(cpu.expect("this test needs two CPUs")).unwrap();
    sched_setaffinity(this_thread, &chosen).unwrap();
}

impl Thread<'_> {
    /// Performs one action, given as its verb and arguments.
    pub fn perform(&mut self, words: &[&str]) {
        let number = |word: &str| word.parse::<u64>().unwrap();
        self.sync_mappings();
        match *words {
            ["share-memory"] => {}
            ["enter"] => {
                emit_marker(Marker::Enter, 0);
                self.unit_tokens = Some(0);
            }
            ["leave"] => {
                emit_marker(Marker::Leave, 0);
                self.unit_tokens = None;
            }
            ["store", address] => {
                let mut memory = self.process.memory.lock().unwrap();
                memory.insert(number(address), self.known_tokens());
                emit_marker(Marker::Store, number(address));
            }
            ["load", address] => {
                let memory = self.process.memory.lock().unwrap();
                emit_marker(Marker::Load, number(address));
                self.add_tokens(memory.get(&number(address)).copied().unwrap_or(0));
            }
            ["scatter", count] => {
                // These addresses lie above any that a script names.
                for index in 0..number(count) {
                    emit_marker(Marker::Store, (1 << 32) + index);
                }
            }
            ["create", name] => drop(self.descriptors(name, true)),
            ["close", name] => drop(self.process.files.lock().unwrap().remove(name)),
            ["unlink", name] => drop(fs::remove_file(name)),
            ["rename", name, to] => drop(fs::rename(name, to)),
            ["chmod", name] => drop(fs::set_permissions(name, Permissions::from_mode(0o600))),
            ["pin", index] => pin_to_cpu(number(index) as usize),
            ["unmap", name] => self.unmap(name),
            ["sleep", ms] => std::thread::sleep(Duration::from_millis(number(ms))),
            ["for", ms, ref body @ ..] => {
                let end = Instant::now() + Duration::from_millis(number(ms));
                while Instant::now() < end {
                    for action in body.split(|word| *word == "+") {
                        self.perform(action);
                    }
                }
            }
            [verb, name, ref arguments @ ..] => {
                if let Some(file) = self.descriptors(name, false) {
                    self.perform_on_file(verb, name, &file, arguments);
                }
            }
            _ => panic!("no such step: {words:?}"),
        }
        self.sync_mappings();
    }

    fn perform_on_file(&mut self, verb: &str, name: &str, file: &Descriptors, arguments: &[&str]) {
        match (verb, arguments) {
            ("open", []) => {}
            ("read", []) => self.read(name, file),
            ("write", []) => self.write(name, file, 8),
            ("flood", []) => self.write(name, file, 2 * PIPE_BYTES),
            ("drain", [bytes]) => {
                (&*file.input).read_exact(&mut vec![0; bytes.parse().unwrap()]).unwrap()
            }
            ("fail", []) => {
                // SAFETY: the kernel refuses the offset.
                let written = unsafe { libc::pwrite(file.output.as_raw_fd(), ptr::null(), 8, -1) };
                assert_eq!(written, -1);
            }
            ("copy" | "stream", [to]) => {
                if let Some(to) = self.descriptors(to, false) {
                    copy_in_kernel(file, &to, verb == "stream");
                }
            }
            ("truncate", []) => file.output.set_len(0).unwrap(),
            ("map" | "share", []) => self.map(name, file, verb == "share"),
            _ => panic!("no such step: {verb} {name} {arguments:?}"),
        }
    }

    /// Returns the process's descriptors for a file, which is opened on first use. Returns `None`
    /// if the file does not exist.
    fn descriptors(&self, name: &str, creates: bool) -> Option<Descriptors> {
        let mut files = self.process.files.lock().unwrap();
        if !files.contains_key(name) {
            files.insert(name.to_owned(), Descriptors::open(name, creates)?);
        }
        files.get(name).cloned()
    }

    /// Adds tokens to the current unit, or to the whole process if the thread is in no unit.
    fn add_tokens(&mut self, tokens: u64) {
        match &mut self.unit_tokens {
            Some(known) => *known |= tokens,
            None => {
                self.process.tokens.fetch_or(tokens, SeqCst);
            }
        }
    }

    fn known_tokens(&self) -> u64 {
        self.process.tokens.load(SeqCst) | self.unit_tokens.unwrap_or(0)
    }

    fn read(&mut self, name: &str, file: &Descriptors) {
        let mut bytes = [0; PAGE_BYTES];
        match is_stream(name) {
            true => (&*file.input).read(&mut bytes).unwrap(),
            false => file.input.read_at(&mut bytes, 0).unwrap(),
        };
        let (words, _) = bytes.as_chunks();
        self.add_tokens(words.iter().fold(0, |tokens, word| tokens | u64::from_ne_bytes(*word)));
    }

    /// Writes `len` bytes, each word of which has the known tokens.
    fn write(&self, name: &str, file: &Descriptors, len: usize) {
        let bytes = self.known_tokens().to_ne_bytes().repeat(len / 8);
        match is_stream(name) {
            true => (&*file.output).write_all(&bytes).unwrap(),
            false => file.output.write_all_at(&bytes, 8 * self.slot as u64).unwrap(),
        }
    }

    fn map(&self, name: &str, file: &Descriptors, is_writable: bool) {
        self.unmap(name);
        let words = map_page(file.input.as_raw_fd(), is_writable);
        self.process
            .mappings
            .lock()
            .unwrap()
            .insert(name.to_owned(), Mapping { words, is_writable });
    }

    fn unmap(&self, name: &str) {
        let mut mappings = self.process.mappings.lock().unwrap();
        if let Some(mapping) = mappings.remove(name) {
            // SAFETY: only the table, whose lock we hold, led to this page.
            unsafe { libc::munmap(mapping.words.as_ptr().cast_mut().cast(), PAGE_BYTES) };
        }
    }

    /// Reads the tokens in every mapping, and writes the known ones to those that are writable.
    /// This would fault on an empty file, so a history must not truncate a file that it maps.
    fn sync_mappings(&self) {
        for mapping in self.process.mappings.lock().unwrap().values() {
            let tokens = mapping.words.iter().fold(0, |tokens, word| tokens | word.load(SeqCst));
            self.process.tokens.fetch_or(tokens, SeqCst);
            if mapping.is_writable {
                mapping.words[self.slot].fetch_or(self.known_tokens(), SeqCst);
            }
        }
    }
}

/// Maps the first page of a file, or anonymous memory if `fd` is -1. The page is either shared and
/// writable, or private and read-only.
pub fn map_page(fd: i32, is_writable: bool) -> &'static [AtomicU64] {
    let (access, flags) = match is_writable {
        true => (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED),
        false => (libc::PROT_READ, libc::MAP_PRIVATE),
    };
    let flags = if fd < 0 { flags | libc::MAP_ANONYMOUS } else { flags };
    // SAFETY: this is a new mapping of one page, which `unmap` forgets before it unmaps it.
    unsafe {
        let memory = libc::mmap(ptr::null_mut(), PAGE_BYTES, access, flags, fd, 0);
        assert_ne!(memory, libc::MAP_FAILED);
        slice::from_raw_parts(memory.cast(), PAGE_BYTES / 8)
    }
}

/// Copies a page between two files, or sends `STREAMED_BYTES` of a file to a socket.
fn copy_in_kernel(from: &Descriptors, to: &Descriptors, is_to_socket: bool) {
    let source = from.input.as_raw_fd();
    let sink = to.output.as_raw_fd();
    let mut source_offset = 0;
    let mut sink_offset = 0;
    let copied = if is_to_socket {
        from.output.set_len(STREAMED_BYTES as u64).unwrap();
        // SAFETY: the offset outlives the call.
        unsafe { libc::sendfile(sink, source, &mut source_offset, STREAMED_BYTES) }
    } else {
        // SAFETY: the offsets outlive the call.
        unsafe {
            libc::copy_file_range(source, &mut source_offset, sink, &mut sink_offset, PAGE_BYTES, 0)
        }
    };
    assert!(copied >= 0, "{}", std::io::Error::last_os_error());
}
