//! The agent's loop: moves frames from the ring to the log, and sleeps when nothing happens.

use std::cell::RefCell;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::process::ExitStatus;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use backtrail_event::BootNs;
use backtrail_event::seal::AttestationRequest;
use libbpf_rs::RingBuffer;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::checkpoint::Checkpointer;
use crate::probes::{FlushResult, Probes};
use crate::profiles::ProfileWorker;
use crate::sink::LogSink;
use crate::snapshot::Snapshots;
use crate::supervisor::Supervisor;
use crate::sweeper::Sweeper;
use crate::throttle::Throttle;
use crate::{Error, Progress, host};

/// The longest that a record waits in a CPU's buffer.
const FLUSH_AFTER: Duration = Duration::from_millis(16);
const CHECKPOINT_EVERY_NS: u64 = 250_000_000;
/// After the last record, checkpoints go on until one vouches for this much later. A reader that
/// follows the log waits for that before it puts the record in its place.
const SETTLE_NS: u64 = 1_250_000_000;
/// A flush can only be held up by a full ring, which we empty, or by an append in progress.
const MAX_FLUSH_ATTEMPTS: u32 = 1000;
/// Bounds one turn at the ring, so that a flood cannot keep us from signals and timers.
const MAX_BATCHES_AT_ONCE: usize = 256;
/// An urgent frame waits for no more than these.
const FRAMES_IN_BATCH: usize = 16;
/// How long descendants may outlive the command before the user is told why we wait.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct EventLoop<'a, W> {
    pub probes: &'a Probes<'a>,
    pub ring: RingBuffer<'a>,
    pub sink: &'a RefCell<LogSink<W>>,
    pub ledger: Checkpointer,
    pub sweeper: Sweeper,
    pub snapshots: Snapshots,
    pub profiles: Option<ProfileWorker>,
    pub throttle: Option<Throttle>,
    pub report: &'a mut dyn FnMut(Progress<'_>),
}

