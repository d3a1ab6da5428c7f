//! Patterns for paths.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use globset::{GlobBuilder, GlobSet};

use crate::text::basename;

/// `*` and `?` also match a slash. A pattern without a slash is matched against the last name.
#[derive(Clone)]
pub(super) struct Glob {
    set: GlobSet,
    is_of_name: bool,
    /// Every match has all of these in it.
    pub parts: Vec<Vec<u8>>,
}

impl Glob {
    /// `None` if the text has nothing special in it, or is no pattern that can be used.
    pub fn new(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|text| text.contains(['*', '?', '[']))?;
        // Braces are common in names, and nested ones would recurse without a bound.
        let plain = text.replace('{', "[{]").replace('}', "[}]");
        let glob = GlobBuilder::new(&plain).backslash_escape(false).build().ok()?;
        let set = GlobSet::builder().add(glob).build().ok()?;
        // Where a class ends is the library's business, so none of what follows one is relied on.
        let certain = text.split('[').next().unwrap_or_default().replace("**/", "*");
        let parts =
            certain.split(['*', '?']).map(|part| part.trim_end_matches('/').into()).collect();
        Some(Self { set, is_of_name: !text.contains('/'), parts })
    }

    pub fn matches(&self, path: &[u8]) -> bool {
        self.set.is_match(OsStr::from_bytes(if self.is_of_name { basename(path) } else { path }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_has_all_the_parts() {
        for (pattern, path, matches) in [
            ("/etc/*.conf", &b"/etc/a/\xff\n.conf"[..], true),
            ("/etc/**/x", b"/etc/x", true),
            ("lib?.so*", b"/usr/libc.so.6", true),
            ("/a{b}[0-9]z", b"/a{b}7z", true),
            ("lib*", b"/lib/x", false),
        ] {
            let glob = Glob::new(pattern.as_bytes()).unwrap();
            assert_eq!(glob.matches(path), matches, "{pattern}");
            assert!(glob.parts.iter().all(|part| memchr::memmem::find(path, part).is_some()));
        }
        assert!(Glob::new(b"/plain").is_none() && Glob::new(b"/open[").is_none());
    }
}
