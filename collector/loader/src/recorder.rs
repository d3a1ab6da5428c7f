//! One recording, from loading the probes to the log's last record.

use std::cell::RefCell;
use std::io::Write;
use std::mem::MaybeUninit;
use std::process::{Command, ExitStatus};
use std::rc::Rc;
use std::time::Duration;

use backtrail_event::seal::{Root, Sealer};
use backtrail_event::{BootNs, Header, LogWriter};
use libbpf_rs::RingBufferBuilder;

use crate::affinity::FloodAffinity;
use crate::checkpoint::Checkpointer;
use crate::event_loop::EventLoop;
use crate::hasher::FileHasher;
use crate::probes::{Probes, Storage};
use crate::profiles::LoadedProfiles;
use crate::sink::LogSink;
use crate::snapshot::Snapshots;
use crate::supervisor::{BlockedSignals, Supervisor};
use crate::sweeper::Sweeper;
use crate::throttle::Throttle;
use crate::{Error, Kernel, Options, OverloadPolicy, Scope, host, priority};

/// News for the user while the recording runs.
pub enum Progress<'a> {
    /// All that is in scope is being recorded, and what was running has its snapshot.
    Ready,
    /// The command, if there is one, has been started.
    Started,
    /// The command has ended, and this many threads of its descendants have not.
    WaitingForThreads(u64),
    /// What has just been written must be passed on at once.
    Urgent,
    Warning(&'a str),
    /// Only the last records are still to be written.
    Ending,
    /// The recording has failed. The command is left to finish.
    Failed(&'a Error),
}

pub struct Outcome<W> {
    pub status: ExitStatus,
    pub lost_events: u64,
    /// What the log was written to.
    pub output: W,
    /// The recorder of the next session, if one was asked for. Its events wait in its ring until it is run.
    pub successor: Option<Recorder<'static>>,
}

/// Probes that are loaded, and have nothing in scope yet.
pub struct Recorder<'a> {
    /// These two must go before the probes do.
    profiles: Option<LoadedProfiles>,
    throttle: Option<Throttle>,
    probes: Probes<'a>,
    sealer: Option<Sealer>,
    root: Option<Root>,
    header: Header,
    /// A successor shares these, so that no signal is lost between two sessions.
    signals: Rc<BlockedSignals>,
    hold: Duration,
    waits_for_descendants: bool,
    adopts: bool,
}

impl<'a> Recorder<'a> {
    /// Call this before any other thread starts, so that signals come to the recorder.
    pub fn load(storage: &'a mut Storage, options: &Options) -> Result<Self, Error> {
        let kernel = Kernel::probe(options)?;
        let probes = Probes::load(storage, options, &kernel)?;
        Self::new(probes, options, &kernel, Rc::new(BlockedSignals::block()?))
    }

