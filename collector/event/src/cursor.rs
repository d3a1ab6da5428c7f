//! The fields that records are made of. Each reader gives `None` where the bytes run out.

use std::net::{Ipv6Addr, SocketAddr};

use crate::wire::{PATH_CUT, PATH_DETACHED, PATH_OWN_ROOT, PATH_UNLINKED};
use crate::{Key, Path, PathArg, ProcessIds, Range};

pub(crate) struct Cursor<'a> {
    pub remaining: &'a [u8],
    /// Set when a field is well-formed but has a value that only a later release knows.
    pub has_unknown_value: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { remaining: bytes, has_unknown_value: false }
    }

    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.remaining.split_off(..len)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.remaining.split_off_first().copied()
    }

    pub fn flag(&mut self) -> Option<bool> {
        Some(self.byte()? != 0)
    }

    /// The low three bits count the bytes that follow the first.
    pub fn int(&mut self) -> Option<u64> {
        let bytes = self.take(usize::from(self.remaining.first()? & 7) + 1)?;
        Some(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)) >> 3)
    }

    pub fn int32(&mut self) -> Option<u32> {
        self.int()?.try_into().ok()
    }

    pub fn fixed64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.take(8)?.try_into().ok()?))
    }

    /// Reads a one-byte enumeration. For an unknown value it sets `has_unknown_value` and returns
    /// `stand_in`, which determines the layout of the remaining fields.
    pub fn variant<T>(&mut self, from_number: fn(u8) -> Option<T>, stand_in: T) -> Option<T> {
        let known = from_number(self.byte()?);
        self.has_unknown_value |= known.is_none();
        Some(known.unwrap_or(stand_in))
    }

    /// Reads a key that may be 0.
    pub fn any_key(&mut self) -> Option<Key> {
        let key = Key(self.fixed64()?);
        self.has_unknown_value |= key != Key(0) && key.kind().is_none();
        Some(key)
    }

    pub fn optional_key(&mut self) -> Option<Option<Key>> {
        self.any_key().map(|key| key.kind().map(|_| key))
    }

    pub fn key(&mut self) -> Option<Key> {
        self.any_key().filter(|&key| key != Key(0))
    }

    pub fn text(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.remaining)?)?;
        self.byte()?;
        Some(text)
    }

    pub fn length_prefixed(&mut self) -> Option<&'a [u8]> {
        let len = self.int()?.try_into().ok()?;
        self.take(len)
    }

    /// The kernel walks a path from its last name to its first.
    pub fn path(&mut self) -> Option<Path> {
        let mut names = Vec::with_capacity(8);
        loop {
            match self.text()? {
                [] => break,
                name => names.push(name),
            }
        }
        let flags = self.byte()?;
        if flags & (PATH_CUT | PATH_DETACHED) == 0 {
            names.resize(names.len().max(1) + 1, &[]);
        }
        names.reverse();
        Some(Path {
            bytes: names.join(&b'/'),
            is_cut: flags & PATH_CUT != 0,
            is_unlinked: flags & PATH_UNLINKED != 0,
            is_from_own_root: flags & PATH_OWN_ROOT != 0,
        })
    }

    pub fn path_arg(&mut self) -> Option<PathArg> {
        Some(PathArg { dir: self.path()?, text: self.text()?.to_vec() })
    }

    pub fn process_ids(&mut self) -> Option<ProcessIds> {
        let (pid, inner_pid, uid) = (self.int32()?, self.int32()?, self.int32()?);
        Some(ProcessIds { pid, inner_pid: (inner_pid != 0).then_some(inner_pid), uid })
    }

    pub fn range(&mut self) -> Option<Range> {
        Some(Range { start: self.int()?, len: self.int()? })
    }

    pub fn endpoint(&mut self) -> Option<SocketAddr> {
        let address: [u8; 16] = self.take(16)?.try_into().ok()?;
        let port = self.int()?.try_into().ok()?;
        Some(SocketAddr::new(Ipv6Addr::from(address).to_canonical(), port))
    }
}