impl<W: Write> EventLoop<'_, W> {
    /// Returns the command's status, and how many threads outlive the recording. After each signal it
    /// calls `hand_over`, which returns true if another recorder has taken over.
    pub fn run(
        &mut self,
        supervisor: &mut Supervisor<'_>,
        mut hand_over: impl FnMut(&mut Self) -> Result<bool, Error>,
    ) -> Result<(ExitStatus, u64), Error> {
        let (mut flush_at, mut tell_at, mut has_told) = (None::<Instant>, None, false);
        let mut last_active = host::now();
        loop {
            let now = Instant::now();
            if self.probes.flush_is_armed().load(Ordering::SeqCst) != 0 {
                last_active = host::now();
                flush_at = Some(flush_at.unwrap_or(now + FLUSH_AFTER).min(now + FLUSH_AFTER));
            } else if self.ledger.complete_until.0 < last_active.0 + SETTLE_NS
                || self.sink.borrow().digests.is_busy()
            {
                flush_at.get_or_insert(now + Duration::from_nanos(CHECKPOINT_EVERY_NS));
            }
            let wake_at = [flush_at, tell_at, self.sweeper.due_at(), supervisor.deadline()]
                .into_iter()
                .flatten()
                .min();
            if self.sleep(supervisor, wake_at)? {
                supervisor.handle_signals()?;
                if self.throttle.as_mut().is_some_and(Throttle::check_watchdog) {
                    (self.report)(Progress::Warning(
                        "the flood warden has been killed, so floods are shed from now on",
                    ));
                }
                if supervisor.status().is_none() && hand_over(self)? {
                    return self.finish().map(|()| (ExitStatus::default(), 0));
                }
            }
            let now = Instant::now();
            let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= now);
            if let Some(status) = supervisor.status() {
                let live_threads = self.probes.live_threads();
                if live_threads == 0 || is_due(supervisor.deadline()) {
                    (self.report)(Progress::Ending);
                    return self.finish().map(|()| (status, live_threads));
                }
                if is_due(tell_at) {
                    (self.report)(Progress::WaitingForThreads(live_threads));
                    (tell_at, has_told) = (None, true);
                } else if !has_told {
                    tell_at.get_or_insert(now + PATIENCE);
                }
            }
            self.sink.borrow_mut().escort.update(now);
            self.sweeper.sweep_if_due(self.probes, now)?;
            if is_due(flush_at) {
                flush_at = None;
                if self.snapshots.is_due(self.probes, now) {
                    self.snapshot()?;
                }
                self.on_timer()?;
            } else {
                self.drain()?;
            }
        }
    }

    /// Saves the profiles and unlocks their directory, for the next recorder.
    pub fn release_profiles(&mut self) -> Result<(), Error> {
        let Some(mut profiles) = self.profiles.take() else { return Ok(()) };
        profiles.stop();
        let log = &mut self.sink.borrow_mut().log;
        profiles.tend(self.probes, log, self.report).map_err(Error::Write)
    }

    /// Describes the processes that have come into scope since the last time.
    pub fn snapshot(&mut self) -> Result<(), Error> {
        let mut snapshots = std::mem::take(&mut self.snapshots);
        let probes = self.probes;
        let older = snapshots.take(probes, || self.drain().map(drop))?;
        self.snapshots = snapshots;
        let log = &mut self.sink.borrow_mut().log;
        older.iter().try_for_each(|process| process.add_arguments(log)).map_err(Error::Write)
    }

    /// True if a signal has come.
    fn sleep(&self, supervisor: &Supervisor<'_>, until: Option<Instant>) -> Result<bool, Error> {
        // SAFETY: the ring owns this descriptor, and outlives the borrow.
        let ring = unsafe { BorrowedFd::borrow_raw(self.ring.epoll_fd()) };
        let mut fds = [supervisor.fd(), ring].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let left = until.map(|time| time.saturating_duration_since(Instant::now()));
        let timeout = PollTimeout::from(left.map(|left| left.as_micros().div_ceil(1000) as u16));
        match poll(&mut fds, timeout) {
            Ok(_) | Err(Errno::EINTR) => Ok(fds[0].any() == Some(true)),
            Err(error) => Err(error.into()),
        }
    }

    /// The timer stays armed while there are records, so a busy host rings no doorbell. Once it is
    /// disarmed, a record is either found by the second flush or rings.
    fn on_timer(&mut self) -> Result<(), Error> {
        let is_due = host::now().0 - self.ledger.written_at.0 >= CHECKPOINT_EVERY_NS;
        let call = is_due
            .then_some(AttestationRequest { time: self.sweeper.released_until, is_final: false });
        let mut flush = self.flush(call)?;
        let is_idle = !flush.found_records && !flush.left_records;
        if is_idle {
            self.probes.disarm_flush();
            flush = self.flush(call)?;
            if flush.left_records {
                self.probes.flush_is_armed().store(1, Ordering::SeqCst);
            }
        }
        let is_all_logged = self.drain()? && !flush.left_records;
        if let Some(call) = call.filter(|_| is_all_logged) {
            self.checkpoint(call)?;
        }
        self.write()
    }

    /// Answers to an earlier call may still be in the ring. Each lane's new one comes after those.
    fn flush(&self, call: Option<AttestationRequest>) -> Result<FlushResult, Error> {
        self.sink.borrow_mut().roll_call = call;
        self.probes.flush(call)
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.throttle = None;
        if self.snapshots.is_behind(self.probes) {
            self.snapshot()?;
        }
        // A final answer is kept for good, so no earlier one may pass for it.
        self.sink.borrow_mut().roll_call = None;
        for _ in 0..MAX_FLUSH_ATTEMPTS {
            if self.drain()? {
                break;
            }
        }
        let call = AttestationRequest { time: host::now(), is_final: true };
        self.probes.sweep(BootNs(u64::MAX))?;
        for _ in 0..MAX_FLUSH_ATTEMPTS {
            let flush = self.flush(Some(call))?;
            if self.drain()? && !flush.left_records {
                break;
            }
            std::thread::yield_now();
        }
        self.write()?;
        self.sink.borrow_mut().digests.wait();
        self.checkpoint(call)
    }

    fn checkpoint(&mut self, call: AttestationRequest) -> Result<(), Error> {
        let LogSink { log, digests, windows, .. } = &mut *self.sink.borrow_mut();
        digests.write_finished(log).map_err(Error::Write)?;
        if let Some(profiles) = &mut self.profiles {
            if call.is_final {
                profiles.stop();
            }
            profiles.tend(self.probes, log, self.report).map_err(Error::Write)?;
        }
        self.ledger.checkpoint(call, *windows, self.probes, log)
    }

    fn write(&mut self) -> Result<(), Error> {
        let (sink, look) =
            (&mut *self.sink.borrow_mut(), || (host::now(), self.probes.critical_events()));
        let was_urgent = sink.is_urgent;
        sink.write(look).map_err(Error::Write)?;
        if was_urgent {
            (self.report)(Progress::Urgent);
        }
        Ok(())
    }

    /// True if the ring was emptied.
    fn drain(&mut self) -> Result<bool, Error> {
        let mut is_empty = false;
        for _ in 0..MAX_BATCHES_AT_ONCE {
            let taken = self.ring.consume_raw_n(FRAMES_IN_BATCH);
            if let Some(error) = self.sink.borrow_mut().error.take() {
                return Err(Error::Write(error));
            }
            if self.sink.borrow().is_urgent {
                self.write()?;
            }
            is_empty = usize::try_from(taken).map_err(|_| io::Error::from_raw_os_error(-taken))?
                < FRAMES_IN_BATCH;
            if is_empty {
                break;
            }
        }
        if self.probes.note_drain() {
            self.throttle.iter().for_each(Throttle::wake_all);
        }
        Ok(is_empty)
    }
}
