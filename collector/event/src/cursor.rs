//! Reads the field types that records are made of, which `docs/log-format.md` lists. Each method
//! returns `None` if the bytes run out or the field is malformed.

use std::net::{Ipv6Addr, SocketAddr};

use crate::wire::{PATH_CUT, PATH_DETACHED, PATH_OWN_ROOT, PATH_UNLINKED};
use crate::{Key, Path, PathArg, ProcessIds, Range};

pub(crate) struct Cursor<'a> {
    pub remaining: &'a [u8],
    /// Whether a field was well-formed but had a value that only a later release knows.
    pub has_unknown_value: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { remaining: bytes, has_unknown_value: false }
    }

    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.remaining.split_off(..len)
    }

    pub fn array<const LEN: usize>(&mut self) -> Option<[u8; LEN]> {
        self.take(LEN)?.try_into().ok()
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.remaining.split_off_first().copied()
    }

    pub fn flag(&mut self) -> Option<bool> {
        Some(self.byte()? != 0)
    }

    /// Reads a variable-length integer, whose low three bits count the bytes after the first.
    pub fn int(&mut self) -> Option<u64> {
        let bytes = self.take(usize::from(self.remaining.first()? & 7) + 1)?;
        Some(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)) >> 3)
    }

    /// Reads a variable-length integer that must fit in 32 bits.
    pub fn int32(&mut self) -> Option<u32> {
        self.int()?.try_into().ok()
    }

    pub fn fixed64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// Reads a one-byte enumeration. For an unknown value it sets `has_unknown_value` and returns
    /// `fallback`, which determines the layout of the remaining fields.
    pub fn variant<T>(&mut self, from_number: fn(u8) -> Option<T>, fallback: T) -> Option<T> {
        let known = from_number(self.byte()?);
        self.has_unknown_value |= known.is_none();
        Some(known.unwrap_or(fallback))
    }

    /// Reads a key that may be 0.
    pub fn any_key(&mut self) -> Option<Key> {
        let key = Key(self.fixed64()?);
        self.has_unknown_value |= key != Key(0) && key.kind().is_none();
        Some(key)
    }

    /// Reads a key, and gives `Some(None)` for the key 0 or an unknown kind.
    pub fn optional_key(&mut self) -> Option<Option<Key>> {
        self.any_key().map(|key| key.kind().map(|_| key))
    }

    /// Reads a key that must not be 0.
    pub fn key(&mut self) -> Option<Key> {
        self.any_key().filter(|&key| key != Key(0))
    }

    /// Reads bytes up to a terminating zero.
    pub fn text(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.remaining)?)?;
        self.byte()?;
        Some(text)
    }

    pub fn length_prefixed(&mut self) -> Option<&'a [u8]> {
        let len = self.int()?.try_into().ok()?;
        self.take(len)
    }

    /// Reads a path. The kernel walks from a file up to the root, so the components come last
    /// first, followed by an empty component and a byte of flags.
    pub fn path(&mut self) -> Option<Path> {
        let mut components = Vec::with_capacity(8);
        loop {
            match self.text()? {
                [] => break,
                component => components.push(component),
            }
        }
        let flags = self.byte()?;
        if flags & (PATH_CUT | PATH_DETACHED) == 0 {
            // An empty first component gives the leading slash. The root needs two.
            components.resize(components.len().max(1) + 1, &[]);
        }
        components.reverse();
        Some(Path {
            bytes: components.join(&b'/'),
            is_cut: flags & PATH_CUT != 0,
            is_unlinked: flags & PATH_UNLINKED != 0,
            is_from_own_root: flags & PATH_OWN_ROOT != 0,
        })
    }

    pub fn path_arg(&mut self) -> Option<PathArg> {
        Some(PathArg { dir: self.path()?, text: self.text()?.to_vec() })
    }

    pub fn process_ids(&mut self) -> Option<ProcessIds> {
        let pid = self.int32()?;
        let inner_pid = self.int32()?;
        let uid = self.int32()?;
        Some(ProcessIds { pid, inner_pid: (inner_pid != 0).then_some(inner_pid), uid })
    }

    pub fn range(&mut self) -> Option<Range> {
        Some(Range { start: self.int()?, len: self.int()? })
    }

    /// Reads an address and a port. IPv4 addresses are stored as IPv4-mapped IPv6 addresses.
    pub fn endpoint(&mut self) -> Option<SocketAddr> {
        let address: [u8; 16] = self.array()?;
        let port = self.int()?.try_into().ok()?;
        Some(SocketAddr::new(Ipv6Addr::from(address).to_canonical(), port))
    }
}
