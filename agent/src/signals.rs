//! The signals that end the agent. They are blocked on all its threads, and looked for.

use std::mem::MaybeUninit;

use nix::libc;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;

const STOPS: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];

/// Before any other thread starts. The recorder blocks SIGHUP itself, unless that is ignored.
pub fn block() -> nix::Result<()> {
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]).thread_block()
}

pub fn is_stop_pending() -> bool {
    let mut pending = MaybeUninit::zeroed();
    // SAFETY: the set is valid when zeroed, and `sigpending` only fills it in.
    let pending = unsafe {
        libc::sigpending(pending.as_mut_ptr());
        SigSet::from_sigset_t_unchecked(pending.assume_init())
    };
    STOPS.into_iter().any(|signal| pending.contains(signal))
}

/// Ends the agent when a thread does, so that a failure there is not silent.
pub struct StopOnDrop;

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        let _ = kill(Pid::this(), Signal::SIGTERM);
    }
}
