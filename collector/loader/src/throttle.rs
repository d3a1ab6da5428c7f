//! Resumes the flooders that the BPF programs pause under `--on-overload throttle`.
//!
//! The recorder resumes them whenever it has drained the ring buffer. In case it is killed, a watchdog
//! process waits for its end and then resumes them too, so that none stays stopped.
//!
//! A *flooder* is a process that takes more than its share of the ring buffer. Without throttling,
//! its records are *shed*, which means dropped.

use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork, pipe2, read, setsid};

use crate::skeleton::types::data_paused;

/// How long to wait for a BPF program that was about to pause its process when throttling ended.
const LATE_PAUSE_DELAY: Duration = Duration::from_millis(20);

/// The programs' table of paused processes, which stays mapped while the probes are loaded.
#[derive(Clone, Copy)]
pub struct PauseTable(pub NonNull<data_paused>);

impl PauseTable {
    fn set_throttling(self, is_on: bool) {
        // SAFETY: the table is mapped, and all users access it atomically.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.0.as_ptr()).is_throttling) }
            .store(is_on.into(), SeqCst);
    }

    /// Sends SIGCONT to every paused process. A slot is freed only after its signal has been sent, in
    /// case this process is killed in between.
    fn resume_all(self) {
        // SAFETY: the table is mapped, and all users access it atomically.
        let slots = unsafe {
            &*(&raw const (*self.0.as_ptr()).paused as *const [u32] as *const [AtomicU32])
        };
        for slot in slots {
            // This skips free slots, and `PAUSE_PENDING`, which is -1 as a pid.
            if let pid @ 2.. = slot.load(SeqCst).cast_signed() {
                let _ = kill(Pid::from_raw(pid), Signal::SIGCONT);
                slot.store(0, SeqCst);
            }
        }
    }

    /// Turns throttling off, so that floods are shed, and leaves no process paused.
    fn end_throttling(self) {
        self.set_throttling(false);
        self.resume_all();
        std::thread::sleep(LATE_PAUSE_DELAY);
        self.resume_all();
    }
}

/// Keeps throttling turned on, with its watchdog process, until it is dropped.
pub struct Throttle {
    paused: PauseTable,
    watchdog: Option<Pid>,
    /// The write end of a pipe. The watchdog acts when this is closed.
    watchdog_pipe: Option<OwnedFd>,
}

impl Throttle {
    /// Forks the watchdog and turns throttling on. Call this before the seal's keys exist, so that
    /// the watchdog does not inherit them.
    pub fn start(paused: PauseTable) -> nix::Result<Self> {
        let (read_end, watchdog_pipe) = pipe2(OFlag::O_CLOEXEC)?;
        // SAFETY: the child only makes system calls, and ends without returning.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            run_watchdog(paused, &read_end)
        };
        paused.set_throttling(true);
        Ok(Self { paused, watchdog: Some(child), watchdog_pipe: Some(watchdog_pipe) })
    }

    pub fn resume_all(&self) {
        self.paused.resume_all();
    }

    /// Ends throttling if the watchdog has died, after which floods are shed.
    pub fn check_watchdog(&mut self) {
        let is_gone =
            |pid: &mut Pid| waitpid(*pid, Some(WaitPidFlag::WNOHANG)) != Ok(WaitStatus::StillAlive);
        if self.watchdog.take_if(is_gone).is_some() {
            self.paused.end_throttling();
            tracing::warn!(
                "the flood-warden process has been killed, so floods are shed from now on"
            );
        }
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        self.paused.end_throttling();
        self.watchdog_pipe = None;
        if let Some(watchdog) = self.watchdog {
            let _ = waitpid(watchdog, None);
        }
    }
}

/// The body of the watchdog process. The process has its own name and session, so that a signal that
/// is aimed at the recorder misses it.
fn run_watchdog(paused: PauseTable, read_end: &OwnedFd) -> ! {
    let _ = SigSet::all().thread_block();
    let _ = setsid();
    let _ = nix::sys::prctl::set_name(c"flood-warden");
    let pipe_fd = read_end.as_raw_fd();
    // SAFETY: this process uses no other descriptor again. The probes' descriptors must be
    // closed, or they would keep the probes attached.
    unsafe {
        libc::syscall(libc::SYS_close_range, 0, pipe_fd - 1, 0);
        libc::syscall(libc::SYS_close_range, pipe_fd + 1, u32::MAX, 0);
    }
    while read(read_end, &mut [0]) == Err(Errno::EINTR) {}
    paused.end_throttling();
    // SAFETY: `_exit` is always safe to call. Nothing of the recorder's may be flushed or dropped here.
    unsafe { libc::_exit(0) }
}
