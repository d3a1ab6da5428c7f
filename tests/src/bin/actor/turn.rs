//! Hands a step to its thread, with no call that is recorded as a flow to or from that thread.

use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, ptr, slice, thread};

use nix::libc;

const GIVEN: i32 = 1;
const BEGUN: i32 = 2;
const DONE: i32 = 3;

pub struct Turn {
    state: AtomicI32,
    thread: AtomicI32,
}

impl Turn {
    pub fn shared(count: usize) -> &'static [Self] {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping of that size, never unmapped, and zeroes are valid turns.
        unsafe {
            let memory =
                libc::mmap(ptr::null_mut(), count * size_of::<Self>(), access, flags, -1, 0);
            assert_ne!(memory, libc::MAP_FAILED);
            slice::from_raw_parts(memory.cast(), count)
        }
    }

    fn futex(&self, operation: i32, value: i32) {
        // SAFETY: the word outlives the call, which has no timeout.
        unsafe { libc::syscall(libc::SYS_futex, self.state.as_ptr(), operation, value, 0) };
    }

    fn advance(&self, state: i32) {
        if self.state.fetch_max(state, SeqCst) < state {
            self.futex(libc::FUTEX_WAKE, i32::MAX);
        }
    }

    fn wait_for(&self, wanted: i32) {
        while let Some(state) = Some(self.state.load(SeqCst)).filter(|&state| state < wanted) {
            self.futex(libc::FUTEX_WAIT, state);
        }
    }

    pub fn give(&self) {
        self.advance(GIVEN);
    }

    pub fn wait_until_given(&self) {
        self.wait_for(GIVEN);
    }

    pub fn take(&self, act: impl FnOnce()) {
        self.wait_until_given();
        self.thread.store(nix::unistd::gettid().as_raw(), SeqCst);
        self.advance(BEGUN);
        act();
        self.advance(DONE);
    }

    pub fn wait_until_done(&self) {
        self.wait_for(DONE);
    }

    pub fn wait_until_blocked(&self) {
        self.wait_for(BEGUN);
        let status = format!("/proc/{}/status", self.thread.load(SeqCst));
        while !fs::read_to_string(&status).unwrap().contains("S (sleeping)") {
            thread::sleep(Duration::from_micros(200));
        }
        assert_ne!(self.state.load(SeqCst), DONE, "a step that should block did not");
    }
}
