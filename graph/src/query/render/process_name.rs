//! Names a process as it was invoked, without letting it hide its executable.
//!
//! The kernel reports the executable with symlinks resolved, so `redis-server` runs `redis-check-rdb`.
//! The invoked name is `argv[0]`, which the caller of `execve` can set to anything. That name therefore
//! stands alone only if it is a known name of the executable. Otherwise the executable follows it, as in
//! `kworker [exe nc]`.

use crate::Program;
use crate::linux::is_known_alias;
use crate::text::{basename, escape};

/// A longer invoked name is cut, so that it cannot push the executable out of a shortened line.
const MAX_INVOKED_CHARS: usize = 24;

/// Returns a process's label.
pub(super) fn process_name(program: &Program) -> String {
    // The kernel reports a script's path as it was invoked.
    if let Some(script) = program.script.as_deref().map(basename).filter(|name| !name.is_empty()) {
        return escape(script);
    }
    let exe = basename(&program.exe);
    let first_argument = program.argv.first().map_or(&[][..], Vec::as_slice);
    let invoked = invoked_name(first_argument);
    match (invoked, exe) {
        ([], []) => "(unknown)".to_owned(),
        (name, []) | ([], name) => escape(name),
        _ if invoked == exe || basename(first_argument) == exe => escape(exe),
        _ if is_known_alias(invoked, &program.exe) => escape(invoked),
        _ => format!("{} [exe {}]", shorten(escape(invoked)), escape(exe)),
    }
}

/// Extracts the program's name from `argv[0]`. That may be a path, a login shell's `-bash`, or a title such
/// as `nginx: worker process`. The result is empty if there is no name.
fn invoked_name(first_argument: &[u8]) -> &[u8] {
    let word = first_argument.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    if word == b"/proc/self/exe" {
        return b"";
    }
    // The slash in an imitation of a kernel thread, such as `[kworker/0:1]`, is not part of a path.
    let name = if word.starts_with(b"[") { word } else { basename(word) };
    let name = name.strip_prefix(b"-").unwrap_or(name);
    name.strip_suffix(b":").unwrap_or(name)
}

fn shorten(mut name: String) -> String {
    if let Some((cut, _)) = name.char_indices().nth(MAX_INVOKED_CHARS) {
        name.replace_range(cut.., "...");
    }
    name
}
