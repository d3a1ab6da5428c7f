//! How soon events leave the kernel, and how soon the agent takes them.

use std::str::FromStr;

use backtrail_event::EventClass;
use nix::libc;

const NICENESS: i32 = -10;

/// A CPU's buffer is sent on at once when its events weigh `CRITICAL` together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClassWeight(pub EventClass, pub u8);

impl ClassWeight {
    const CRITICAL: u8 = 100;

    /// By class.
    pub(crate) fn table<const CLASSES: usize>(given: &[Self]) -> [u8; CLASSES] {
        let mut table = [Self::CRITICAL; CLASSES];
        let light = [EventClass::Data, EventClass::File, EventClass::Process, EventClass::Network]
            .map(|class| Self(class, 0));
        light.iter().chain(given).for_each(|&Self(class, weight)| table[class as usize] = weight);
        table
    }
}

impl FromStr for ClassWeight {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, number) =
            text.split_once('=').ok_or("give a class and a number, such as network=10")?;
        let mut classes = (0..EventClass::Notice as u8).filter_map(EventClass::from_number);
        let class = classes.find(|class| format!("{class:?}").eq_ignore_ascii_case(name));
        let class = class.ok_or("the classes are data, file, process, network, exec, privilege, ptrace, signal and kernel")?;
        let weight = number.parse().ok().filter(|&weight| weight <= Self::CRITICAL);
        weight.map(|weight| Self(class, weight)).ok_or("a weight is from 0 to 100")
    }
}

/// Puts the calling thread ahead of those that it records, if it may and nobody has chosen otherwise. What
/// it starts is not affected.
pub(crate) fn raise_thread_priority() {
    // SAFETY: plain calls on this thread, and the attributes are as long as they say.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER
            && libc::getpriority(libc::PRIO_PROCESS, 0) == 0
        {
            let attributes = libc::sched_attr {
                size: size_of::<libc::sched_attr>() as u32,
                sched_flags: libc::SCHED_FLAG_RESET_ON_FORK as u64,
                sched_nice: NICENESS,
                ..std::mem::zeroed()
            };
            libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0);
        }
    }
}
