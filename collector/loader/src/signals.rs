//! The signals that end a recording, for a program that blocks them on all its threads.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::libc;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;

pub(crate) const STOP_SIGNALS: [Signal; 4] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];

/// Set once a recorder has taken a signal from the queue and is ending because of it.
pub(crate) static IS_STOPPING: AtomicBool = AtomicBool::new(false);

/// Before any other thread starts. The recorder blocks SIGHUP itself, unless that is ignored or handled.
pub fn block() -> nix::Result<()> {
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]).thread_block()
}

/// Whether SIGHUP is neither ignored nor handled.
pub(crate) fn hangup_kills() -> bool {
    // SAFETY: the action is valid when zeroed, and with no new one `sigaction` only fills it in.
    unsafe {
        let mut action = MaybeUninit::<libc::sigaction>::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_DFL
    }
}

pub fn is_stop_pending() -> bool {
    let mut pending = MaybeUninit::zeroed();
    // SAFETY: the set is valid when zeroed, and `sigpending` only fills it in.
    let pending = unsafe {
        libc::sigpending(pending.as_mut_ptr());
        SigSet::from_sigset_t_unchecked(pending.assume_init())
    };
    STOP_SIGNALS.into_iter().any(|signal| pending.contains(signal))
}

/// Whether a signal to stop is waiting or is being obeyed. A writer that is held up should then give up.
pub fn is_stopping() -> bool {
    IS_STOPPING.load(Ordering::Relaxed) || is_stop_pending()
}

/// Wakes the recorder from another thread, so that it asks whether to begin a new session.
pub fn wake_recorder() {
    // The recorder waits for this signal too, and finds that no child has ended.
    let _ = kill(Pid::this(), Signal::SIGCHLD);
}

/// Ends the recording when a thread does, so that a failure there is not silent.
pub struct StopOnDrop;

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        let _ = kill(Pid::this(), Signal::SIGTERM);
    }
}
