//! Helpers for recorded paths, which are bytes, and for *stored names*, which are paths qualified
//! by their container. Nothing here touches the file system.

/// Returns a Unix socket's name for display. The leading zero byte of an abstract name becomes `@`,
/// as in `ss`.
pub fn unix_socket_name(name: &[u8]) -> Vec<u8> {
    match name {
        [0, abstract_name @ ..] => [b"@", abstract_name].concat(),
        _ => name.iter().copied().take_while(|&byte| byte != 0).collect(),
    }
}

/// Builds a stored name: the container's id, a zero byte and the path in that container. If
/// `container` is empty, which means the host, the stored name is the path alone.
pub fn stored_name(container: &[u8], path: &[u8]) -> Vec<u8> {
    if container.is_empty() { path.to_vec() } else { [container, &[0], path].concat() }
}

/// Splits a stored name into its container, which is empty for the host, and its path.
pub fn split_stored_name(name: &[u8]) -> (&[u8], &[u8]) {
    match name.iter().position(|&byte| byte == 0) {
        Some(separator) => (&name[..separator], &name[separator + 1..]),
        None => (&[], name),
    }
}

/// Returns the path of a stored name, without its container.
pub(crate) fn stored_path(name: &[u8]) -> &[u8] {
    let (_container, path) = split_stored_name(name);
    path
}

/// Whether a log would show the removal of this stored name. Names in `/proc` vanish unlogged.
pub fn is_removal_logged(name: &[u8]) -> bool {
    !stored_path(name).starts_with(b"/proc/")
}

/// The prefix of a path that has lost its beginning, so that it is not mistaken for a whole path.
pub const CUT_PATH_PREFIX: &[u8] = b".../";

/// Joins `name` to `dir`, and removes `.`, `..` and doubled slashes.
pub fn join_path(dir: &[u8], name: &[u8]) -> Vec<u8> {
    let mut path = Vec::with_capacity(dir.len() + name.len() + 1);
    for component in dir.split(|&byte| byte == b'/').chain(name.split(|&byte| byte == b'/')) {
        match component {
            b"" | b"." => {}
            b".." => path.truncate(dirname(&path).len()),
            _ => {
                path.push(b'/');
                path.extend_from_slice(component);
            }
        }
    }
    if path.is_empty() { b"/".to_vec() } else { path }
}

/// Returns the component of `path` before its last slash, which is empty for a name in the root directory.
pub fn dirname(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
}

/// Returns the component of `path` after its last slash.
pub fn basename(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Resolves `name` against `dir`, following symlinks as the kernel would.
///
/// `target_of` returns the target of a path that is a symlink. The last component is followed only
/// if `follows_last` is set. After 40 links, further links are treated as plain names.
pub fn resolve_symlinks<E>(
    dir: &[u8],
    name: &[u8],
    follows_last: bool,
    mut target_of: impl FnMut(&[u8]) -> Result<Option<Vec<u8>>, E>,
) -> Result<Vec<u8>, E> {
    const MAX_LINKS: usize = 40;
    let reversed_components = |text: &[u8]| -> Vec<Vec<u8>> {
        text.rsplit(|&byte| byte == b'/')
            .filter(|component| !component.is_empty())
            .map(Vec::from)
            .collect()
    };
    let mut path = join_path(dir, b"");
    // The components that are still to be resolved, with the next one last.
    let mut remaining = reversed_components(name);
    let mut links = 0;
    while let Some(component) = remaining.pop() {
        let next = join_path(&path, &component);
        let may_follow = links < MAX_LINKS && (follows_last || !remaining.is_empty());
        let target = if may_follow { target_of(&next)? } else { None };
        match target {
            Some(target) => {
                links += 1;
                if target.starts_with(b"/") {
                    path = b"/".to_vec();
                }
                remaining.extend(reversed_components(&target));
            }
            None => path = next,
        }
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_followed_before_dots() {
        let follow = |name: &str, follows_last| {
            let path = resolve_symlinks(b"/a", name.as_bytes(), follows_last, |path| {
                Ok::<_, ()>(match path {
                    b"/a/deep" => Some(b"/x/y".to_vec()),
                    b"/a/loop" => Some(b"./loop".to_vec()),
                    _ => None,
                })
            });
            String::from_utf8(path.unwrap()).unwrap()
        };
        assert_eq!(follow("deep/..//z", false), "/x/z");
        assert_eq!(follow("deep", false), "/a/deep");
        assert_eq!(follow("deep", true), "/x/y");
        assert_eq!(follow("loop", true), "/a/loop");
        assert_eq!(follow("../../..", true), "/");
    }
}
