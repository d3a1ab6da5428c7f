//! `SYSCALL` records.

use super::Field;
use super::arch::{Arch, Names, names, translate};
use super::draft::INCOMPLETE;
use super::fields::take_number;
use super::notices::describe;
use super::symbols::failure;
use crate::{Actor, Call, Syscall};

const UNKNOWN_ARCH: &str = "a call of an architecture that is not known";

pub(super) struct Made {
    pub call: Call,
    /// Its arguments are in a record of their own.
    pub is_socketcall: bool,
}

impl Made {
    fn new(
        arch: Option<Arch>,
        names: Names<'_>,
        args: [u64; 4],
        exit: Option<i64>,
        has_failed: bool,
    ) -> Self {
        let (syscall, args, is_socketcall) = translate(arch, names, args);
        let result = exit.map(|exit| match has_failed {
            true => exit.min(exit.saturating_neg()),
            // A high address of a 32-bit host.
            false if exit < 0 && syscall == Syscall::Mmap => (exit as u32).into(),
            false => exit,
        });
        Self { call: Call { syscall, args, result }, is_socketcall }
    }

    /// Unless it `is_ended`, the record may lack its last bytes.
    pub fn of_fields<'a>(
        fields: impl Iterator<Item = Field<'a>>,
        is_ended: bool,
    ) -> Result<(Self, Actor), &'static str> {
        let (mut arch, mut number, mut exit, mut args) = (None, None, None, [0; 4]);
        let (mut actor, mut has_failed, mut is_whole) = (Actor::default(), false, is_ended);
        for (name, value) in fields {
            match name {
                b"arch" => arch = Arch::of(value.hex(), value.bytes()),
                b"syscall" => number = Some(value),
                b"success" => has_failed = matches!(value.bytes(), b"no" | b"fail"),
                b"exit" => exit = Some(value.decimal().unwrap_or_else(|| failure(value.bytes()))),
                [b'a', index @ b'0'..=b'3'] => args[usize::from(index - b'0')] = value.argument(),
                b"key" | b"subj" => is_whole = true,
                // Another record has been written onto the end of a torn one.
                b"msg" => return Err(INCOMPLETE),
                _ => describe(&mut actor, name, value),
            }
        }
        let number = number.filter(|_| is_whole && actor.pid != 0).ok_or(INCOMPLETE)?;
        let names = names(arch, number).ok_or(UNKNOWN_ARCH)?;
        Ok((Self::new(arch, names, args, exit, has_failed), actor))
    }

    /// Only for a call that has returned, just as the kernel writes it. Also gives the actor's fields.
    pub fn of_kernel(mut body: &[u8]) -> Option<(Self, &[u8])> {
        let text = &mut body;
        let arch = Arch::of(take_number::<16>(text, "arch="), b"")?;
        let name = arch.name_of(take_number::<10>(text, " syscall=")? as usize);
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
        Some((Self::new(Some(arch), (name, ""), args, Some(exit), exit < 0), body))
    }
}
