//! The signals that end a recording. A program that records blocks them on all its threads, so that
//! the recorder can read them from a signalfd. These functions let its other threads take part.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::libc;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;

pub(crate) const STOP_SIGNALS: [Signal; 4] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];

/// Set once a recorder has taken a signal from the queue and is ending because of it.
pub(crate) static IS_STOPPING: AtomicBool = AtomicBool::new(false);

/// Blocks SIGINT and SIGTERM. Call this before any other thread starts, so that all inherit the mask.
/// The recorder blocks SIGHUP itself, unless that signal is ignored or handled.
pub fn block() -> nix::Result<()> {
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]).thread_block()
}

/// Whether SIGHUP would kill this process, because it is neither ignored nor handled.
pub(crate) fn hangup_kills() -> bool {
    // SAFETY: the action is valid when zeroed, and with no new one `sigaction` only fills it in.
    unsafe {
        let mut action = MaybeUninit::<libc::sigaction>::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_DFL
    }
}

/// Whether a signal to stop is waiting for the recorder to read it.
pub fn is_stop_pending() -> bool {
    let mut pending = MaybeUninit::zeroed();
    // SAFETY: the set is valid when zeroed, and `sigpending` only fills it in.
    let pending = unsafe {
        libc::sigpending(pending.as_mut_ptr());
        SigSet::from_sigset_t_unchecked(pending.assume_init())
    };
    STOP_SIGNALS.into_iter().any(|signal| pending.contains(signal))
}

/// Whether a signal to stop is pending, or the recorder is already stopping because of one. A writer
/// that is blocked should then give up.
pub fn is_stopping() -> bool {
    IS_STOPPING.load(Ordering::Relaxed) || is_stop_pending()
}

/// Wakes the recorder from another thread, so that it asks whether to begin a new session.
pub fn wake_recorder() {
    // The recorder waits for this signal too, and finds that no child has ended.
    let _ = kill(Pid::this(), Signal::SIGCHLD);
}

/// A guard that ends the recording when it is dropped. A helper thread holds one, so that its failure
/// does not go unnoticed.
pub struct StopOnDrop;

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        let _ = kill(Pid::this(), Signal::SIGTERM);
    }
}
