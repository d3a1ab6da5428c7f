//! Puts the records of one event together, in whichever order they come.

use std::sync::Arc;

use super::call::Made;
use super::fields::number;
use super::notices::told;
use super::symbols::file_type;
use super::{Field, Kind, Value, address};
use crate::{
    Actor, Address, Arguments, CallDetail, Inode, MAX_PATH_ITEMS, NameType, PathItem, SensorEvent,
};

pub(super) const INCOMPLETE: &str = "a record that is cut short, or lacks a field";

#[derive(Default)]
pub(crate) struct Draft {
    pub report: Box<SensorEvent>,
    item_numbers: Vec<u32>,
    argument_count: Option<u32>,
    /// By `argument_place`.
    arguments: Vec<((u32, u32), Vec<u8>)>,
    is_socketcall: bool,
    socketcall_args: Option<[u64; 4]>,
    /// The address has been through a tool that does not show whether a name is abstract.
    pub is_address_worded: bool,
}

/// The index of `a1`, `a1_len` or `a1[0]`, and 0 or one more than the number of the part.
pub(super) fn argument_place(name: &[u8]) -> Option<(u32, u32)> {
    let name = name.strip_prefix(b"a")?;
    let (index, rest) = name.split_at(name.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let part = match rest {
        b"" | b"_len" => 0,
        [b'[', part @ .., b']'] => number::<10>(part)?.checked_add(1)?,
        _ => return None,
    };
    Some((number::<10>(index)?.try_into().ok()?, part.try_into().ok()?))
}

fn device(value: Value<'_>) -> Option<(u32, u32)> {
    let mut numbers = value.bytes().split(|&byte| byte == b':').map(number::<16>);
    Some((numbers.next()?? as u32, numbers.next()?? as u32))
}

fn find<'a>(
    mut fields: impl Iterator<Item = Field<'a>>,
    name: &str,
) -> Result<Value<'a>, &'static str> {
    fields.find(|field| field.0 == name.as_bytes()).map(|field| field.1).ok_or(INCOMPLETE)
}

impl Draft {
    pub fn new(time_ns: u64, serial: Option<u32>) -> Self {
        let mut draft = Self::default();
        (draft.report.time_ns, draft.report.serial) = (time_ns, serial);
        draft
    }

