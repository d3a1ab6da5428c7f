//! Turns SIGINT, SIGTERM and SIGHUP into an error, so that destructors stop the children and
//! restore the audit system.

use std::ffi::c_int;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// The pause between polls, which is long enough not to disturb a workload. Timings do not depend
/// on it.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The number of the signal that was received, or 0.
static SIGNAL: AtomicU8 = AtomicU8::new(0);

extern "C" fn store_signal(signal: c_int) {
    SIGNAL.store(signal as u8, Ordering::Relaxed);
}

pub fn install() -> Result<()> {
    let handler = SigHandler::Handler(store_signal);
    let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        // SAFETY: the handler only stores to an atomic, which is async-signal-safe.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(())
}

/// Returns the exit code that a shell would report for the signal, if one was received.
pub fn exit_code() -> Option<ExitCode> {
    let signal = SIGNAL.load(Ordering::Relaxed);
    (signal != 0).then(|| ExitCode::from(128 + signal))
}

/// Fails if a signal was received. Long loops call this regularly.
pub fn check() -> Result<()> {
    ensure!(exit_code().is_none(), "interrupted");
    Ok(())
}

/// Polls until `is_done` returns true. A signal or the timeout ends the wait with an error;
/// `awaited` names the condition in the timeout's message.
pub fn wait_for(
    awaited: &str,
    timeout: Duration,
    mut is_done: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let start = Instant::now();
    while !is_done()? {
        check()?;
        ensure!(start.elapsed() < timeout, "waited {timeout:?} for {awaited}");
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
