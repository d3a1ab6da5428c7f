//! Paths as the kernel has them, and names as the store does.

/// A Unix socket's name. An abstract one has `@` for its leading zero byte, as in `ss`.
pub fn unix_socket_name(name: &[u8]) -> Vec<u8> {
    match name {
        [0, rest @ ..] => [b"@", rest].concat(),
        _ => name.iter().copied().take_while(|&byte| byte != 0).collect(),
    }
}

/// A name in a container is stored as the container's id, a zero byte and the path there.
pub fn stored_name(container: &[u8], path: &[u8]) -> Vec<u8> {
    if container.is_empty() { path.to_vec() } else { [container, &[0], path].concat() }
}

/// The container of a stored name, which is empty for the host, and its path.
pub fn split_stored_name(name: &[u8]) -> (&[u8], &[u8]) {
    name.iter().position(|&byte| byte == 0).map_or((&[], name), |at| (&name[..at], &name[at + 1..]))
}

/// Whether a log would show the end of this stored name. It does not for those in /proc.
pub fn is_removal_logged(name: &[u8]) -> bool {
    !split_stored_name(name).1.starts_with(b"/proc/")
}

/// Starts a path that has lost its beginning, so that it does not pass for a whole one.
pub const CUT_PATH_PREFIX: &[u8] = b".../";

/// Joins `name` to `folder`, and takes out `.`, `..` and doubled slashes.
pub fn join_path(folder: &[u8], name: &[u8]) -> Vec<u8> {
    let mut path = Vec::with_capacity(folder.len() + name.len() + 1);
    for part in folder.split(|&byte| byte == b'/').chain(name.split(|&byte| byte == b'/')) {
        match part {
            b"" | b"." => {}
            b".." => path.truncate(dirname(&path).len()),
            _ => path.extend([b"/", part].concat()),
        }
    }
    if path.is_empty() { b"/".to_vec() } else { path }
}

/// Empty for a name in the root folder.
pub fn dirname(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
}

pub fn basename(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Follows the symlinks in `name`, from `folder`. `target_of` knows the links; the last name is
/// followed only on request.
pub fn resolve_symlinks<E>(
    folder: &[u8],
    name: &[u8],
    follows_last: bool,
    mut target_of: impl FnMut(&[u8]) -> Result<Option<Vec<u8>>, E>,
) -> Result<Vec<u8>, E> {
    const MAX_LINKS: usize = 40;
    let reversed = |text: &[u8]| -> Vec<Vec<u8>> {
        text.rsplit(|&byte| byte == b'/').filter(|part| !part.is_empty()).map(Vec::from).collect()
    };
    let (mut path, mut left, mut links) = (join_path(folder, b""), reversed(name), 0);
    while let Some(part) = left.pop() {
        let next = join_path(&path, &part);
        let may_follow = links < MAX_LINKS && (follows_last || !left.is_empty());
        match if may_follow { target_of(&next)? } else { None } {
            Some(target) => {
                links += 1;
                if target.starts_with(b"/") {
                    path = b"/".to_vec();
                }
                left.extend(reversed(&target));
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
