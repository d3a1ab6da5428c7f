//! Writes the system calls with which one process would have caused each recorded event.
//!
//! The submodules add the methods of [`Caller`], by subject.

mod actions;
mod changes;
mod descriptors;
mod flows;
mod sockets;

use backtrail_event::Key;

use super::call::Call;
use super::host::Host;
use super::process::Process;

/// A process while its calls are being written. For that time it is out of the host's table, so
/// that both can be borrowed mutably.
pub(super) struct Caller<'a> {
    pub host: &'a mut Host,
    pub process: &'a mut Process,
}

impl Caller<'_> {
    pub fn call(&mut self, call: Call) {
        self.host.records.add_call(&self.process.identity, &call);
    }
}

impl Host {
    /// Runs `write_calls` as the process `key`. Does nothing for a process that has not been
    /// described, since no record could name it.
    pub fn with_caller(&mut self, key: Key, write_calls: impl FnOnce(&mut Caller)) {
        if let Some(mut process) = self.processes.remove(key) {
            write_calls(&mut Caller { host: self, process: &mut process });
            self.processes.insert(key, process);
        }
    }
}
