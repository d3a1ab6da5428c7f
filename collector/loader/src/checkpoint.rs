//! What the agent adds to the kernel's records: losses, user names and checkpoints.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use backtrail_event::seal::AttestationRequest;
use backtrail_event::{BootNs, LogWriter, LossCause, TamperWindow, Totals};
use nix::time::ClockId;
use nix::unistd::{Uid, User};

use crate::probes::Probes;
use crate::{Error, host};

pub struct Checkpointer {
    /// The time that the last checkpoint vouches for, and when it was written.
    pub complete_until: BootNs,
    pub written_at: BootNs,
    losses: HashMap<LossCause, u64>,
    /// Those that the kernel's table held at the last checkpoint.
    uids: HashSet<u32>,
    cpu_at_start_ns: u64,
}

impl Checkpointer {
    pub fn new(start: BootNs) -> Self {
        Self {
            complete_until: start,
            written_at: start,
            losses: HashMap::new(),
            uids: HashSet::new(),
            cpu_at_start_ns: host::clock_ns(ClockId::CLOCK_PROCESS_CPUTIME_ID),
        }
    }

    /// The log must already hold every record that the kernel wrote or held before `time`.
    pub fn checkpoint(
        &mut self,
        call @ AttestationRequest { time, .. }: AttestationRequest,
        windows: [TamperWindow; 2],
        probes: &Probes<'_>,
        log: &mut LogWriter<impl Write>,
    ) -> Result<(), Error> {
        for (cause, total) in probes.losses()? {
            let known = self.losses.insert(cause, total).unwrap_or(0);
            if total > known {
                log.add_loss(self.complete_until, host::now(), cause, total - known);
            }
        }
        let uids = HashSet::from_iter(probes.uids());
        for &uid in uids.difference(&self.uids) {
            if let Ok(Some(user)) = User::from_uid(Uid::from_raw(uid)) {
                log.add_user(time, uid, user.name.as_bytes());
            }
        }
        (self.complete_until, self.written_at, self.uids) = (time, host::now(), uids);
        let agent_cpu_ns = host::clock_ns(ClockId::CLOCK_PROCESS_CPUTIME_ID) - self.cpu_at_start_ns;
        let totals = Totals { agent_cpu_ns, tamper_windows: windows, ..probes.totals()? };
        let wall_ns =
            host::clock_ns(ClockId::CLOCK_REALTIME).saturating_sub(host::now().0 - time.0);
        log.add_attestation(call);
        log.add_checkpoint(time, wall_ns, &totals).map_err(Error::Write)
    }
}
