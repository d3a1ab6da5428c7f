//! Reads the fields with which an audit record describes its process.
//!
//! That process is the event's *actor*. ENRICHED is the format in which auditd adds names for ids.

use super::Value;
use crate::{Actor, User};

/// The kernel appends this to the path of an executable that has been unlinked.
const DELETED_SUFFIX: &[u8] = b" (deleted)";
/// The kernel's value for a uid or a session that is not set.
const UNSET: u32 = u32::MAX;

/// Updates `user` from a number, a name, or the `unknown(number)` of `ausearch -i`.
pub(super) fn apply_user_field(user: &mut User, value: Value<'_>) {
    let text = value.bytes();
    let digits = text.strip_prefix(b"unknown(").and_then(|inner| inner.strip_suffix(b")"));
    match Value::Unquoted(digits.unwrap_or(text)).decimal::<i64>() {
        Some(uid) => user.uid = u32::try_from(uid).ok().filter(|&uid| uid != UNSET),
        None if matches!(text, b"unset" | b"?" | b"") => {}
        None => {
            if user.uid.is_none() && text == b"root" {
                user.uid = Some(0);
            }
            user.name = text.to_vec();
        }
    }
}

/// Updates `actor` from one field, and ignores a field that does not describe a process. The
/// upper-case names are those that auditd adds to an ENRICHED log.
#[inline]
pub(super) fn apply_actor_field(actor: &mut Actor, name: &[u8], value: Value<'_>) {
    match name {
        b"pid" => actor.pid = value.decimal().unwrap_or(0),
        b"ppid" => actor.ppid = value.decimal(),
        b"uid" | b"UID" => apply_user_field(&mut actor.user, value),
        b"euid" | b"EUID" => apply_user_field(&mut actor.effective_user, value),
        b"auid" | b"AUID" => apply_user_field(&mut actor.login_user, value),
        b"egid" => actor.gid = if value.bytes() == b"root" { Some(0) } else { value.decimal() },
        b"ses" => actor.session = value.decimal().filter(|&session| session != UNSET),
        b"comm" => actor.comm = value.text(),
        b"exe" => {
            actor.exe = value.text();
            if actor.exe.ends_with(DELETED_SUFFIX) {
                actor.exe.truncate(actor.exe.len() - DELETED_SUFFIX.len());
            }
        }
        _ => {}
    }
}
