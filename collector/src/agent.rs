//! One recording, from loading the probes to the log's last record.

use std::cell::RefCell;
use std::io::Write;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use backtrail_event::{BootNs, Header, LogWriter};
use libbpf_rs::RingBufferBuilder;

use crate::digests::Digests;
use crate::ledger::Ledger;
use crate::probes::{Probes, Storage};
use crate::pump::{Pump, Sink};
use crate::snapshot::Snapshots;
use crate::supervisor::{Signals, Supervisor};
use crate::sweeper::Sweeper;
use crate::{Error, Kernel, Options, Scope, host};

/// News for the user while the recording runs.
pub enum Progress<'a> {
    /// All that is in scope is being recorded, and what was running has its snapshot.
    Ready,
    /// The command has ended, and this many threads of its descendants have not.
    WaitingFor(u64),
    /// Only the last records are still to be written.
    Ending,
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
    hold: Duration,
    waits_for_descendants: bool,
    adopts: bool,
}

impl<'a> Recorder<'a> {
    /// Call this before any other thread starts, so that signals come to the recorder.
    pub fn load(storage: &'a mut Storage, options: &Options) -> Result<Self, Error> {
        let kernel = Kernel::probe(options)?;
        Ok(Self {
            probes: Probes::load(storage, options, &kernel)?,
            header: host::header(options, &kernel)?,
            signals: Signals::block()?,
            hold: options.hold,
            waits_for_descendants: options.wait_for_descendants,
            adopts: options.scope != Scope::Command,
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
        report: impl FnMut(Progress<'_>),
    ) -> Result<Outcome<W>, Error> {
        self.run(Some(command), output, report)
    }

    /// Records the scope until a signal tells this process to stop.
    pub fn watch<W: Write>(
        self,
        output: W,
        report: impl FnMut(Progress<'_>),
    ) -> Result<Outcome<W>, Error> {
        self.run(None, output, report)
    }

    fn run<W: Write>(
        self,
        command: Option<&mut Command>,
        output: W,
        mut report: impl FnMut(Progress<'_>),
    ) -> Result<Outcome<W>, Error> {
        let log = LogWriter::new(output, &self.header).map_err(Error::Write)?;
        let sink = RefCell::new(Sink { log, digests: Digests::start()?, error: None });
        let mut builder = RingBufferBuilder::new();
        builder.add(self.probes.ring(), |entry| sink.borrow_mut().take(entry))?;
        let start = BootNs(self.header.boot_ns);
        let (ledger, sweeper) = (Ledger::new(start), Sweeper::new(start, self.hold));
        let (ring, snapshots) = (builder.build()?, Snapshots::default());
        let mut pump = Pump { probes: &self.probes, ring, sink: &sink, ledger, sweeper, snapshots };

        self.probes.backdate_adoptions(Some(start));
        self.probes.become_launcher()?;
        if self.adopts {
            pump.snapshot()?;
        }
        self.probes.backdate_adoptions(None);
        report(Progress::Ready);
        // What is watched without a command goes on after the recording.
        let outlasts = u64::from(command.is_none());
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
        let output =
            sink.into_inner().log.end(end, live_threads + outlasts).map_err(Error::Write)?;
        Ok(Outcome { status, lost: self.probes.lost()?, output })
    }
}
