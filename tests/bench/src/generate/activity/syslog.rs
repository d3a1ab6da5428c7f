//! A log daemon, into which all other daemons and every login flow.

use super::Init;
use crate::generate::object::{Handle, Shape};
use crate::generate::random::Draw;
use crate::generate::script::{Process, Script};

const SOCKET: &str = "/run/systemd/journal/stdout";

pub struct Syslog {
    daemon: Process,
    pub file: Handle,
    clients: Vec<(Process, Handle)>,
}

impl Syslog {
    pub fn start(s: &mut Script, init: &mut Init<'_>) -> Self {
        let daemon = init.start(s, 0, "rsyslogd -n -iNONE");
        Self { daemon, file: init.system.file("/var/log/syslog"), clients: Vec::new() }
    }

    /// These keep their connections.
    pub fn attach<'a>(&mut self, s: &mut Script, clients: impl Iterator<Item = &'a Process>) {
        self.clients = clients.map(|&client| (client, self.open(s, client))).collect();
    }

    pub fn chatter(&self, s: &mut Script) {
        let (client, connection) = s.random.popular(&self.clients);
        self.send(s, *client, connection);
    }

    /// One message, on a connection of its own.
    pub fn note(&self, s: &mut Script, client: Process) {
        let connection = self.open(s, client);
        self.send(s, client, &connection);
    }

    fn open(&self, s: &mut Script, client: Process) -> Handle {
        let connection = s.object(Shape::Unix(SOCKET));
        s.connect(client, &connection);
        s.accept(self.daemon, &connection);
        connection
    }

    fn send(&self, s: &mut Script, client: Process, connection: &Handle) {
        s.write(client, connection);
        s.read(self.daemon, connection);
        s.write(self.daemon, &self.file);
    }
}
