//! Pins the recorder to a CPU that floods the ring buffer, so that the time spent on reading the
//! flood is taken from the flooder and not from work on other CPUs.
//!
//! A share is one of `RING_SHARES` equal parts of the ring. A stream is the output of one per-CPU
//! buffer, and its number modulo the count of CPUs is its CPU.

use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::wire::RING_SHARES;

const THIS_THREAD: Pid = Pid::from_raw(0);
/// A CPU floods if it fills more than one share of the ring within this time.
const PERIOD: Duration = Duration::from_millis(16);

/// Counts the bytes from each CPU, and sets the calling thread's affinity accordingly.
pub struct FloodAffinity {
    /// The same limit by which the BPF programs tell a flooder.
    share_bytes: usize,
    /// The bytes from each CPU in the current period.
    bytes_by_cpu: Vec<usize>,
    period_start: Instant,
    pinned: Option<Pinned>,
}

#[derive(Clone, Copy)]
struct Pinned {
    cpu: usize,
    /// The thread's affinity before it was pinned.
    allowed_cpus: CpuSet,
}

impl FloodAffinity {
    pub fn new(ring_bytes: usize, cpu_count: usize) -> Self {
        Self {
            share_bytes: ring_bytes / RING_SHARES as usize,
            bytes_by_cpu: vec![0; cpu_count.max(1)],
            period_start: Instant::now(),
            pinned: None,
        }
    }

    /// Counts a frame of `len` bytes for the CPU that its stream belongs to.
    pub fn count_frame(&mut self, stream: u16, len: usize) {
        let cpu = usize::from(stream) % self.bytes_by_cpu.len();
        self.bytes_by_cpu[cpu] += len;
    }

    /// Pins the thread as soon as a CPU floods, and moves or unpins it at the end of a period.
    ///
    /// A child process that is started while the thread is pinned would inherit its affinity.
    pub fn update(&mut self, now: Instant) {
        let busiest = (0..self.bytes_by_cpu.len()).max_by_key(|&cpu| self.bytes_by_cpu[cpu]);
        let flooding_cpu = busiest.filter(|&cpu| self.bytes_by_cpu[cpu] > self.share_bytes);
        let has_period_ended = now >= self.period_start + PERIOD;
        if has_period_ended || (flooding_cpu.is_some() && self.pinned.is_none()) {
            self.pin_to(flooding_cpu);
        }
        if has_period_ended {
            self.bytes_by_cpu.fill(0);
            self.period_start = now;
        }
    }

    /// Restores the original affinity if `cpu` is `None`, or is not among the allowed CPUs.
    fn pin_to(&mut self, cpu: Option<usize>) {
        if self.pinned.map(|pinned| pinned.cpu) == cpu {
            return;
        }
        let saved = self.pinned.take().map(|pinned| pinned.allowed_cpus);
        let Some(allowed_cpus) = saved.or_else(|| sched_getaffinity(THIS_THREAD).ok()) else {
            return;
        };
        let mut single_cpu = CpuSet::new();
        if let Some(cpu) = cpu
            && allowed_cpus.is_set(cpu) == Ok(true)
            && single_cpu.set(cpu).is_ok()
        {
            let _ = sched_setaffinity(THIS_THREAD, &single_cpu);
            self.pinned = Some(Pinned { cpu, allowed_cpus });
        } else {
            let _ = sched_setaffinity(THIS_THREAD, &allowed_cpus);
        }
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

    fn allowed_cpus() -> Vec<usize> {
        let set = sched_getaffinity(THIS_THREAD).unwrap();
        (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu).unwrap()).collect()
    }

    #[test]
    fn the_thread_is_pinned_to_a_flooding_cpu_until_a_quiet_period() {
        let original = allowed_cpus();
        let cpu = *original.last().unwrap();
        let mut affinity = FloodAffinity::new(1600, CpuSet::count());
        let start = affinity.period_start;
        affinity.count_frame(cpu as u16, 100);
        affinity.update(start);
        assert_eq!(allowed_cpus(), original);
        affinity.count_frame((cpu + CpuSet::count()) as u16, 1);
        affinity.update(start + PERIOD);
        assert_eq!(allowed_cpus(), [cpu]);
        affinity.update(start + 2 * PERIOD);
        assert_eq!(allowed_cpus(), original);
    }
}
