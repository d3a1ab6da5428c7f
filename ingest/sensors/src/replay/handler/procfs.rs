//! Resolves the paths that stand for a descriptor or for a process's memory, such as `/dev/stdout`,
//! `/proc/7/fd/3` and `/proc/7/mem`.

use super::EventHandler;
use crate::replay::state::Object;

/// Returns the `PID` and the `ENTRY` of a path that is or leads to `/proc/PID/ENTRY`.
fn split_proc_path(path: &[u8]) -> Option<(&str, &str)> {
    let (pid, entry) = match path {
        b"/dev/stdin" => ("self", "fd/0"),
        b"/dev/stdout" => ("self", "fd/1"),
        b"/dev/stderr" => ("self", "fd/2"),
        _ if path.starts_with(b"/dev/fd/") => {
            ("self", str::from_utf8(&path["/dev/".len()..]).ok()?)
        }
        _ => str::from_utf8(path.strip_prefix(b"/proc/")?).ok()?.split_once('/')?,
    };
    // A thread shares its descriptors and memory with its process.
    match entry.strip_prefix("task/").and_then(|task| task.split_once('/')) {
        Some((_tid, thread_entry)) => Some((pid, thread_entry)),
        None => Some((pid, entry)),
    }
}

impl EventHandler<'_> {
    /// Returns `None` for any other path, and for a descriptor whose object is not known.
    pub(super) fn resolve_proc_path(&mut self, path: &[u8]) -> Option<Object> {
        let (pid, entry) = split_proc_path(path)?;
        let pid = match pid {
            "self" | "thread-self" => self.process.pid,
            _ => pid.parse().ok()?,
        };
        if entry == "mem" {
            return self.target_process(pid as i32).map(Object::with_key);
        }
        let owner =
            if pid == self.process.pid { &*self.process } else { self.host.processes.get(pid)? };
        let fd = entry.strip_prefix("fd/")?.parse().ok()?;
        let object = &owner.descriptors.get(fd)?.object;
        if object.is_unknown() { None } else { Some(object.clone()) }
    }
}
