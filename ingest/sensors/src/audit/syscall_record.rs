//! Parses `SYSCALL` records, either field by field or in one pass over the kernel's fixed layout.

use super::actor::apply_actor_field;
use super::arch::{Arch, CallName, TranslatedCall, translate};
use super::fields::INCOMPLETE_RECORD;
use super::numbers::take_number;
use super::symbols::parse_errno;
use super::{Field, SkipReason};
use crate::{Actor, Call, Syscall};

const UNKNOWN_ARCH: SkipReason = "a call of an architecture that is not known";

/// The call that a `SYSCALL` record describes.
pub(super) struct SyscallRecord {
    pub call: Call,
    /// Whether the call's arguments are in a separate `SOCKETCALL` record.
    pub is_socketcall: bool,
}

impl SyscallRecord {
    fn new(translated: TranslatedCall, exit: Option<i64>, has_failed: bool) -> Self {
        let TranslatedCall { syscall, args, is_socketcall } = translated;
        let result = exit.map(|exit| {
            if has_failed {
                // Some tools give the errno without its sign.
                exit.min(exit.saturating_neg())
            } else if exit < 0 && syscall == Syscall::Mmap {
                // The value is a high address on a 32-bit host.
                (exit as u32).into()
            } else {
                exit
            }
        });
        Self { call: Call { syscall, args, result }, is_socketcall }
    }

    /// Parses a record in any form, and also returns its process. A record whose line is not
    /// terminated may lack its last bytes, so it counts only if it gets as far as `subj` or `key`.
    pub fn from_fields<'a>(
        fields: impl Iterator<Item = Field<'a>>,
        is_terminated: bool,
    ) -> Result<(Self, Actor), SkipReason> {
        let mut arch = None;
        let mut syscall = None;
        let mut exit = None;
        let mut args = [0; 4];
        let mut actor = Actor::default();
        let mut has_failed = false;
        let mut is_complete = is_terminated;
        for (name, value) in fields {
            match name {
                b"arch" => arch = Arch::recognise(value.hex(), value.bytes()),
                b"syscall" => syscall = Some(value),
                b"success" => has_failed = matches!(value.bytes(), b"no" | b"fail"),
                b"exit" => {
                    exit = Some(value.decimal().unwrap_or_else(|| parse_errno(value.bytes())));
                }
                [b'a', index @ b'0'..=b'3'] => args[usize::from(index - b'0')] = value.argument(),
                b"key" | b"subj" => is_complete = true,
                // Another record has been written onto the end of a torn one.
                b"msg" => return Err(INCOMPLETE_RECORD),
                _ => apply_actor_field(&mut actor, name, value),
            }
        }
        if !is_complete || actor.pid == 0 {
            return Err(INCOMPLETE_RECORD);
        }
        let name = CallName::parse(arch, syscall.ok_or(INCOMPLETE_RECORD)?).ok_or(UNKNOWN_ARCH)?;
        Ok((Self::new(translate(arch, name, args), exit, has_failed), actor))
    }

    /// Parses the start of a record for a call that has returned, exactly as the kernel writes it.
    /// Also returns the remaining fields, which describe the process. Returns `None` for any other
    /// layout.
    pub fn from_kernel_layout(mut body: &[u8]) -> Option<(Self, &[u8])> {
        let text = &mut body;
        let arch = Arch::recognise(take_number::<16>(text, "arch="), b"")?;
        let name = arch.call_name(take_number::<10>(text, " syscall=")? as usize);
        let exit = match take_number::<10>(text, " success=yes exit=") {
            Some(exit) => exit as i64,
            None => -(take_number::<10>(text, " success=no exit=-")? as i64),
        };
        let args = [
            take_number::<16>(text, " a0=")?,
            take_number::<16>(text, " a1=")?,
            take_number::<16>(text, " a2=")?,
            take_number::<16>(text, " a3=")?,
        ];
        take_number::<10>(text, " items=")?;
        Some((Self::new(translate(Some(arch), name, args), Some(exit), exit < 0), body))
    }
}
