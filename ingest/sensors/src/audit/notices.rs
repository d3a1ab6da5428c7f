//! Who a record is of, and the records that are no part of a call.

use super::{Field, Kind, Value, symbols};
use crate::{Actor, Notice, SensorEvent, User};

const DELETED: &[u8] = b" (deleted)";

/// From a number, a name, or `unknown(number)`.
fn learn(user: &mut User, value: Value<'_>) {
    let text = value.bytes();
    let digits = text.strip_prefix(b"unknown(").and_then(|rest| rest.strip_suffix(b")"));
    match Value::Bare(digits.unwrap_or(text)).decimal::<i64>() {
        Some(uid) => user.uid = u32::try_from(uid).ok().filter(|&uid| uid != u32::MAX),
        None if matches!(text, b"unset" | b"?" | b"") => {}
        None => {
            user.uid = user.uid.or((text == b"root").then_some(0));
            user.name = text.to_vec();
        }
    }
}

#[inline]
pub(super) fn describe(actor: &mut Actor, name: &[u8], value: Value<'_>) {
    match name {
        b"pid" => actor.pid = value.decimal().unwrap_or(0),
        b"ppid" => actor.ppid = value.decimal(),
        b"uid" | b"UID" => learn(&mut actor.user, value),
        b"euid" | b"EUID" => learn(&mut actor.effective_user, value),
        b"auid" | b"AUID" => learn(&mut actor.login_user, value),
        b"egid" => actor.gid = value.decimal().or((value.bytes() == b"root").then_some(0)),
        b"ses" => actor.session = value.decimal().filter(|&session| session != u32::MAX),
        b"comm" => actor.comm = value.text(),
        b"exe" => {
            actor.exe = value.text();
            actor.exe.truncate(actor.exe.strip_suffix(DELETED).unwrap_or(&actor.exe).len());
        }
        _ => {}
    }
}

pub(super) fn told<'a>(
    report: &mut SensorEvent,
    kind: Kind,
    fields: impl Iterator<Item = Field<'a>>,
) {
    let (mut actor, mut account, mut address) = (Actor::default(), User::default(), None);
    let (mut is_in_message, mut has_failed, mut notice) = (false, false, None);
    for (name, value) in fields {
        // Older programs put their fields in brackets, with commas.
        let end = value.bytes().iter().position(|byte| b",)'".contains(byte));
        let word = &value.bytes()[..end.unwrap_or(value.bytes().len())];
        match (kind, name) {
            (_, b"msg") => is_in_message = true,
            (_, b"res") => has_failed = matches!(word, b"0" | b"no" | b"fail" | b"failed"),
            (_, b"addr") => address = str::from_utf8(word).ok().and_then(|word| word.parse().ok()),
            (_, b"acct") => account.name = value.text(),
            (_, b"id" | b"ID") => learn(&mut account, value),
            (Kind::Abend, b"sig") => {
                notice = Some(Notice::Killed(value.decimal().unwrap_or(symbols(word) as u32)));
            }
            (Kind::ConfigChange, b"op")
                if word.starts_with(b"add") || word.starts_with(b"remove") =>
            {
                notice = Some(Notice::RulesChanged);
            }
            (Kind::ConfigChange, b"audit_enabled") => {
                notice = Some(if word == b"0" { Notice::Stopped } else { Notice::Started });
            }
            // Only the kernel says who sent a message.
            (_, b"pid" | b"ppid" | b"uid" | b"euid" | b"auid" | b"ses") if is_in_message => {}
            _ => describe(&mut actor, name, value),
        }
    }
    let address = address.map(|address: std::net::IpAddr| address.to_canonical());
    let notice = match kind {
        _ if has_failed && kind != Kind::DaemonEnd && kind != Kind::Abend => None,
        Kind::UserLogin => Some(Notice::Login { address, account }),
        Kind::UserStart if address.is_some() => Some(Notice::Login { address, account }),
        Kind::Boot => Some(Notice::Boot),
        Kind::Shutdown => Some(Notice::Shutdown),
        Kind::DaemonStart => Some(Notice::Started),
        Kind::DaemonEnd => Some(Notice::Stopped),
        Kind::Uringop => Some(Notice::IoUring),
        _ => notice,
    };
    report.notice = notice.or(report.notice.take()).or(Some(Notice::LoggedWithoutRule));
    if report.actor.is_none() && actor.pid != 0 && !kind.is_of_daemon() {
        report.actor = Some(actor.into());
    }
}