    fn new(
        probes: Probes<'a>,
        options: &Options,
        kernel: &Kernel,
        signals: Rc<BlockedSignals>,
    ) -> Result<Self, Error> {
        let throttle = match options.on_overload {
            OverloadPolicy::Throttle if !host::may_signal_anyone() => {
                return Err(Error::CannotResume);
            }
            OverloadPolicy::Throttle => Some(Throttle::start(probes.paused)?),
            OverloadPolicy::Shed => None,
        };
        let (seal, sealer, root) = if options.seal_to.is_some() || options.defers_seal {
            let (seal, sealer, root) = probes.seal(options.seal_to.as_ref())?;
            (Some(seal), Some(sealer), root)
        } else {
            (None, None, None)
        };
        let (profiles, mut header) = (
            LoadedProfiles::new(&probes, options.profiling.as_ref())?,
            host::header(options, kernel)?,
        );
        header.blind_spots.extend(profiles.iter().flat_map(LoadedProfiles::blind_spots));
        priority::raise_thread_priority();
        Ok(Self {
            profiles,
            throttle,
            probes,
            sealer,
            root,
            header: Header { seal, ..header }.with_digest()?,
            signals,
            hold: options.hold_limit,
            waits_for_descendants: options.wait_for_descendants,
            adopts: options.scope != Scope::Command,
        })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Takes the root of a deferred seal.
    pub fn take_seal_root(&mut self) -> Option<Root> {
        self.root.take()
    }

    /// Runs and records `command`.
    pub fn record<W: Write>(
        self,
        command: &mut Command,
        output: W,
        report: impl FnMut(Progress<'_>),
    ) -> Result<Outcome<W>, Error> {
        self.run(Some(command), output, report, || None)
    }

    /// Records the scope until a signal tells this process to stop.
    pub fn record_scope<W: Write>(
        self,
        output: W,
        report: impl FnMut(Progress<'_>),
    ) -> Result<Outcome<W>, Error> {
        self.run(None, output, report, || None)
    }

    /// Works like `watch`, but calls `next_session` after each [`wake_recorder`](crate::signals::wake_recorder).
    /// If that returns options, a successor starts recording with them before this recorder ends its log.
    pub fn record_session<W: Write>(
        self,
        output: W,
        report: impl FnMut(Progress<'_>),
        next_session: impl FnMut() -> Option<Options>,
    ) -> Result<Outcome<W>, Error> {
        self.run(None, output, report, next_session)
    }

    fn run<W: Write>(
        mut self,
        command: Option<&mut Command>,
        output: W,
        mut report: impl FnMut(Progress<'_>),
        mut next_session: impl FnMut() -> Option<Options>,
    ) -> Result<Outcome<W>, Error> {
        let log =
            LogWriter::sealed(output, &self.header, self.sealer.take()).map_err(Error::Write)?;
        let profiles = self.profiles.take().map(LoadedProfiles::start).transpose()?;
        let digests = FileHasher::start(crate::profiles::hash_listener(profiles.as_ref()))?;
        let escort = FloodAffinity::new(
            self.probes.ring().max_entries() as usize,
            libbpf_rs::num_possible_cpus()?,
        );
        let sink = RefCell::new(LogSink::new(log, digests, escort));
        let mut builder = RingBufferBuilder::new();
        builder.add(self.probes.ring(), |entry| {
            sink.borrow_mut().take(entry);
            0
        })?;
        let start = BootNs(self.header.boot_ns);
        let (ledger, sweeper) = (Checkpointer::new(start), Sweeper::new(start, self.hold));
        let (ring, snapshots) = (builder.build()?, Snapshots::default());
        let (probes, throttle) = (&self.probes, self.throttle.take());
        let mut pump = EventLoop {
            profiles,
            probes,
            ring,
            sink: &sink,
            ledger,
            sweeper,
            snapshots,
            throttle,
            report: &mut report,
        };

        self.probes.backdate_adoptions(Some(start));
        self.probes.become_launcher()?;
        if self.adopts {
            pump.snapshot()?;
        }
        self.probes.backdate_adoptions(None);
        (pump.report)(Progress::Ready);
        // What is watched without a command goes on after the recording.
        let outlasts = u64::from(command.is_none());
        let mut supervisor = Supervisor::spawn(command, &self.signals, self.waits_for_descendants)?;
        (pump.report)(Progress::Started);
        let mut successor = None;
        let ending = pump.run(&mut supervisor, |pump| {
            if let Some(options) = next_session() {
                successor = start_successor(pump, &options, &self.signals)?;
            }
            Ok(successor.is_some())
        });
        let (status, live_threads) = match ending {
            Ok(ending) => ending,
            Err(error) => {
                drop(pump);
                if supervisor.status().is_none() {
                    report(Progress::Failed(&error));
                }
                supervisor.wait_for_command()?;
                return Err(error);
            }
        };
        let end = pump.ledger.complete_until;
        drop(pump);
        let output =
            sink.into_inner().log.finish(end, live_threads + outlasts).map_err(Error::Write)?;
        Ok(Outcome { status, lost_events: self.probes.lost_events()?, output, successor })
    }
}

/// Loads a second set of probes and starts them. If they cannot be loaded, the present session goes on.
fn start_successor<W: Write>(
    pump: &mut EventLoop<'_, W>,
    options: &Options,
    signals: &Rc<BlockedSignals>,
) -> Result<Option<Recorder<'static>>, Error> {
    // The storage holds one pointer, and the probes free what that points to.
    let storage = Box::leak(Box::new(MaybeUninit::uninit()));
    let loaded = Kernel::probe(options)
        .and_then(|kernel| Ok((Probes::load(storage, options, &kernel)?, kernel)));
    let (probes, kernel) = match loaded {
        Ok(loaded) => loaded,
        Err(error) => {
            (pump.report)(Progress::Warning(&format!("cannot begin a new session: {error}")));
            return Ok(None);
        }
    };
    pump.release_profiles()?;
    let successor = Recorder::new(probes, options, &kernel, signals.clone())?;
    successor.probes.backdate_adoptions(Some(BootNs(successor.header.boot_ns)));
    successor.probes.become_launcher()?;
    Ok(Some(successor))
}
