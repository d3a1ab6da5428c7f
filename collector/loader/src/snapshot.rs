//! Describes the processes that were running before they came into scope.

use std::fs::File;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use backtrail_event::{Key, LogWriter};

use crate::probes::Probes;
use crate::{Error, host};

const MAX_ARGS: usize = 32768;
/// A round walks every task of the host. Ingest waits a second for late records.
const MIN_PAUSE: Duration = Duration::from_millis(100);

pub struct PreexistingProcess {
    key: Key,
    pid: u64,
}

#[derive(Default)]
pub struct Snapshots {
    /// How many processes had been adopted when the last round began, and when it ended.
    last: Option<(u64, Instant)>,
}

impl Snapshots {
    pub fn is_behind(&self, probes: &Probes<'_>) -> bool {
        self.last.is_some_and(|(adopted, _)| adopted != probes.adopted_processes())
    }

    pub fn is_due(&self, probes: &Probes<'_>, now: Instant) -> bool {
        self.is_behind(probes) && self.last.is_some_and(|(_, ended)| now >= ended + MIN_PAUSE)
    }

    /// Runs one round. `drain` must make room in the ring.
    pub fn take(
        &mut self,
        probes: &Probes<'_>,
        mut drain: impl FnMut() -> Result<(), Error>,
    ) -> Result<Vec<PreexistingProcess>, Error> {
        let (adopted, mut listed) = (probes.adopted_processes(), Vec::new());
        for (index, mut walk) in probes.snapshot()?.into_iter().enumerate() {
            let mut chunk = [0; 256];
            loop {
                match walk.read(&mut chunk) {
                    Ok(0) => break,
                    Ok(len) if index == 0 => listed.extend(&chunk[..len]),
                    Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                        return Err(error.into());
                    }
                    _ => {}
                }
                drain()?;
            }
        }
        self.last = Some((adopted, Instant::now()));
        let words =
            Vec::from_iter(listed.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)));
        Ok(words
            .as_chunks()
            .0
            .iter()
            .map(|&[key, pid]| PreexistingProcess { key: Key(key), pid })
            .collect())
    }
}

impl PreexistingProcess {
    /// No BPF program of Linux 5.15 can read another process's memory.
    pub fn add_arguments(&self, log: &mut LogWriter<impl Write>) -> io::Result<()> {
        let mut bytes = Vec::new();
        let read = File::open(format!("/proc/{}/cmdline", self.pid))
            .and_then(|file| file.take(MAX_ARGS as u64 + 1).read_to_end(&mut bytes));
        match read {
            Ok(len @ 1..) => log.add_arguments(
                host::now(),
                self.key,
                &bytes[..len.min(MAX_ARGS)],
                len > MAX_ARGS,
            ),
            _ => Ok(()),
        }
    }
}
