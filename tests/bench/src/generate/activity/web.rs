//! A web server: many short connections from many addresses, popular pages and an access log.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use fastrand::Rng;

use super::Init;
use crate::generate::WINDOW_NS;
use crate::generate::object::{Credentials, Handle};
use crate::generate::random::Draw;
use crate::generate::script::{Call, MILLISECOND, Process, Script};
use crate::generate::system::files;

const OWN_V4: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);
const OWN_V6: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 0x10);
const WORKERS: usize = 4;
const PAGES: usize = 5000;
const CLIENTS: usize = 2_000_000;

pub struct Web {
    pub workers: [Process; WORKERS],
    pub access_log: Handle,
    pages: Vec<Handle>,
    /// Until when each worker's read of each page is a repeat, which leaves no record.
    repeats_until: Vec<[u64; WORKERS]>,
}

pub fn ephemeral(s: &mut Script, address: impl Into<IpAddr>) -> SocketAddr {
    SocketAddr::new(address.into(), s.random.u16(32_768..61_000))
}

/// A connection to one of this host's ports, from one of `clients` of falling popularity.
pub fn inbound(s: &mut Script, port: u16, clients: usize) -> Handle {
    let mut client = Rng::with_seed(s.random.zipf(clients) as u64);
    let (own, address): (IpAddr, IpAddr) = if client.chance(15) {
        (OWN_V6.into(), Ipv6Addr::from(0x2001_0db8 << 96 | client.u128(..1 << 96)).into())
    } else {
        (OWN_V4.into(), Ipv4Addr::from(client.u32(11 << 24..100 << 24)).into())
    };
    let remote = ephemeral(s, address);
    s.tcp(SocketAddr::new(own, port), remote)
}

/// Has the process ask one of a few servers for something.
pub fn fetch(s: &mut Script, process: Process) {
    let server = Ipv4Addr::new(198, 51, 100, 1 + s.random.zipf(200) as u8);
    let local = ephemeral(s, OWN_V4);
    let connection = s.tcp(local, SocketAddr::new(server.into(), 443));
    s.connect(process, &connection);
    s.write(process, &connection);
    s.pause(30 * MILLISECOND);
    s.receive(process, &connection);
}

impl Web {
    pub fn start(s: &mut Script, init: &mut Init<'_>) -> Self {
        let master = init.start(s, 0, "nginx -c /etc/nginx/nginx.conf");
        let workers = [(); WORKERS].map(|()| {
            let worker = s.fork(master);
            s.call(worker, Call::Become(Credentials::service(33, "nginx")));
            worker
        });
        Self {
            workers,
            access_log: init.system.file("/var/log/nginx/access.log"),
            pages: files(&mut Rng::with_seed(1), PAGES, "/var/www/html", ".html"),
            repeats_until: vec![[0; WORKERS]; PAGES],
        }
    }

    pub fn serve(&mut self, s: &mut Script) {
        let (index, connection) = (s.random.zipf(WORKERS), inbound(s, 443, CLIENTS));
        let worker = self.workers[index];
        s.accept(worker, &connection);
        s.pause(2 * MILLISECOND);
        s.receive(worker, &connection);
        loop {
            let page = s.random.zipf(PAGES);
            if self.repeats_until[page][index] <= s.now {
                self.repeats_until[page][index] = s.now + WINDOW_NS;
                s.read(worker, &self.pages[page]);
            }
            s.write(worker, &connection);
            s.write(worker, &self.access_log);
            if !s.random.chance(20) {
                return;
            }
            s.pause(300 * MILLISECOND);
        }
    }
}
