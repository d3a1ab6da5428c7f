//! A simulated log daemon, into which the other daemons and every login flow.

use super::init::Init;
use crate::generate::object::{ObjectKind, ObjectRef};
use crate::generate::random::Draw;
use crate::generate::script::{Process, Script};

const SOCKET: &str = "/run/systemd/journal/stdout";

pub struct Syslog {
    daemon: Process,
    pub file: ObjectRef,
    /// The daemons that stay connected, each with its connection.
    clients: Vec<(Process, ObjectRef)>,
}

impl Syslog {
    pub fn start(script: &mut Script, init: &mut Init<'_>) -> Self {
        let daemon = init.start(script, 0, "rsyslogd -n -iNONE");
        Self { daemon, file: init.system.file("/var/log/syslog"), clients: Vec::new() }
    }

    /// Connects the daemons that keep their connections open.
    pub fn attach<'a>(&mut self, script: &mut Script, clients: impl Iterator<Item = &'a Process>) {
        self.clients = clients.map(|&client| (client, self.open(script, client))).collect();
    }

    /// Logs one message from one of the connected daemons.
    pub fn log_from_daemon(&self, script: &mut Script) {
        let (client, connection) = script.random.popular(&self.clients);
        self.send(script, *client, connection);
    }

    /// Logs one message from `client`, on a connection of its own.
    pub fn log_once(&self, script: &mut Script, client: Process) {
        let connection = self.open(script, client);
        self.send(script, client, &connection);
    }

    fn open(&self, script: &mut Script, client: Process) -> ObjectRef {
        let connection = script.object(ObjectKind::Unix(SOCKET));
        script.connect(client, &connection);
        script.accept(self.daemon, &connection);
        connection
    }

    fn send(&self, script: &mut Script, client: Process, connection: &ObjectRef) {
        script.write(client, connection);
        script.read(self.daemon, connection);
        script.write(self.daemon, &self.file);
    }
}
