//! System calls as profiles number them.

use std::fmt;

use syscalls::{aarch64, arm, x86, x86_64};

const NUMBERS: usize = 512;

/// One more than its number, which for a 32-bit call has 512 added. 0 is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub id: u16,
    pub is_arm: bool,
}

impl Call {
    pub fn native(id: u16) -> Self {
        Self { id, is_arm: cfg!(target_arch = "aarch64") }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(place) = usize::from(self.id).checked_sub(1) else { return f.write_str("?") };
        let (number, is_narrow) = (place % NUMBERS, place >= NUMBERS);
        let name = match (self.is_arm, is_narrow) {
            (false, false) => x86_64::Sysno::new(number).map(|call| call.name()),
            (false, true) => x86::Sysno::new(number).map(|call| call.name()),
            (true, false) => aarch64::Sysno::new(number).map(|call| call.name()),
            (true, true) => arm::Sysno::new(number).map(|call| call.name()),
        };
        name.map_or_else(|| format!("call-{number}"), str::to_owned).fmt(f)?;
        f.write_str(if is_narrow { "/32" } else { "" })
    }
}
