//! A simulated PostgreSQL server, and an application that keeps a pool of connections to it.

use std::net::{Ipv4Addr, SocketAddr};

use super::init::Init;
use super::network::ephemeral;
use crate::generate::object::{Object, ObjectRef};
use crate::generate::random::Draw;
use crate::generate::script::{Process, Script};
use crate::generate::time::{MILLISECOND, WINDOW_NS};

const DATA_DIR: &str = "/var/lib/postgresql/15/main";
const POOL_SIZE: usize = 8;
const TABLES: usize = 300;
const WRITES_PER_SEGMENT: u32 = 2000;

pub struct Database {
    application: Process,
    pub backends: Vec<Process>,
    /// The application's connection to each backend.
    connections: Vec<ObjectRef>,
    tables: Vec<ObjectRef>,
    /// By table and backend, the time until which another read is a repeat, which leaves no record.
    repeats_until: Vec<[u64; POOL_SIZE]>,
    wal_segment: ObjectRef,
    wal_writes: u32,
}

fn segment_path(number: u32) -> String {
    format!("{DATA_DIR}/pg_wal/00000001{number:016X}")
}

impl Database {
    pub fn start(script: &mut Script, init: &mut Init<'_>) -> Self {
        // These are the uids of postgres and www-data.
        let server = init.start(script, 105, &format!("postgres -D {DATA_DIR}"));
        let application = init.start(script, 33, "python3.11 -m shop.worker");
        let open = |_| {
            let local = ephemeral(script, Ipv4Addr::LOCALHOST);
            let connection = script.tcp(local, SocketAddr::from((Ipv4Addr::LOCALHOST, 5432)));
            script.connect(application, &connection);
            script.accept(server, &connection);
            (script.fork(server), connection)
        };
        let (backends, connections) = (0..POOL_SIZE).map(open).unzip();
        let table =
            |number| Object::installed(format!("{DATA_DIR}/base/16384/{}", 16_400 + number));
        Self {
            application,
            backends,
            connections,
            tables: (0..TABLES).map(table).collect(),
            repeats_until: vec![[0; POOL_SIZE]; TABLES],
            wal_segment: Object::installed(segment_path(0)),
            wal_writes: 0,
        }
    }

    /// Runs one query, which reads a table and half of the time writes to it.
    pub fn query(&mut self, script: &mut Script) {
        let backend_index = script.random.zipf(POOL_SIZE);
        let table = script.random.zipf(TABLES);
        let backend = self.backends[backend_index];
        let connection = self.connections[backend_index].clone();
        script.write(self.application, &connection);
        script.read(backend, &connection);
        if self.repeats_until[table][backend_index] <= script.now {
            self.repeats_until[table][backend_index] = script.now + WINDOW_NS;
            script.read(backend, &self.tables[table]);
        }
        if script.random.chance(50) {
            self.write_wal(script, backend);
            script.write(backend, &self.tables[table]);
            self.repeats_until[table] = [0; POOL_SIZE];
        }
        script.pause(MILLISECOND);
        script.write(backend, &connection);
        script.read(self.application, &connection);
    }

    /// Appends to the write-ahead log, and replaces its segment when that is full.
    fn write_wal(&mut self, script: &mut Script, backend: Process) {
        self.wal_writes += 1;
        if self.wal_writes.is_multiple_of(WRITES_PER_SEGMENT) {
            script.delete(backend, &self.wal_segment);
            self.wal_segment =
                script.create(backend, segment_path(self.wal_writes / WRITES_PER_SEGMENT));
        }
        script.write(backend, &self.wal_segment);
    }
}
