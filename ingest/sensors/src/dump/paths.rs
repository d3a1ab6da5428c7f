//! Turns a recording's paths into the absolute paths that a dump shows.
//!
//! A *dump* writes a recording as an audit log.

use backtrail_event::{Path, PathArg};

/// Returns the path with a leading slash, without which a reader would look for it in the working
/// directory. A path whose start was truncated begins with `/.../`.
pub(super) fn absolute_path(path: &Path) -> Vec<u8> {
    let prefix: &[u8] = if path.is_cut { b"/.../" } else { b"/" };
    [prefix, path.bytes.strip_prefix(b"/").unwrap_or(&path.bytes)].concat()
}

/// Returns the absolute path that a call's argument stands for.
pub(super) fn resolve_path_arg(arg: &PathArg) -> Vec<u8> {
    join(&absolute_path(&arg.dir), &arg.text)
}

/// Appends `path` to `dir`, unless it is absolute. `.` is removed, but `..` stays, since it may
/// follow a symlink.
pub(super) fn join(dir: &[u8], path: &[u8]) -> Vec<u8> {
    let dir = if path.starts_with(b"/") { &[] } else { dir };
    let components: Vec<_> = [dir, path]
        .into_iter()
        .flat_map(|text| text.split(|&byte| byte == b'/'))
        .filter(|component| !matches!(*component, b"" | b"."))
        .collect();
    [b"/", &components.join(&b'/')[..]].concat()
}
