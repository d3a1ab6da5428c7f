//! Turns audit serials into positions that can be compared, and detects reboots.
//!
//! A serial has 32 bits and wraps around, and it starts again from 1 when the host reboots.
//!
//! A *serial* is the kernel's running number for an audit event, which it gives when the call ends.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::linux::S_IFREG;
use crate::{Notice, PathItem, SensorEvent, Syscall};

const SECOND_NS: u64 = 1_000_000_000;
/// A longer step across the end of the 32-bit range is not taken for a wraparound.
const MAX_WRAPAROUND_STEP: i64 = 1 << 24;
const MAX_ANCHORS: usize = 16;
/// The most events that can overtake a non-blocking call.
const MAX_OVERTAKING: i64 = 4096;
/// The `SYSTEM_BOOT` record comes within this time of the first event of its boot.
const MAX_BOOT_DURATION_NS: u64 = 600 * SECOND_NS;

/// A non-blocking event, whose time and position therefore correspond.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Anchor {
    time_ns: u64,
    position: i64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SerialTracker {
    /// The latest anchors of this boot, oldest first.
    anchors: VecDeque<Anchor>,
    last_position: Option<i64>,
    /// The time of the first event of this boot.
    first_event_ns: Option<u64>,
}

pub(crate) struct Placement {
    /// The serial without wraparound. An event that has no serial shares a recent event's position.
    pub position: i64,
    pub follows_reboot: bool,
}

/// Whether the event is of a kind that cannot have waited long between its time and its serial.
///
/// Only such events can show a reboot. A blocked call has an early time and a late serial, just as
/// the last call before a reboot seems to have.
pub(crate) fn is_nonblocking(event: &SensorEvent) -> bool {
    use Syscall::*;
    match event.call.map(|call| call.syscall) {
        None => event.actor.is_some(),
        Some(Open | Openat | Openat2) => {
            event.paths.last().map(PathItem::file_type) == Some(S_IFREG)
        }
        Some(syscall) => matches!(
            syscall,
            Execve | Execveat | Fork | Close | Dup2 | Socket | Bind | Mmap | ExitGroup | Unlinkat
        ),
    }
}

impl SerialTracker {
    /// Finds the position of the next event. Events must come in the order of their times.
    pub fn place(&mut self, event: &SensorEvent) -> Placement {
        let reference = self.anchors.back().map(|anchor| anchor.position).or(self.last_position);
        let Some(serial) = event.serial else {
            return Placement { position: reference.unwrap_or(0), follows_reboot: false };
        };
        let time_ns = event.time_ns;
        let mut position = match reference {
            Some(reference) => unwrap_serial(serial, reference),
            None => serial.into(),
        };
        let first_event_ns = *self.first_event_ns.get_or_insert(time_ns);
        let follows_reboot = self.have_serials_restarted(time_ns, position)
            || (event.notice == Some(Notice::Boot)
                && time_ns - first_event_ns > MAX_BOOT_DURATION_NS);
        if follows_reboot {
            self.first_event_ns = Some(time_ns);
            self.anchors.clear();
            position = serial.into();
        }
        if is_nonblocking(event) {
            self.anchors.push_back(Anchor { time_ns, position });
            self.anchors.drain(..self.anchors.len().saturating_sub(MAX_ANCHORS));
        }
        self.last_position = Some(position);
        Placement { position, follows_reboot }
    }

    /// Whether `position` is too far below the anchors to be of their boot. The shorter the silence
    /// before the event, the further it must have fallen.
    fn have_serials_restarted(&self, time_ns: u64, position: i64) -> bool {
        let Some(latest) = self.anchors.back() else { return false };
        let silent_seconds = time_ns.saturating_sub(latest.time_ns) / SECOND_NS;
        if silent_seconds == 0 {
            return false;
        }
        let lowest = self.anchors.iter().map(|anchor| anchor.position).min().unwrap_or(0);
        if silent_seconds < 60 {
            position + MAX_OVERTAKING < lowest || position < lowest / 2
        } else {
            position < lowest
        }
    }
}

/// Returns the position of `serial`, given the position of a nearby event. A serial that is far
/// from that event stays in the same round of 2³².
fn unwrap_serial(serial: u32, reference: i64) -> i64 {
    let step = i64::from(serial.wrapping_sub(reference as u32) as i32);
    if step.abs() < MAX_WRAPAROUND_STEP {
        reference + step
    } else {
        reference - i64::from(reference as u32) + i64::from(serial)
    }
}
