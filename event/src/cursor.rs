//! The fields that records are made of. Each reader gives `None` where the bytes run out.

use std::net::{Ipv6Addr, SocketAddr};

use crate::wire::{PATH_CUT, PATH_DETACHED, PATH_OWN_ROOT, PATH_UNLINKED};
use crate::{Key, Name, Owner, Path, Range};

pub(crate) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn flag(&mut self) -> Option<bool> {
        Some(self.byte()? != 0)
    }

    /// The low three bits count the bytes that follow the first.
    pub fn int(&mut self) -> Option<u64> {
        let bytes = self.take(usize::from(self.0.first()? & 7) + 1)?;
        Some(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)) >> 3)
    }

    pub fn int32(&mut self) -> Option<u32> {
        self.int()?.try_into().ok()
    }

    pub fn word(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.take(8)?.try_into().ok()?))
    }

    /// A key that may be 0.
    pub fn any_key(&mut self) -> Option<Key> {
        self.word().map(Key)
    }

    pub fn optional_key(&mut self) -> Option<Option<Key>> {
        self.any_key().map(|key| key.kind().map(|_| key))
    }

    pub fn key(&mut self) -> Option<Key> {
        self.any_key().filter(|key| key.kind().is_some())
    }

    pub fn text(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.0)?)?;
        self.byte()?;
        Some(text)
    }

    pub fn counted(&mut self) -> Option<&'a [u8]> {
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

    pub fn name(&mut self) -> Option<Name> {
        Some(Name { folder: self.path()?, text: self.text()?.to_vec() })
    }

    pub fn owner(&mut self) -> Option<Owner> {
        let (pid, inner_pid, uid) = (self.int32()?, self.int32()?, self.int32()?);
        Some(Owner { pid, inner_pid: (inner_pid != 0).then_some(inner_pid), uid })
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