    /// Unless it `is_ended`, the record may lack its last bytes. The error is why it is skipped.
    pub fn take<'a>(
        &mut self,
        kind: Kind,
        mut fields: impl Iterator<Item = Field<'a>>,
        is_ended: bool,
    ) -> Result<(), &'static str> {
        let report = &mut self.report;
        let mut next = |name| find(&mut fields, name);
        let descriptor = |value: Value<'_>| value.decimal().ok_or(INCOMPLETE);
        match kind {
            Kind::Syscall => {
                let (made, actor) = Made::of_fields(fields, is_ended)?;
                self.set_call(made, actor.into());
            }
            Kind::Path => self.item(fields, is_ended)?,
            Kind::Execve => self.arguments(fields),
            Kind::Cwd => report.cwd = next("cwd")?.text()[..].into(),
            Kind::Proctitle => report.proctitle = next("proctitle")?.text()[..].into(),
            Kind::Sockaddr => {
                let value = next("saddr")?;
                report.address = address::address(value);
                self.is_address_worded = matches!(value, Value::Shown(_));
            }
            Kind::FdPair => {
                report.detail = Some(CallDetail::DescriptorPair([
                    descriptor(next("fd0")?)?,
                    descriptor(next("fd1")?)?,
                ]));
            }
            Kind::Mmap => {
                let (descriptor, flags) =
                    (descriptor(next("fd")?)?, next("flags")?.argument() as u32);
                report.detail = Some(CallDetail::Mapping { descriptor, flags });
            }
            Kind::Openat2 => {
                // Some versions of `ausearch -i` name these flags wrongly, all but the access mode.
                let flags = next("oflag")?;
                report.detail = Some(CallDetail::OpenFlags(
                    flags.octal().unwrap_or(flags.argument() & 3) as u32,
                ));
            }
            Kind::ObjPid => {
                report.detail = next("opid")?.decimal().map(CallDetail::TargetPid).or(report.detail)
            }
            Kind::Socketcall => {
                let args =
                    ["a0", "a1", "a2", "a3"].map(|name| next(name).map_or(0, Value::argument));
                self.socketcall_args = Some(args);
            }
            Kind::Unused => {}
            _ => told(report, kind, fields),
        }
        Ok(())
    }

    pub(super) fn set_call(&mut self, made: Made, actor: Arc<Actor>) {
        self.is_socketcall = made.is_socketcall;
        (self.report.actor, self.report.call) = (Some(actor), Some(made.call));
    }

    fn item<'a>(
        &mut self,
        fields: impl Iterator<Item = Field<'a>>,
        is_ended: bool,
    ) -> Result<(), &'static str> {
        let (mut item, mut number, mut inode, mut dev) = (PathItem::default(), None, None, None);
        let mut is_whole = is_ended;
        for (name, value) in fields {
            match name {
                b"item" => number = value.decimal(),
                b"name" => item.name = value.text(),
                b"inode" => inode = value.decimal(),
                b"dev" => dev = device(value),
                b"rdev" => item.rdev = device(value).unwrap_or_default(),
                b"mode" => {
                    item.mode = value
                        .octal()
                        .map_or(file_type(value.bytes()), |mode| mode as u32 & 0o170000);
                }
                b"nametype" | b"objtype" => {
                    is_whole |= !value.bytes().is_empty();
                    item.name_type = match value.bytes().first() {
                        Some(b'N') => NameType::Normal,
                        Some(b'P') => NameType::Parent,
                        Some(b'C') => NameType::Create,
                        Some(b'D') => NameType::Delete,
                        _ => NameType::Unknown,
                    };
                }
                _ => {}
            }
        }
        item.inode = dev.zip(inode).map(|(device, number)| Inode { device, number });
        let number = number.filter(|_| is_whole).ok_or(INCOMPLETE)?;
        if let Err(at) = self.item_numbers.binary_search(&number)
            && (number as usize) < MAX_PATH_ITEMS
        {
            self.item_numbers.insert(at, number);
            self.report.paths.insert(at, item);
        }
        Ok(())
    }

    fn arguments<'a>(&mut self, fields: impl Iterator<Item = Field<'a>>) {
        for (name, value) in fields {
            match argument_place(name) {
                Some(place) if !name.ends_with(b"_len") => {
                    self.arguments.push((place, value.text()))
                }
                None if name == b"argc" => self.argument_count = value.decimal(),
                _ => {}
            }
        }
    }

    fn joined_arguments(&mut self) -> Option<Arguments> {
        if self.arguments.is_empty() && self.argument_count.is_none() {
            return None;
        }
        self.arguments.sort_by_key(|argument| argument.0);
        self.arguments.dedup_by_key(|argument| argument.0);
        let (mut all, mut count) = (Arguments::default(), 0);
        for parts in self.arguments.chunk_by(|a, b| a.0.0 == b.0.0) {
            all.is_truncated |=
                parts.last().is_some_and(|((_, part), _)| *part as usize > parts.len());
            parts.iter().for_each(|(_, bytes)| all.bytes.extend(bytes));
            all.bytes.push(0);
            count += 1;
        }
        all.is_truncated |= self.argument_count != Some(count);
        Some(all)
    }

    pub fn finish(mut self) -> Box<SensorEvent> {
        if let Some(arguments) = self.joined_arguments() {
            self.report.arguments = Some(arguments);
        }
        let report = &mut self.report;
        if let Some(call) = report.call.as_mut().filter(|_| self.is_socketcall) {
            match self.socketcall_args {
                Some(args) => call.args = args,
                None => call.args[0] = crate::UNREPORTED_FD as u64,
            }
        }
        // A name in the file system would have been looked up.
        if let Some(Address::Unix(name)) = &mut report.address
            && self.is_address_worded
            && report.paths.is_empty()
            && name.first().is_some_and(|&first| first != b'/')
        {
            *name = [b"\0", name.strip_prefix(b"@").unwrap_or(name)].concat();
        }
        report
            .notice
            .take_if(|notice| *notice == crate::Notice::LoggedWithoutRule && report.call.is_none());
        self.report
    }
}
