//! Runs the recorded command, forwards signals to it, and decides when the recording is over.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{self, SigHandler, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use crate::Error;
use crate::signals::{IS_STOPPING, STOP_SIGNALS, hangup_kills};

/// How long descendants are given to end once the recorder no longer waits for them. They may have
/// received the same interrupt.
const GRACE_PERIOD: Duration = Duration::from_millis(300);

/// Keeps SIGCHLD and the signals that end a recording blocked on this thread, and on the threads that
/// it starts from now on. If any thread left them unblocked, they would never reach `fd`.
pub struct BlockedSignals {
    fd: SignalFd,
    old_mask: SigSet,
}

impl BlockedSignals {
    pub fn block() -> Result<Self, Error> {
        let mut mask: SigSet = STOP_SIGNALS.into_iter().chain([Signal::SIGCHLD]).collect();
        // A blocked signal is queued even if it is ignored, as SIGHUP is under `nohup`.
        if !hangup_kills() {
            mask.remove(Signal::SIGHUP);
        }
        let fd = SignalFd::with_flags(&mask, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        // SAFETY: this installs no handler. If SIGCHLD were ignored, the command's status would be lost.
        unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        Ok(Self { fd, old_mask: mask.thread_swap_mask(SigmaskHow::SIG_BLOCK)? })
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // A second Ctrl-C that is still pending must not kill this process when it is unblocked.
        while let Ok(Some(_)) = self.fd.read_signal() {}
        let _ = self.old_mask.thread_set_mask();
    }
}

/// Tracks the command's process and the signals that the recorder receives.
pub struct Supervisor<'a> {
    /// The command's process. Without a command, the first signal ends the recording.
    child: Option<Child>,
    signals: &'a SignalFd,
    status: Option<ExitStatus>,
    waits_for_descendants: bool,
    was_signalled: bool,
    deadline: Option<Instant>,
}

impl<'a> Supervisor<'a> {
    /// Starts the command, if there is one, with the signal mask that this process had originally.
    pub fn spawn(
        command: Option<&mut Command>,
        signals: &'a BlockedSignals,
        waits_for_descendants: bool,
    ) -> Result<Self, Error> {
        let old_mask = signals.old_mask;
        let spawn = |command: &mut Command| {
            // SAFETY: setting the signal mask is async-signal-safe.
            unsafe { command.pre_exec(move || Ok(old_mask.thread_set_mask()?)) };
            command.spawn().map_err(|cause| Error::Spawn {
                program: command.get_program().to_string_lossy().into_owned(),
                cause,
            })
        };
        let child = command.map(spawn).transpose()?;
        Ok(Self {
            child,
            signals: &signals.fd,
            status: None,
            waits_for_descendants,
            was_signalled: false,
            deadline: None,
        })
    }

    /// Returns a descriptor that is readable when `handle_signals` has work to do.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }

    /// Reads the pending signals, and checks whether the command has ended. The command decides
    /// whether an interrupt ends it, and is recorded for as long as it runs.
    pub fn handle_signals(&mut self) -> Result<(), Error> {
        while let Some(info) = self.signals.read_signal()? {
            let signal = Signal::try_from(info.ssi_signo as i32)?;
            if signal != Signal::SIGCHLD {
                self.was_signalled = true;
                self.waits_for_descendants = false;
                match &self.child {
                    None => self.status = Some(ExitStatus::default()),
                    // A terminal's signal has reached the command too. One that was sent to
                    // this process alone has not, and is forwarded.
                    Some(child)
                        if self.status.is_none() && info.ssi_code != nix::libc::SI_KERNEL =>
                    {
                        let _ = signal::kill(Pid::from_raw(child.id() as i32), signal);
                    }
                    Some(_) => {}
                }
            }
        }
        if let Some(child) = &mut self.child {
            self.status = child.try_wait()?;
        }
        if self.status.is_some() && self.was_signalled {
            IS_STOPPING.store(true, Ordering::Relaxed);
        }
        if self.status.is_some() && !self.waits_for_descendants {
            self.deadline.get_or_insert_with(|| Instant::now() + GRACE_PERIOD);
        }
        Ok(())
    }

    /// Returns the command's exit status once it has ended. Without a command, a signal to stop
    /// counts as success.
    pub fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    /// Returns when to stop even if descendants still run.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Lets the command finish although the recording has failed.
    pub fn wait_for_command(&mut self) -> Result<(), Error> {
        loop {
            self.handle_signals()?;
            if self.status.is_some() || self.child.is_none() {
                return Ok(());
            }
            let _ = poll(&mut [PollFd::new(self.fd(), PollFlags::POLLIN)], PollTimeout::NONE);
        }
    }
}
