//! Keeps the time short for which events wait in the kernel: the weights that say how soon each class
//! of events is sent to the recorder, and the recorder's scheduling priority.

use std::str::FromStr;

use backtrail_event::EventClass;
use nix::libc;

use crate::wire::{CLASS_COUNT, CRITICAL_WEIGHT};

const RECORDER_NICENESS: i32 = -10;
const MAX_WEIGHT: u8 = CRITICAL_WEIGHT as u8;

/// The weight of one class of events. A per-CPU buffer is sent to the recorder at once when the
/// weights of its events add up to [`CRITICAL_WEIGHT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClassWeight {
    pub class: EventClass,
    pub weight: u8,
}

impl ClassWeight {
    /// Returns the weight of every class, indexed by the class's number: the defaults, with
    /// `overrides` applied.
    pub(crate) fn table(overrides: &[Self]) -> [u8; CLASS_COUNT as usize] {
        let mut table = [MAX_WEIGHT; _];
        for class in [EventClass::Data, EventClass::File, EventClass::Process, EventClass::Network]
        {
            table[class as usize] = 0;
        }
        for &Self { class, weight } in overrides {
            table[class as usize] = weight;
        }
        table
    }
}

impl FromStr for ClassWeight {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, number) =
            text.split_once('=').ok_or("give a class and a number, such as network=10")?;
        // The collector's own notices are always critical, so their class cannot be named.
        let class = (0..EventClass::Notice as u8)
            .filter_map(EventClass::from_number)
            .find(|class| format!("{class:?}").eq_ignore_ascii_case(name))
            .ok_or("the classes are data, file, process, network, exec, privilege, ptrace, signal and kernel")?;
        match number.parse() {
            Ok(weight @ ..=MAX_WEIGHT) => Ok(Self { class, weight }),
            _ => Err("a weight is from 0 to 100"),
        }
    }
}

/// Schedules the calling thread ahead of the processes that it records, if it is allowed to and its
/// policy and niceness are still the defaults. Threads and processes that it starts are not affected.
pub(crate) fn raise_thread_priority() {
    // SAFETY: these are plain system calls on this thread, and `attributes` is as long as it says.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER
            && libc::getpriority(libc::PRIO_PROCESS, 0) == 0
        {
            let attributes = libc::sched_attr {
                size: size_of::<libc::sched_attr>() as u32,
                sched_flags: libc::SCHED_FLAG_RESET_ON_FORK as u64,
                sched_nice: RECORDER_NICENESS,
                ..std::mem::zeroed()
            };
            libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
        }
    }
}
