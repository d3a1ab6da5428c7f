//! Handles the calls that move data: reads, writes, sends, receives, copies and memory mappings.
//!
//! A *key* is the hash by which Backtrail's events refer to a process or an object. `UNREPORTED_FD`
//! stands for a descriptor whose number the sensor does not give.

use backtrail_event::{BootNs, EventKind, Hint, Inference, Key, KeyKind, Range};

use super::EventHandler;
use crate::linux::{MAP_ANONYMOUS, MAP_SHARED, PROT_WRITE};
use crate::replay::keys::{NO_KEY, key_from_numbers};
use crate::replay::state::{FlowKeys, Object, SharedSocket};
use crate::{Address, CallDetail, UNREPORTED_FD};

/// The source or the destination of a transfer.
struct TransferEnd {
    key: Key,
    /// The instant from which data may have gone through `key`.
    start: BootNs,
}

/// Returns the instant before which nothing can have flowed through `object`.
fn usable_since(object: &Object) -> BootNs {
    match object {
        Object::Socket(socket) => socket.borrow().connected_at,
        _ => BootNs(0),
    }
}

impl EventHandler<'_> {
    /// Emits a read at the current instant.
    pub(super) fn emit_read(&mut self, key: Key) {
        self.emit(EventKind::Read { key, until: self.now(), is_busy: false });
    }

    /// Emits a read from `object` or a write to it, which lasts until the call's end.
    pub(super) fn transfer(&mut self, object: &Object, is_write: bool) {
        let Some(TransferEnd { key, start }) = self.transfer_end(object, is_write) else { return };
        let now = self.now();
        let event = if !is_write {
            EventKind::Read { key, until: now, is_busy: false }
        } else if start == now {
            EventKind::Write { key, busy_until: None }
        } else {
            // A write that lasts is expressed as a copy from the process's memory.
            EventKind::Copy { from: NO_KEY, to: key, until: Some(now), is_busy: false }
        };
        self.host.emit_at(start, self.process.key, event);
    }

    pub(super) fn transfer_through_fd(&mut self, fd: i32, is_write: bool) {
        let object = self.object_of(fd);
        self.transfer(&object, is_write);
    }

    /// Handles a send or a receive, which shows that the descriptor is a socket.
    pub(super) fn send_or_receive(&mut self, fd: i32, is_send: bool) {
        let descriptor = self.process.descriptors.get(fd);
        let is_unknown = descriptor.is_none_or(|descriptor| descriptor.object.is_unknown());
        // An unknown object may be shared with other processes, so it keeps its key unless an
        // address says more.
        let object = if fd == UNREPORTED_FD || (is_unknown && self.event.address.is_none()) {
            self.object_of(fd)
        } else {
            Object::Socket(self.socket_in_use(fd))
        };
        self.transfer(&object, is_send);
    }

    /// Handles a copy inside the kernel. If nothing flows through one side, it is a plain transfer
    /// on the other.
    pub(super) fn copy(&mut self, source_fd: i32, destination_fd: i32) {
        let source = self.object_of(source_fd);
        let destination = self.object_of(destination_fd);
        match (self.transfer_end(&source, false), self.transfer_end(&destination, true)) {
            (Some(from), Some(to)) => {
                let usable_since = usable_since(&source).max(usable_since(&destination));
                let start = from.start.min(to.start).max(usable_since);
                let until = Some(self.now());
                let event = EventKind::Copy { from: from.key, to: to.key, until, is_busy: false };
                self.host.emit_at(start, self.process.key, event);
            }
            (Some(_), None) => self.transfer(&source, false),
            (None, _) => self.transfer(&destination, true),
        }
    }

    /// Handles `FICLONERANGE`, whose source descriptor is in the caller's memory and so is not
    /// logged. It may be any file that the process has open for reading.
    pub(super) fn copy_from_unknown_source(&mut self, destination_fd: i32) {
        let start = self.latest_start();
        let now = self.now();
        for fd in self.process.descriptors.open_in(0..=i32::MAX) {
            if let Some(descriptor) = self.process.descriptors.get(fd)
                && descriptor.can_read
                && let Some(FlowKeys { read: key, .. }) = descriptor.object.keys()
                && key.kind() == Some(KeyKind::File)
            {
                self.host.infer_between(Inference::Transfer, key, self.process.key, start, now);
            }
        }
        self.transfer_through_fd(destination_fd, true);
    }

    /// Handles a mapping of a file, or of anonymous memory that is shared.
    pub(super) fn mmap(&mut self, range: Range, protection: u64, flags: u64) {
        const SHARED_ANONYMOUS: u64 = MAP_SHARED | MAP_ANONYMOUS;
        let returned = self.now();
        if let Some(CallDetail::Mapping { descriptor: fd, flags }) = self.event.detail
            && u64::from(flags) & MAP_ANONYMOUS == 0
        {
            let Some(keys) = self.object_of(fd).keys() else { return };
            // `mprotect` can make a mapping writable later, so the descriptor's mode decides if it
            // is known.
            let may_write = match self.process.descriptors.get(fd) {
                Some(descriptor) if !descriptor.object.is_unknown() => descriptor.can_write,
                _ => protection & PROT_WRITE != 0,
            };
            let can_write = may_write && u64::from(flags) & MAP_SHARED != 0;
            self.emit(EventKind::Map { key: keys.read, returned, range, can_write });
        } else if flags & SHARED_ANONYMOUS == SHARED_ANONYMOUS {
            let key = self.host.new_key(KeyKind::Memory);
            self.emit(EventKind::Channel { key, number: 0 });
            self.emit(EventKind::Map { key, returned, range, can_write: true });
        }
    }

    /// Returns the key of a System V message queue or memory segment, and emits its description.
    pub(super) fn sysv_ipc_key(&mut self, kind: KeyKind, id: u32) -> Key {
        let key = key_from_numbers(kind, [id.into()]);
        self.emit(EventKind::Channel { key, number: id });
        key
    }

    /// Returns `None` if nothing flows through `object`.
    fn transfer_end(&mut self, object: &Object, is_write: bool) -> Option<TransferEnd> {
        let key = match object {
            Object::Socket(socket) => self.socket_key(socket, is_write),
            other => other.keys()?.select(is_write),
        };
        // Nobody waits on a file. But a write to a pipe or a socket wakes its reader, which often
        // ends its own call first, so such a write counts from as early as possible, and the read
        // as late.
        let start = match key.kind() {
            Some(KeyKind::File) => self.latest_start(),
            _ if is_write => self.earliest_start().max(usable_since(object)),
            _ => self.now(),
        };
        Some(TransferEnd { key, start })
    }

    /// Returns the key of a socket's connection, or that of its datagrams with the call's peer.
    fn socket_key(&mut self, shared: &SharedSocket, is_send: bool) -> Key {
        let mut socket = shared.borrow_mut();
        let address = &self.event.address;
        let names_peer = matches!(address, Some(Address::Ip(_) | Address::Unix(_)));
        let names_other_peer = names_peer && socket.is_datagram && *address != socket.peer;
        match socket.keys {
            Some(keys) if !names_other_peer => keys.select(is_send),
            _ if names_peer || socket.is_datagram => {
                self.datagram_key(&socket, address.as_ref(), is_send)
            }
            _ => {
                self.host.coverage.has_unknown_descriptors = true;
                let label =
                    format!("of pid {}, whose peer the log does not show", self.process.pid);
                self.emit_hint(Hint::Labelled { key: socket.id, label: label.into() });
                socket.keys = Some(FlowKeys::both(socket.id));
                socket.id
            }
        }
    }
}
