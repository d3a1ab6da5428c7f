//! Wakes the flooders that the kernel has paused. So does a *warden*, a process that waits for the agent's end.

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

/// For a program that was about to pause its process when throttling ended.
const LAST_PAUSES: Duration = Duration::from_millis(20);

/// The kernel's table, which stays mapped while the probes are loaded.
#[derive(Clone, Copy)]
pub struct PauseTable(pub NonNull<data_paused>);

impl PauseTable {
    fn set_throttling(self, is_on: bool) {
        // SAFETY: it is mapped, and everyone uses it atomically.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.0.as_ptr()).throttles) }
            .store(is_on.into(), SeqCst);
    }

    /// A slot is freed only after its signal, in case this process is killed in between.
    fn wake_all(self) {
        // SAFETY: as above.
        let slots = unsafe {
            &*(&raw const (*self.0.as_ptr()).paused as *const [u32] as *const [AtomicU32])
        };
        for slot in slots {
            if let pid @ 2.. = slot.load(SeqCst).cast_signed() {
                let _ = kill(Pid::from_raw(pid), Signal::SIGCONT);
                slot.store(0, SeqCst);
            }
        }
    }

    fn end(self) {
        self.set_throttling(false);
        self.wake_all();
        std::thread::sleep(LAST_PAUSES);
        self.wake_all();
    }
}

pub struct Throttle {
    paused: PauseTable,
    watchdog: Option<Pid>,
    /// The warden acts when this is closed.
    lifeline: Option<OwnedFd>,
}

impl Throttle {
    /// Before there are any keys for the warden to inherit.
    pub fn start(paused: PauseTable) -> nix::Result<Self> {
        let (watched, lifeline) = pipe2(OFlag::O_CLOEXEC)?;
        // SAFETY: the child only makes system calls, and ends without returning.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            run_watchdog(paused, &watched)
        };
        paused.set_throttling(true);
        Ok(Self { paused, watchdog: Some(child), lifeline: Some(lifeline) })
    }

    pub fn wake_all(&self) {
        self.paused.wake_all();
    }

    /// Without a warden, floods are shed. Returns whether that begins now.
    pub fn check_watchdog(&mut self) -> bool {
        let is_gone =
            |pid: &mut Pid| waitpid(*pid, Some(WaitPidFlag::WNOHANG)) != Ok(WaitStatus::StillAlive);
        let is_lost = self.watchdog.take_if(is_gone).is_some();
        if is_lost {
            self.paused.end();
        }
        is_lost
    }
}

impl Drop for Throttle {
    fn drop(&mut self) {
        self.paused.end();
        self.lifeline = None;
        if let Some(warden) = self.watchdog {
            let _ = waitpid(warden, None);
        }
    }
}

/// It has its own name and session, so that what is aimed at the agent misses it.
fn run_watchdog(paused: PauseTable, watched: &OwnedFd) -> ! {
    let _ = (SigSet::all().thread_block(), setsid(), nix::sys::prctl::set_name(c"flood-warden"));
    let kept = watched.as_raw_fd();
    // SAFETY: this process uses no other descriptor again. Those of the probes would keep them attached.
    unsafe {
        libc::syscall(libc::SYS_close_range, 0, kept - 1, 0);
        libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
    }
    while read(watched, &mut [0]) == Err(Errno::EINTR) {}
    paused.end();
    // SAFETY: nothing of the agent's may be flushed or dropped here.
    unsafe { libc::_exit(0) }
}
