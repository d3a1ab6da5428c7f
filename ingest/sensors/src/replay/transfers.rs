//! Data on the move: reads, writes, copies, mappings, and reaching into other processes.

use backtrail_event::{BootNs, EventKind, Hint, Inference, Key, KeyKind, Range};

use super::descriptors::{Object, Slot};
use super::sockets::Shared;
use super::{Turn, key};
use crate::{AT_FDCWD, Address, CallDetail, UNREPORTED_FD};

const MAP_SHARED: u32 = 1;
const MAP_ANONYMOUS: u32 = 0x20;
const PROT_WRITE: u64 = 2;

impl Turn<'_> {
    /// What a descriptor leads to.
    pub(super) fn target(&mut self, descriptor: i32) -> Object {
        match (descriptor, self.report.paths.first(), &self.report.address) {
            (UNREPORTED_FD, Some(item), _) => self.object(AT_FDCWD, item),
            (UNREPORTED_FD, None, Some(_)) => Object::Socket(self.untold_socket()),
            (UNREPORTED_FD, None, None) => Object::Nothing,
            _ => self.slot(descriptor).object,
        }
    }

    /// The key that data goes through, and from when it may have.
    fn channel(&mut self, object: &Object, is_written: bool) -> Option<(Key, BootNs)> {
        let (key, since) = match object {
            Object::Socket(socket) => (self.socket_key(socket, is_written), socket.borrow().since),
            other => (other.keys()?[usize::from(is_written)], BootNs(0)),
        };
        // A write wakes its reader, which often ends its own call first. Nobody waits on a file.
        let start = match key.kind() {
            Some(KeyKind::File) => self.host.clock.begun_by(self.report.time_ns),
            _ if is_written => BootNs(self.report.time_ns).max(since),
            _ => self.now(),
        };
        Some((key, start))
    }

    fn socket_key(&mut self, shared: &Shared, is_sent: bool) -> Key {
        let (mut socket, address) = (shared.borrow_mut(), &self.report.address);
        let has_peer = matches!(address, Some(Address::Ip(_) | Address::Unix(_)));
        match socket.keys {
            Some(keys) if !(has_peer && socket.is_datagram && *address != socket.peer) => {
                keys[usize::from(is_sent)]
            }
            _ if has_peer || socket.is_datagram => self.datagram_key(&socket, address, is_sent),
            _ => {
                self.host.coverage.has_unknown_descriptors = true;
                let label = format!("of pid {}, whose peer the log does not show", self.me.pid);
                self.hint(Hint::Labelled { key: socket.id, label: label.into() });
                socket.keys = Some([socket.id; 2]);
                socket.id
            }
        }
    }

    pub(super) fn transfer(&mut self, object: &Object, is_written: bool) {
        let Some((key, start)) = self.channel(object, is_written) else { return };
        let now = self.now();
        let what = match is_written {
            false => EventKind::Read { key, until: now, is_busy: false },
            true if start == now => EventKind::Write { key, busy_until: None },
            true => EventKind::Copy { from: Key(0), to: key, until: Some(now), is_busy: false },
        };
        self.host.emit_at(start, self.me.key, what);
    }

    pub(super) fn transfer_at(&mut self, descriptor: i32, is_written: bool) {
        let object = self.target(descriptor);
        self.transfer(&object, is_written);
    }

    /// A send or a receive, which shows that the descriptor is a socket.
    pub(super) fn message(&mut self, descriptor: i32, is_sent: bool) {
        let is_unknown = match self.me.table.get(descriptor) {
            Some(slot) => matches!(slot.object, Object::Unknown(_)),
            None => true,
        };
        // What is not known may be shared with other processes, so it keeps its key if it can.
        let object =
            match descriptor == UNREPORTED_FD || (is_unknown && self.report.address.is_none()) {
                true => self.target(descriptor),
                false => Object::Socket(self.socket_at(descriptor)),
            };
        self.transfer(&object, is_sent);
    }

    pub(super) fn copy(&mut self, from: i32, to: i32) {
        let [source, destination] = [from, to].map(|descriptor| self.target(descriptor));
        match (self.channel(&source, false), self.channel(&destination, true)) {
            (Some((from, begun)), Some((to, early))) => {
                let since = |object: &Object| match object {
                    Object::Socket(socket) => socket.borrow().since,
                    _ => BootNs(0),
                };
                let start = begun.min(early).max(since(&source)).max(since(&destination));
                let what = EventKind::Copy { from, to, until: Some(self.now()), is_busy: false };
                self.host.emit_at(start, self.me.key, what);
            }
            (Some(_), None) => self.transfer(&source, false),
            (None, _) => self.transfer(&destination, true),
        }
    }

    /// The source is in the caller's memory, and may be any file that it has open for reading.
    pub(super) fn copy_from_any(&mut self, to: i32) {
        let start = self.host.clock.begun_by(self.report.time_ns);
        let slots =
            self.me.table.open_in(0..=i32::MAX).into_iter().filter_map(|it| self.me.table.get(it));
        let keys = slots.filter(|slot| slot.can_read).filter_map(|slot| slot.object.keys());
        for [key, _] in keys.filter(|[key, _]| key.kind() == Some(KeyKind::File)) {
            self.host.infer([key, self.me.key], Inference::Transfer, [start, self.host.clock.now]);
        }
        self.transfer_at(to, true);
    }

    pub(super) fn pipe(&mut self, [read, written]: [i32; 2], is_cloexec: bool) {
        let key = self.host.new_key(KeyKind::Pipe);
        self.hint(Hint::Labelled { key, label: b"pipe".to_vec() });
        for (descriptor, can_write) in [(read, false), (written, true)] {
            let object = Object::keyed(key);
            self.add(descriptor, Slot { object, can_read: !can_write, can_write, is_cloexec });
        }
    }

    pub(super) fn map(&mut self, [_, len, protection, flags]: [u64; 4], start: u64) {
        let (key, can_write) = match self.report.detail {
            Some(CallDetail::Mapping { descriptor, flags }) if flags & MAP_ANONYMOUS == 0 => {
                let Some([key, _]) = self.target(descriptor).keys() else { return };
                // `mprotect` can make it writable later.
                let slot = self
                    .me
                    .table
                    .get(descriptor)
                    .filter(|s| !matches!(s.object, Object::Unknown(_)));
                let may_write = slot.map_or(protection & PROT_WRITE != 0, |slot| slot.can_write);
                (key, flags & MAP_SHARED != 0 && may_write)
            }
            _ if flags as u32 & (MAP_SHARED | MAP_ANONYMOUS) == MAP_SHARED | MAP_ANONYMOUS => {
                let key = self.host.new_key(KeyKind::Memory);
                self.emit(EventKind::Channel { key, number: 0 });
                (key, true)
            }
            _ => return,
        };
        self.emit(EventKind::Map {
            key,
            returned: self.now(),
            range: Range { start, len },
            can_write,
        });
    }

    /// A message queue or a segment of System V.
    pub(super) fn ipc(&mut self, kind: KeyKind, id: u64) -> Key {
        let key = key(kind, [id as u32 as u64]);
        self.emit(EventKind::Channel { key, number: id as u32 });
        key
    }

    /// The process that a call reached into. `pid` is as the caller gave it.
    pub(super) fn other_process(&mut self, pid: u64) -> Option<Key> {
        let pid = match self.report.detail {
            Some(CallDetail::TargetPid(pid)) => pid,
            _ => u32::try_from(pid as i32).ok()?,
        };
        let other = (pid != 0 && pid != self.me.pid).then(|| self.host.mention(pid))?;
        let key = other.key;
        self.host.roster.put(other);
        Some(key)
    }
}
