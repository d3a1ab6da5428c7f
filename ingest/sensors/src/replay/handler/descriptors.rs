//! Looks up and changes the process's descriptors, and handles the calls that create pipes and
//! eventfds.
//!
//! A *key* is the hash by which Backtrail's events refer to a process or an object. `UNREPORTED_FD`
//! stands for a descriptor whose number the sensor does not give.

use backtrail_event::{EventKind, Hint, KeyKind};

use super::EventHandler;
use crate::replay::keys::key_from_numbers;
use crate::replay::state::{Descriptor, Object};
use crate::{AT_FDCWD, UNREPORTED_FD};

impl EventHandler<'_> {
    /// Returns a descriptor that the call has used, and that must therefore be open. If the log has
    /// not shown its opening, it is added as an unknown object.
    pub(super) fn descriptor_in_use(&mut self, fd: i32) -> Descriptor {
        let descriptors = &self.process.descriptors;
        if let Some(descriptor) = descriptors.get(fd) {
            return descriptor.clone();
        }
        // One that was never closed may be inherited, so relatives derive the same key for it.
        let key = if descriptors.was_closed(fd) {
            self.host.new_key(KeyKind::Device)
        } else {
            key_from_numbers(KeyKind::Device, [descriptors.origin.0, fd as u64])
        };
        let label = format!("whatever descriptor {fd} of pid {} led to", self.process.pid);
        self.emit_hint(Hint::Labelled { key, label: label.into_bytes() });
        self.host.coverage.has_unknown_descriptors = true;
        let descriptor = Descriptor::read_write(Object::Unknown(key), false);
        self.process.descriptors.set(fd, Some(descriptor.clone()));
        descriptor
    }

    /// Returns the object that the call used through `fd`. If the sensor reports no number, the
    /// event's path or address identifies the object.
    pub(super) fn object_of(&mut self, fd: i32) -> Object {
        if fd != UNREPORTED_FD {
            self.descriptor_in_use(fd).object
        } else if let Some(item) = self.event.paths.first() {
            self.resolve_object(AT_FDCWD, item)
        } else if self.event.address.is_some() {
            Object::Socket(self.socket_from_addresses())
        } else {
            Object::Inert
        }
    }

    /// Adds a descriptor that the call has returned, and begins any flows that must be inferred for
    /// it.
    pub(super) fn add_descriptor(&mut self, fd: i32, descriptor: Descriptor) {
        self.replace_descriptor(fd, Some(descriptor.clone()));
        self.begin_inferred_flows(&descriptor);
    }

    pub(super) fn close(&mut self, fd: i32) {
        self.replace_descriptor(fd, None);
    }

    pub(super) fn duplicate(&mut self, old_fd: i32, new_fd: i32, is_cloexec: bool) {
        if old_fd != new_fd {
            let descriptor = Descriptor { is_cloexec, ..self.descriptor_in_use(old_fd) };
            self.replace_descriptor(new_fd, Some(descriptor));
        }
    }

    pub(super) fn pipe(&mut self, read_fd: i32, write_fd: i32, is_cloexec: bool) {
        let key = self.host.new_key(KeyKind::Pipe);
        self.emit_hint(Hint::Labelled { key, label: b"pipe".to_vec() });
        let both_ends = Descriptor::read_write(Object::with_key(key), is_cloexec);
        self.add_descriptor(read_fd, Descriptor { can_write: false, ..both_ends.clone() });
        self.add_descriptor(write_fd, Descriptor { can_read: false, ..both_ends });
    }

    pub(super) fn eventfd(&mut self, fd: i32) {
        let key = self.host.new_key(KeyKind::Eventfd);
        self.emit(EventKind::Channel { key, number: 0 });
        self.add_descriptor(fd, Descriptor::read_write(Object::with_key(key), false));
    }

    fn replace_descriptor(&mut self, fd: i32, descriptor: Option<Descriptor>) {
        if fd != UNREPORTED_FD
            && let Some(old) = self.process.descriptors.set(fd, descriptor)
            && let Some(keys) = old.object.keys()
        {
            self.end_flows_of_closed(keys);
        }
    }
}
