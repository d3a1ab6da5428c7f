//! The agent's loop: moves frames from the ring to the log, and sleeps when nothing happens.

use std::cell::RefCell;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::process::ExitStatus;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use backtrail_event::{BootNs, LogWriter};
use libbpf_rs::RingBuffer;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::digests::{DIGEST_LANE, Digests};
use crate::ledger::Ledger;
use crate::probes::Probes;
use crate::snapshot::Snapshots;
use crate::supervisor::Supervisor;
use crate::sweeper::Sweeper;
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
const MAX_FRAMES_AT_ONCE: usize = 4096;
/// How long descendants may outlive the command before the user is told why we wait.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct Sink<W> {
    pub log: LogWriter<W>,
    pub digests: Digests,
    pub error: Option<io::Error>,
}

impl<W: Write> Sink<W> {
    /// Takes a `struct frame_head` and its records.
    pub fn take(&mut self, entry: &[u8]) -> i32 {
        let Some(([sequence @ .., lane_low, lane_high, _, _, _, _, _, _], records)) =
            entry.split_first_chunk::<16>()
        else {
            return 0;
        };
        let lane = u16::from_le_bytes([*lane_low, *lane_high]);
        if lane == DIGEST_LANE {
            self.digests.request(entry);
        } else if self.error.is_none() {
            self.error = self.log.frame(lane, u64::from_le_bytes(*sequence), records).err();
        }
        0
    }
}

pub struct Pump<'a, W> {
    pub probes: &'a Probes<'a>,
    pub ring: RingBuffer<'a>,
    pub sink: &'a RefCell<Sink<W>>,
    pub ledger: Ledger,
    pub sweeper: Sweeper,
    pub snapshots: Snapshots,
}

impl<W: Write> Pump<'_, W> {
    /// Returns the command's status, and how many threads outlive the recording.
    pub fn run(
        &mut self,
        supervisor: &mut Supervisor<'_>,
        report: &mut impl FnMut(Progress<'_>),
    ) -> Result<(ExitStatus, u64), Error> {
        let (mut flush_at, mut tell_at, mut has_told) = (None::<Instant>, None, false);
        let mut last_active = host::now();
        loop {
            let now = Instant::now();
            if self.probes.flush_is_armed().load(Ordering::SeqCst) != 0 {
                last_active = host::now();
                flush_at = Some(flush_at.unwrap_or(now + FLUSH_AFTER).min(now + FLUSH_AFTER));
            } else if self.ledger.last.0 < last_active.0 + SETTLE_NS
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
            }
            let now = Instant::now();
            let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= now);
            if let Some(status) = supervisor.status() {
                let live_threads = self.probes.live_threads();
                if live_threads == 0 || is_due(supervisor.deadline()) {
                    report(Progress::Ending);
                    return self.finish().map(|()| (status, live_threads));
                }
                if is_due(tell_at) {
                    report(Progress::WaitingFor(live_threads));
                    (tell_at, has_told) = (None, true);
                } else if !has_told {
                    tell_at.get_or_insert(now + PATIENCE);
                }
            }
            self.sweeper.tend(self.probes, now)?;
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

    /// Describes the processes that have come into scope since the last time.
    pub fn snapshot(&mut self) -> Result<(), Error> {
        let mut snapshots = std::mem::take(&mut self.snapshots);
        let older = snapshots.take(self.probes, || self.drain().map(drop))?;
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
        let (time, released_until) = (host::now(), self.sweeper.released_until);
        let mut flush = self.probes.flush()?;
        let is_idle = !flush.found_records && !flush.left_records;
        if is_idle {
            self.probes.disarm_flush();
            flush = self.probes.flush()?;
            if flush.left_records {
                self.probes.flush_is_armed().store(1, Ordering::SeqCst);
            }
        }
        let is_all_logged = self.drain()? && !flush.left_records;
        if is_all_logged && time.0 - self.ledger.written.0 >= CHECKPOINT_EVERY_NS {
            self.checkpoint(released_until)?;
        }
        self.sink.borrow_mut().log.flush().map_err(Error::Write)
    }

    fn finish(&mut self) -> Result<(), Error> {
        if self.snapshots.is_behind(self.probes) {
            self.snapshot()?;
        }
        let time = host::now();
        self.probes.sweep(BootNs(u64::MAX))?;
        for _ in 0..MAX_FLUSH_ATTEMPTS {
            let flush = self.probes.flush()?;
            if self.drain()? && !flush.left_records {
                break;
            }
            std::thread::yield_now();
        }
        self.sink.borrow_mut().digests.wait();
        self.checkpoint(time)
    }

    fn checkpoint(&mut self, time: BootNs) -> Result<(), Error> {
        let Sink { log, digests, .. } = &mut *self.sink.borrow_mut();
        digests.add_finished(log).map_err(Error::Write)?;
        self.ledger.checkpoint(time, self.probes, log)
    }

    /// True if the ring was emptied.
    fn drain(&self) -> Result<bool, Error> {
        let taken = self.ring.consume_raw_n(MAX_FRAMES_AT_ONCE);
        if let Some(error) = self.sink.borrow_mut().error.take() {
            return Err(Error::Write(error));
        }
        let taken = usize::try_from(taken).map_err(|_| io::Error::from_raw_os_error(-taken))?;
        Ok(taken < MAX_FRAMES_AT_ONCE)
    }
}
