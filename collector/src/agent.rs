//! The agent's loop: moves frames from the ring to the log, and sleeps when nothing happens.

use std::cell::RefCell;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use backtrail_event::{BootNs, Header, LogWriter};
use libbpf_rs::{RingBuffer, RingBufferBuilder};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::ledger::Ledger;
use crate::probes::{Probes, Storage};
use crate::supervisor::{Signals, Supervisor};
use crate::{Error, Options, host};

/// The longest that a record waits in a CPU's buffer.
const FLUSH_AFTER: Duration = Duration::from_millis(16);
const CHECKPOINT_EVERY_NS: u64 = 250_000_000;
/// A flush can only be held up by a full ring, which we empty, or by an append in progress.
const MAX_FLUSH_ATTEMPTS: u32 = 1000;
/// Bounds one turn at the ring, so that a flood cannot keep us from signals and timers.
const MAX_FRAMES_AT_ONCE: usize = 4096;
/// How long descendants may outlive the command before the user is told why we wait.
const PATIENCE: Duration = Duration::from_millis(500);

/// News for the user while the recording runs.
pub enum Progress<'a> {
    /// The command has ended, and this many threads of its descendants have not.
    WaitingFor(u64),
    /// The recording has failed. The command is left to finish.
    Failed(&'a Error),
}

pub struct Outcome<W> {
    pub status: ExitStatus,
    pub lost: u64,
    /// What the log was written to.
    pub output: W,
}

/// Probes that are loaded, and have nothing in scope yet.
pub struct Recorder<'a> {
    probes: Probes<'a>,
    header: Header,
    signals: Signals,
    waits_for_descendants: bool,
}

impl<'a> Recorder<'a> {
    /// Call this before any other thread starts, so that signals come to the recorder.
    pub fn load(storage: &'a mut Storage, options: &Options) -> Result<Self, Error> {
        let features = host::features(options)?;
        Ok(Self {
            probes: Probes::load(storage, options, &features)?,
            header: host::header(options, &features)?,
            signals: Signals::block()?,
            waits_for_descendants: options.wait_for_descendants,
        })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Runs and records `command`.
    pub fn record<W: Write>(
        self,
        command: &mut Command,
        output: W,
        mut report: impl FnMut(Progress<'_>),
    ) -> Result<Outcome<W>, Error> {
        let log = LogWriter::new(output, &self.header).map_err(Error::Write)?;
        let sink = RefCell::new(Sink { log, error: None });
        let mut builder = RingBufferBuilder::new();
        builder.add(self.probes.ring(), |entry| sink.borrow_mut().take(entry))?;
        let ledger = Ledger::new(BootNs(self.header.boot_ns));
        let mut pump = Pump { probes: &self.probes, ring: builder.build()?, sink: &sink, ledger };

        self.probes.become_launcher()?;
        let mut supervisor = Supervisor::spawn(command, &self.signals, self.waits_for_descendants)?;
        let (status, live_threads) = match pump.run(&mut supervisor, &mut report) {
            Ok(ending) => ending,
            Err(error) => {
                if supervisor.status().is_none() {
                    report(Progress::Failed(&error));
                }
                supervisor.see_out()?;
                return Err(error);
            }
        };
        let end = pump.ledger.last;
        drop(pump);
        let output = sink.into_inner().log.end(end, live_threads).map_err(Error::Write)?;
        Ok(Outcome { status, lost: self.probes.lost()?, output })
    }
}

struct Sink<W> {
    log: LogWriter<W>,
    error: Option<io::Error>,
}

impl<W: Write> Sink<W> {
    /// Takes a `struct frame_head` and its records.
    fn take(&mut self, entry: &[u8]) -> i32 {
        let Some(([sequence @ .., lane_low, lane_high, _, _, _, _, _, _], records)) =
            entry.split_first_chunk::<16>()
        else {
            return 0;
        };
        let lane = u16::from_le_bytes([*lane_low, *lane_high]);
        if self.error.is_none() {
            self.error = self.log.frame(lane, u64::from_le_bytes(*sequence), records).err();
        }
        0
    }
}

struct Pump<'a, W> {
    probes: &'a Probes<'a>,
    ring: RingBuffer<'a>,
    sink: &'a RefCell<Sink<W>>,
    ledger: Ledger,
}

impl<W: Write> Pump<'_, W> {
    /// Returns the command's status, and how many threads outlive the recording.
    fn run(
        &mut self,
        supervisor: &mut Supervisor<'_>,
        report: &mut impl FnMut(Progress<'_>),
    ) -> Result<(ExitStatus, u64), Error> {
        let (mut flush_at, mut tell_at, mut has_told) = (None, None, false);
        loop {
            let wake_at = [flush_at, tell_at, supervisor.deadline()].into_iter().flatten().min();
            if self.sleep(supervisor, wake_at)? {
                supervisor.handle_signals()?;
            }
            let now = Instant::now();
            let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= now);
            if let Some(status) = supervisor.status() {
                let live_threads = self.probes.live_threads();
                if live_threads == 0 || is_due(supervisor.deadline()) {
                    return self.finish().map(|()| (status, live_threads));
                }
                if is_due(tell_at) {
                    report(Progress::WaitingFor(live_threads));
                    (tell_at, has_told) = (None, true);
                } else if !has_told {
                    tell_at.get_or_insert(now + PATIENCE);
                }
            }
            if is_due(flush_at) {
                flush_at = None;
                self.on_timer()?;
            } else {
                self.drain()?;
            }
            if self.probes.flush_is_armed().load(Ordering::SeqCst) != 0 {
                flush_at.get_or_insert(now + FLUSH_AFTER);
            }
        }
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
        let time = host::now();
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
        if is_all_logged && time.0 - self.ledger.last.0 >= CHECKPOINT_EVERY_NS {
            self.ledger.checkpoint(time, self.probes, &mut self.sink.borrow_mut().log)?;
        }
        self.sink.borrow_mut().log.flush().map_err(Error::Write)
    }

    fn finish(&mut self) -> Result<(), Error> {
        let time = host::now();
        for _ in 0..MAX_FLUSH_ATTEMPTS {
            let flush = self.probes.flush()?;
            if self.drain()? && !flush.left_records {
                break;
            }
            std::thread::yield_now();
        }
        self.ledger.checkpoint(time, self.probes, &mut self.sink.borrow_mut().log)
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
