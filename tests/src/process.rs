//! Signals and cleans up the child processes that tests start, and polls for their effects.

use std::ops::{Deref, DerefMut};
use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Polls until `is_met` returns true. After a minute it panics with the `condition`, which
/// describes what was awaited.
pub fn wait_until(condition: &str, mut is_met: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_met() {
        assert!(Instant::now() < deadline, "gave up waiting until {condition}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn send_signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

/// Sends SIGTERM and waits. Returns whether the process exited successfully.
pub fn terminate(process: &mut Child) -> bool {
    send_signal(process.id(), Signal::SIGTERM);
    process.wait().unwrap().success()
}

/// A child that is killed when it is dropped, so that a failing test leaves nothing running.
pub struct KillOnDrop(pub Child);

impl Deref for KillOnDrop {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for KillOnDrop {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.kill();
        let _ = self.wait();
    }
}
