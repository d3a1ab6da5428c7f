//! Keeps the agent on a flooder's CPU, so that reading the flood takes that one's time and no neighbour's.

use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);
/// A CPU floods if it fills a share of the ring within this.
const ROUND: Duration = Duration::from_millis(16);

pub struct FloodAffinity {
    /// A flooder's, as the kernel has it.
    share_bytes: usize,
    /// By CPU, in this round.
    bytes: Vec<usize>,
    round: Instant,
    /// The one that the agent keeps to, and those that it had before.
    pinned: Option<(usize, CpuSet)>,
}

impl FloodAffinity {
    pub fn new(ring_bytes: usize, cpus: usize) -> Self {
        let (share_bytes, bytes) = (ring_bytes / 16, vec![0; cpus.max(1)]);
        Self { share_bytes, bytes, round: Instant::now(), pinned: None }
    }

    pub fn count(&mut self, lane: u16, len: usize) {
        let cpu = usize::from(lane) % self.bytes.len();
        self.bytes[cpu] += len;
    }

    /// A child that is started afterwards would inherit the CPU.
    pub fn update(&mut self, now: Instant) {
        let most = (0..self.bytes.len()).max_by_key(|&cpu| self.bytes[cpu]);
        let flooded = most.filter(|&cpu| self.bytes[cpu] > self.share_bytes);
        let is_over = now >= self.round + ROUND;
        if is_over || (flooded.is_some() && self.pinned.is_none()) {
            self.pin_to(flooded);
        }
        if is_over {
            self.bytes.fill(0);
            self.round = now;
        }
    }

    fn pin_to(&mut self, cpu: Option<usize>) {
        if self.pinned.map(|(old, _)| old) == cpu {
            return;
        }
        let before = self.pinned.take().map(|(_, allowed)| allowed);
        let Some(allowed) = before.or_else(|| sched_getaffinity(THIS_THREAD).ok()) else { return };
        let mut one = CpuSet::new();
        let cpu = cpu.filter(|&cpu| allowed.is_set(cpu) == Ok(true) && one.set(cpu).is_ok());
        let _ = sched_setaffinity(THIS_THREAD, if cpu.is_some() { &one } else { &allowed });
        self.pinned = cpu.map(|cpu| (cpu, allowed));
    }
}

impl Drop for FloodAffinity {
    fn drop(&mut self) {
        self.pin_to(None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_to_a_flooded_cpu_until_a_quiet_round() {
        let own = || sched_getaffinity(THIS_THREAD).unwrap();
        let listed = |set: CpuSet| {
            Vec::from_iter((0..CpuSet::count()).filter(|&cpu| set.is_set(cpu).unwrap()))
        };
        let (before, mut escort) = (listed(own()), FloodAffinity::new(1600, CpuSet::count()));
        let (last, start) = (*before.last().unwrap(), escort.round);
        escort.count(last as u16, 100);
        escort.update(start);
        assert_eq!(listed(own()), before);
        escort.count((last + CpuSet::count()) as u16, 1);
        escort.update(start + ROUND);
        assert_eq!(listed(own()), [last]);
        escort.update(start + 2 * ROUND);
        assert_eq!(listed(own()), before);
    }
}
