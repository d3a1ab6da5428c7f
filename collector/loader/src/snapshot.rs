//! Takes snapshots of the processes that were running before they came into scope. The iterators in
//! `bpf/snapshot.h` record most of a snapshot, and this module drives them and adds the arguments.

use std::fs::File;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use backtrail_event::{Key, LogWriter};
use libbpf_rs::Iter;
use zerocopy::FromBytes;

use crate::probes::Probes;
use crate::wire::{self, preexisting_process};
use crate::{Error, host};

const MAX_ARGS: usize = wire::MAX_ARGS as usize;
/// The least time between two rounds, since each visits every task of the host. It must stay well
/// under the second for which ingest waits for late records.
const MIN_INTERVAL: Duration = Duration::from_millis(100);

/// A process that a round has described, and whose arguments are still to be recorded.
pub struct PreexistingProcess {
    key: Key,
    pid: u64,
}

/// Decides when another round of snapshots is needed, and runs it.
#[derive(Default)]
pub struct Snapshots {
    last_round: Option<Round>,
}

#[derive(Clone, Copy)]
struct Round {
    /// How many processes had been adopted when the round began.
    adopted_processes: u64,
    ended_at: Instant,
}

impl Snapshots {
    /// Whether any process has been adopted since the last round began.
    pub fn is_behind(&self, probes: &Probes<'_>) -> bool {
        self.last_round.is_some_and(|round| round.adopted_processes != probes.adopted_processes())
    }

    pub fn is_due(&self, probes: &Probes<'_>, now: Instant) -> bool {
        self.is_behind(probes)
            && self.last_round.is_some_and(|round| now >= round.ended_at + MIN_INTERVAL)
    }

    /// Runs one round, and returns the processes that it has described. `drain` is called now and
    /// then, and must make room in the ring buffer.
    pub fn run_round(
        &mut self,
        probes: &Probes<'_>,
        mut drain: impl FnMut() -> Result<(), Error>,
    ) -> Result<Vec<PreexistingProcess>, Error> {
        let adopted_processes = probes.adopted_processes();
        let iterators = probes.start_snapshot()?;
        let output = run_iterator(iterators.tasks, &mut drain)?;
        run_iterator(iterators.mappings, &mut drain)?;
        run_iterator(iterators.descriptors, &mut drain)?;
        self.last_round = Some(Round { adopted_processes, ended_at: Instant::now() });
        Ok(output
            .chunks_exact(size_of::<preexisting_process>())
            .filter_map(|bytes| preexisting_process::read_from_bytes(bytes).ok())
            .map(|process| PreexistingProcess { key: Key(process.key), pid: process.pid })
            .collect())
    }
}

/// Reads a BPF iterator to its end, which is what runs it, and returns its output. The reads are small
/// so that the ring buffer is drained often.
fn run_iterator(
    mut iterator: Iter,
    drain: &mut impl FnMut() -> Result<(), Error>,
) -> Result<Vec<u8>, Error> {
    let mut output = Vec::new();
    let mut chunk = [0; 256];
    loop {
        match iterator.read(&mut chunk) {
            Ok(0) => return Ok(output),
            Ok(len) => output.extend(&chunk[..len]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error.into()),
        }
        drain()?;
    }
}

impl PreexistingProcess {
    /// Adds the process's arguments from `/proc` to the log, if it still has any. The snapshot lacks
    /// them, because on Linux 5.15 a BPF program cannot read another process's memory.
    pub fn add_arguments(&self, log: &mut LogWriter<impl Write>) -> io::Result<()> {
        let mut bytes = Vec::new();
        let result = File::open(format!("/proc/{}/cmdline", self.pid))
            .and_then(|file| file.take(MAX_ARGS as u64 + 1).read_to_end(&mut bytes));
        let Ok(len @ 1..) = result else { return Ok(()) };
        let is_cut = len > MAX_ARGS;
        log.add_arguments(host::now(), self.key, &bytes[..len.min(MAX_ARGS)], is_cut)
    }
}
