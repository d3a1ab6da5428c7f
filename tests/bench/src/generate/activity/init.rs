//! The simulated host's first process, which starts the daemons at boot.

use std::rc::Rc;

use crate::generate::object::Credentials;
use crate::generate::script::{Call, Process, Script};
use crate::generate::system::System;

pub struct Init<'a> {
    pub system: &'a mut System,
    pub process: Process,
}

impl Init<'_> {
    /// Starts `command` as a service that runs as `uid`, and returns the daemon.
    pub fn start(&self, script: &mut Script, uid: u32, command: &str) -> Process {
        let child = script.fork(self.process);
        let name = command.split(' ').next().unwrap_or(command);
        script.call(child, Call::SetCredentials(Credentials::service(uid, name)));
        let daemon =
            self.system.exec(script, Some(child), self.system.tool(name), &root_dir(), command);
        self.system.read_config(script, daemon, 8);
        daemon
    }
}

/// Returns the working directory of the daemons.
pub fn root_dir() -> Rc<str> {
    Rc::from("/")
}
