//! The names that stand for a descriptor or for a process's memory.

use super::Turn;
use super::descriptors::Object;

impl Turn<'_> {
    /// For such as `/dev/stdout`, `/proc/7/fd/3` and `/proc/7/mem`.
    pub(super) fn behind_proc(&mut self, name: &[u8]) -> Option<Object> {
        let (owner, rest) = match name {
            b"/dev/stdin" => ("self", "fd/0"),
            b"/dev/stdout" => ("self", "fd/1"),
            b"/dev/stderr" => ("self", "fd/2"),
            _ if name.starts_with(b"/dev/fd/") => ("self", str::from_utf8(&name[5..]).ok()?),
            _ => str::from_utf8(name.strip_prefix(b"/proc/")?).ok()?.split_once('/')?,
        };
        let rest =
            rest.strip_prefix("task/").and_then(|it| Some(it.split_once('/')?.1)).unwrap_or(rest);
        let pid = match owner {
            "self" | "thread-self" => self.me.pid,
            _ => owner.parse().ok()?,
        };
        if rest == "mem" {
            return self.other_process(pid.into()).map(Object::keyed);
        }
        let owner = if pid == self.me.pid { &*self.me } else { self.host.roster.find(pid)? };
        let slot = owner.table.get(rest.strip_prefix("fd/")?.parse().ok()?)?;
        (!matches!(slot.object, Object::Unknown(_))).then(|| slot.object.clone())
    }
}
