//! A database, and an application that keeps a pool of connections to it.

use std::net::{Ipv4Addr, SocketAddr};

use super::Init;
use super::web::ephemeral;
use crate::generate::WINDOW_NS;
use crate::generate::object::{Handle, Object};
use crate::generate::random::Draw;
use crate::generate::script::{MILLISECOND, Process, Script};

const DATA: &str = "/var/lib/postgresql/15/main";
const POOL: usize = 8;
const TABLES: usize = 300;
const SEGMENT_WRITES: u32 = 2000;

pub struct Database {
    application: Process,
    pub backends: Vec<Process>,
    connections: Vec<Handle>,
    tables: Vec<Handle>,
    /// Until when each backend's read of each table is a repeat, which leaves no record.
    repeats_until: Vec<[u64; POOL]>,
    segment: Handle,
    writes: u32,
}

fn segment_path(number: u32) -> String {
    format!("{DATA}/pg_wal/00000001{number:016X}")
}

impl Database {
    pub fn start(s: &mut Script, init: &mut Init<'_>) -> Self {
        let server = init.start(s, 105, &format!("postgres -D {DATA}"));
        let application = init.start(s, 33, "python3.11 -m shop.worker");
        let open = |_| {
            let local = ephemeral(s, Ipv4Addr::LOCALHOST);
            let connection = s.tcp(local, SocketAddr::from((Ipv4Addr::LOCALHOST, 5432)));
            s.connect(application, &connection);
            s.accept(server, &connection);
            (s.fork(server), connection)
        };
        let (backends, connections) = (0..POOL).map(open).unzip();
        let table = |number| Object::installed(format!("{DATA}/base/16384/{}", 16_400 + number));
        Self {
            application,
            backends,
            connections,
            tables: (0..TABLES).map(table).collect(),
            repeats_until: vec![[0; POOL]; TABLES],
            segment: Object::installed(segment_path(0)),
            writes: 0,
        }
    }

    pub fn query(&mut self, s: &mut Script) {
        let (index, table) = (s.random.zipf(POOL), s.random.zipf(TABLES));
        let (backend, connection) = (self.backends[index], self.connections[index].clone());
        s.write(self.application, &connection);
        s.read(backend, &connection);
        if self.repeats_until[table][index] <= s.now {
            self.repeats_until[table][index] = s.now + WINDOW_NS;
            s.read(backend, &self.tables[table]);
        }
        if s.random.chance(50) {
            self.log(s, backend);
            s.write(backend, &self.tables[table]);
            self.repeats_until[table] = [0; POOL];
        }
        s.pause(MILLISECOND);
        s.write(backend, &connection);
        s.read(self.application, &connection);
    }

    fn log(&mut self, s: &mut Script, backend: Process) {
        self.writes += 1;
        if self.writes.is_multiple_of(SEGMENT_WRITES) {
            s.delete(backend, &self.segment);
            self.segment = s.create(backend, segment_path(self.writes / SEGMENT_WRITES));
        }
        s.write(backend, &self.segment);
    }
}
