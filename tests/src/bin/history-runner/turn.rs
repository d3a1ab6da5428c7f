//! Orders the steps of a history across processes. The parent gives a step its turn and waits for
//! it, without any system call that would be recorded as a flow to or from the step's thread.
//!
//! A *history* is the script of reads and writes that this program performs; see `main.rs`.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, ptr, slice, thread};

use nix::libc;

// A turn starts at 0, and goes through these states in order.
const GIVEN: i32 = 1;
const BEGUN: i32 = 2;
const DONE: i32 = 3;

/// The progress of one step, in memory that all of the history's processes share.
pub struct Turn {
    state: AtomicI32,
    /// The id of the thread that has taken the turn.
    thread: AtomicI32,
}

impl Turn {
    /// Allocates turns that forked children share. Ordinary shared memory would be recorded as a
    /// flow, so the turns lie in a BPF map, which is a documented blind spot.
    pub fn allocate_shared(count: usize) -> &'static [Self] {
        const MAP_CREATE: i32 = 0;
        const ARRAY: u32 = 2;
        const MMAPABLE: u32 = 1 << 10;
        // These are the map's type, key size, value size, number of entries and flags.
        let attributes = [ARRAY, 4, size_of::<Self>() as u32, count as u32, MMAPABLE];
        let (len, access) = (count * size_of::<Self>(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: this is a new mapping of that size, never unmapped, and zeroes are valid turns.
        unsafe {
            let map =
                libc::syscall(libc::SYS_bpf, MAP_CREATE, &attributes, size_of_val(&attributes));
            let memory = libc::mmap(ptr::null_mut(), len, access, libc::MAP_SHARED, map as i32, 0);
            assert_ne!(memory, libc::MAP_FAILED);
            slice::from_raw_parts(memory.cast(), count)
        }
    }

    fn advance(&self, state: i32) {
        self.state.fetch_max(state, SeqCst);
    }

    /// Polls until the state is reached, because a futex does not work in a BPF map's memory.
    fn wait_for(&self, wanted: i32) {
        while self.state.load(SeqCst) < wanted {
            thread::sleep(Duration::from_micros(100));
        }
    }

    /// Lets the step start.
    pub fn give(&self) {
        self.advance(GIVEN);
    }

    pub fn wait_until_given(&self) {
        self.wait_for(GIVEN);
    }

    /// Waits for the turn, and performs the step.
    pub fn take(&self, perform: impl FnOnce()) {
        self.wait_until_given();
        self.thread.store(nix::unistd::gettid().as_raw(), SeqCst);
        self.advance(BEGUN);
        perform();
        self.advance(DONE);
    }

    pub fn wait_until_done(&self) {
        self.wait_for(DONE);
    }

    /// Waits until the step has begun and its thread sleeps in the kernel.
    pub fn wait_until_blocked(&self) {
        self.wait_for(BEGUN);
        let status = format!("/proc/{}/status", self.thread.load(SeqCst));
        while !fs::read_to_string(&status).unwrap().contains("S (sleeping)") {
            thread::sleep(Duration::from_micros(200));
        }
        assert_ne!(self.state.load(SeqCst), DONE, "a step that should block did not");
    }
}
