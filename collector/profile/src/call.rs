//! The ids by which profiles identify system calls, and the names that those stand for.

use std::fmt;

use syscalls::{aarch64, arm, x86, x86_64};

/// The number of ids that each of an architecture's two ABIs has, the 64-bit one first.
const IDS_PER_ABI: usize = 512;

/// A system call of x86-64 or arm64, or of their 32-bit ABIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The call's number plus one, with 512 added for a 32-bit call. The id 0 stands for no call.
    pub id: u16,
    pub is_arm: bool,
}

impl Call {
    /// Returns the call with this id on the architecture that this program was built for.
    pub fn native(id: u16) -> Self {
        Self { id, is_arm: cfg!(target_arch = "aarch64") }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(position) = usize::from(self.id).checked_sub(1) else { return f.write_str("?") };
        let number = position % IDS_PER_ABI;
        let is_32_bit = position >= IDS_PER_ABI;
        let name = match (self.is_arm, is_32_bit) {
            (false, false) => x86_64::Sysno::new(number).map(|call| call.name()),
            (false, true) => x86::Sysno::new(number).map(|call| call.name()),
            (true, false) => aarch64::Sysno::new(number).map(|call| call.name()),
            (true, true) => arm::Sysno::new(number).map(|call| call.name()),
        };
        name.map_or_else(|| format!("call-{number}"), str::to_owned).fmt(f)?;
        f.write_str(if is_32_bit { "/32" } else { "" })
    }
}
