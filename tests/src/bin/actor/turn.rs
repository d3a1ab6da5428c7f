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
    /// Shared memory is a flow, so these lie in a BPF map, which is a stated blind spot.
    pub fn shared(count: usize) -> &'static [Self] {
        const MAP_CREATE: i32 = 0;
        const ARRAY: u32 = 2;
        const MMAPABLE: u32 = 1 << 10;
        let attributes = [ARRAY, 4, size_of::<Self>() as u32, count as u32, MMAPABLE];
        let (len, access) = (count * size_of::<Self>(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping of that size, never unmapped, and zeroes are valid turns.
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

    /// A futex does not work in such memory.
    fn wait_for(&self, wanted: i32) {
        while self.state.load(SeqCst) < wanted {
            thread::sleep(Duration::from_micros(100));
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
