//! Makes serials comparable. They wrap around, and start again when the host does.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{Notice, SensorEvent, Syscall};

const SECOND_NS: u64 = 1_000_000_000;
/// A longer step across the end of the numbers is no rollover.
const MAX_ROLLOVER: i64 = 1 << 24;
const REMEMBERED: usize = 16;
/// How many events can overtake a call that does not wait.
const MAX_OVERTAKING: i64 = 4096;
/// The record of a boot comes this soon after its first event.
const MAX_BOOTING_NS: u64 = 600 * SECOND_NS;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Serials {
    /// The times and positions of the latest events that cannot have waited long.
    prompt: VecDeque<(u64, i64)>,
    last: Option<i64>,
    first_ns: Option<u64>,
}

/// A call that waits has an early time and a late serial, as the last before a reboot seems to have.
pub(crate) fn is_prompt(report: &SensorEvent) -> bool {
    use Syscall::*;
    let is_regular = || report.paths.last().is_some_and(|item| item.mode & 0o170000 == 0o100000);
    match report.call.map(|call| call.syscall) {
        None => report.actor.is_some(),
        Some(Open | Openat | Openat2) => is_regular(),
        Some(syscall) => matches!(
            syscall,
            Execve | Execveat | Fork | Close | Dup2 | Socket | Bind | Mmap | ExitGroup | Unlinkat
        ),
    }
}

impl Serials {
    /// Reports come in the order of their times. Returns this one's position, and whether the host has
    /// started again before it.
    pub fn place(&mut self, report: &SensorEvent) -> (i64, bool) {
        let reference = self.prompt.back().map(|&(_, position)| position).or(self.last);
        let Some(serial) = report.serial else { return (reference.unwrap_or(0), false) };
        let mut position = reference.map_or(serial.into(), |reference| unwrap(serial, reference));
        let first_ns = *self.first_ns.get_or_insert(report.time_ns);
        let is_reboot = self.has_fallen(report.time_ns, position)
            || (report.notice == Some(Notice::Boot) && report.time_ns - first_ns > MAX_BOOTING_NS);
        if is_reboot {
            (self.first_ns, position) = (Some(report.time_ns), serial.into());
            self.prompt.clear();
        }
        if is_prompt(report) {
            self.prompt.push_back((report.time_ns, position));
            self.prompt.drain(..self.prompt.len().saturating_sub(REMEMBERED));
        }
        self.last = Some(position);
        (position, is_reboot)
    }

    fn has_fallen(&self, time_ns: u64, position: i64) -> bool {
        let Some(&(latest_ns, _)) = self.prompt.back() else { return false };
        let quiet_ns = time_ns.saturating_sub(latest_ns);
        let floor = || self.prompt.iter().map(|&(_, position)| position).min().unwrap_or(0);
        match quiet_ns / SECOND_NS {
            0 => false,
            1..60 => position + MAX_OVERTAKING < floor() || position < floor() / 2,
            _ => position < floor(),
        }
    }
}

fn unwrap(serial: u32, reference: i64) -> i64 {
    match i64::from(serial.wrapping_sub(reference as u32) as i32) {
        step if step.abs() < MAX_ROLLOVER => reference + step,
        _ => reference - i64::from(reference as u32) + i64::from(serial),
    }
}
