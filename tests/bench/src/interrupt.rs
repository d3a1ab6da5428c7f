//! Turns a signal to stop into an error, so that destructors put the audit system back.

use std::ffi::c_int;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// Long enough that waiting does not disturb a workload. Timings do not depend on it.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

static SIGNAL: AtomicU8 = AtomicU8::new(0);

extern "C" fn remember(signal: c_int) {
    SIGNAL.store(signal as u8, Ordering::Relaxed);
}

pub fn install() -> Result<()> {
    let handler = SigHandler::Handler(remember);
    let action = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        // SAFETY: the handler only stores to an atomic, which is async-signal-safe.
        unsafe { sigaction(signal, &action) }?;
    }
    Ok(())
}

/// The code that a shell would report, if a signal came.
pub fn exit_code() -> Option<ExitCode> {
    let signal = SIGNAL.load(Ordering::Relaxed);
    (signal != 0).then(|| ExitCode::from(128 + signal))
}

pub fn check() -> Result<()> {
    ensure!(exit_code().is_none(), "interrupted");
    Ok(())
}

/// Waits until `done` holds. A signal or the limit ends the wait with an error.
pub fn wait_for(what: &str, limit: Duration, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !done()? {
        check()?;
        ensure!(start.elapsed() < limit, "waited {limit:?} for {what}");
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
