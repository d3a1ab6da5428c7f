//! A simulated web server: many short connections from many addresses, popular pages and an access
//! log.

use fastrand::Rng;

use super::init::Init;
use super::network::inbound;
use crate::generate::object::{Credentials, ObjectRef};
use crate::generate::random::Draw;
use crate::generate::script::{Call, Process, Script};
use crate::generate::system::numbered_files;
use crate::generate::time::{MILLISECOND, WINDOW_NS};

const WORKERS: usize = 4;
const PAGES: usize = 5000;
const CLIENTS: usize = 2_000_000;

pub struct Web {
    pub workers: [Process; WORKERS],
    pub access_log: ObjectRef,
    pages: Vec<ObjectRef>,
    /// By page and worker, the time until which another read is a repeat, which leaves no record.
    repeats_until: Vec<[u64; WORKERS]>,
}

impl Web {
    pub fn start(script: &mut Script, init: &mut Init<'_>) -> Self {
        let master = init.start(script, 0, "nginx -c /etc/nginx/nginx.conf");
        let workers = [(); WORKERS].map(|()| {
            let worker = script.fork(master);
            // This is the uid of www-data.
            script.call(worker, Call::SetCredentials(Credentials::service(33, "nginx")));
            worker
        });
        Self {
            workers,
            access_log: init.system.file("/var/log/nginx/access.log"),
            pages: numbered_files(&mut Rng::with_seed(1), PAGES, "/var/www/html", ".html"),
            repeats_until: vec![[0; WORKERS]; PAGES],
        }
    }

    /// Serves one connection, which carries one request or a few.
    pub fn serve(&mut self, script: &mut Script) {
        let worker_index = script.random.zipf(WORKERS);
        let connection = inbound(script, 443, CLIENTS);
        let worker = self.workers[worker_index];
        script.accept(worker, &connection);
        script.pause(2 * MILLISECOND);
        script.receive(worker, &connection);
        loop {
            let page = script.random.zipf(PAGES);
            if self.repeats_until[page][worker_index] <= script.now {
                self.repeats_until[page][worker_index] = script.now + WINDOW_NS;
                script.read(worker, &self.pages[page]);
            }
            script.write(worker, &connection);
            script.write(worker, &self.access_log);
            if !script.random.chance(20) {
                return;
            }
            script.pause(300 * MILLISECOND);
        }
    }
}
