//! Cron and sshd, and the shells that they start.

use std::rc::Rc;

use fastrand::Rng;

use super::shell::Shell;
use super::syslog::Syslog;
use super::web::inbound;
use super::{Init, USERS, root};
use crate::generate::object::{Credentials, Handle, Shape};
use crate::generate::random::Draw;
use crate::generate::script::{Call, MILLISECOND, Process, SECOND, Script};
use crate::generate::system::{System, files};

pub struct Logins {
    cron: Process,
    sshd: Process,
    scripts: Vec<Handle>,
    /// One for each script, which every run rewrites.
    stamps: Vec<Handle>,
    sessions: u32,
}

impl Logins {
    pub fn start(s: &mut Script, init: &mut Init<'_>) -> Self {
        let random = &mut Rng::with_seed(2);
        Self {
            cron: init.start(s, 0, "cron -f"),
            sshd: init.start(s, 0, "sshd -D"),
            scripts: files(random, 80, "/usr/local/lib/jobs", ".sh"),
            stamps: files(random, 80, "/var/lib/jobs", ".last"),
            sessions: 0,
        }
    }

    fn log_in(&mut self, s: &mut Script, process: Process, uid: u32, is_cron: bool) {
        self.sessions += 1;
        let cgroup = match is_cron {
            true => "/system.slice/cron.service".to_owned(),
            false => format!("/user.slice/user-{uid}.slice/session-{}.scope", self.sessions),
        };
        let credentials = Credentials { uid, login: Some((uid, self.sessions)), cgroup };
        s.call(process, Call::Become(Rc::new(credentials)));
    }

    pub fn cron_job(&mut self, s: &mut Script, system: &System, syslog: &Syslog) {
        let (number, monitor) = (s.random.zipf(self.scripts.len()), s.fork(self.cron));
        system.configure(s, monitor, 10);
        syslog.note(s, monitor);
        let child = s.fork(monitor);
        self.log_in(s, child, [0, 0, 33, 105, 1001][number % 5], true);
        let (script, cwd) = (&self.scripts[number], Rc::from("/var/spool/reports"));
        let command = format!("/bin/sh {}", script.path());
        let process = system.exec(s, Some(child), system.tool("dash"), &cwd, &command);
        s.read(process, script);
        s.read(process, &self.stamps[number]);
        let output = s.object(Shape::Pipe);
        let mut shell = Shell { system, process, cwd, output, files: Vec::new() };
        for _ in 0..s.random.u32(1..=8) {
            shell.command(s);
            s.pause(10 * MILLISECOND);
        }
        shell.remove(s, 2);
        s.rewrite(process, &self.stamps[number]);
        s.exit(process);
        s.read(monitor, &shell.output);
        s.exit(monitor);
    }

    pub fn session(&mut self, s: &mut Script, system: &System, syslog: &Syslog) {
        let (&(uid, name), connection) = (s.random.popular(&USERS[4..]), inbound(s, 22, 50));
        s.accept(self.sshd, &connection);
        let server = system.run(s, self.sshd, &root(), "sshd -D -R");
        system.configure(s, server, 16);
        s.receive(server, &connection);
        syslog.note(s, server);
        let (child, cwd) = (s.fork(server), Rc::from(format!("/home/{name}")));
        self.log_in(s, child, uid, false);
        let process = system.exec(s, Some(child), system.tool("bash"), &cwd, "-bash");
        system.configure(s, process, 10);
        let (input, output) = (s.object(Shape::Pipe), s.object(Shape::Pipe));
        let mut shell = Shell { system, process, cwd, output, files: Vec::new() };
        for _ in 0..1 + s.random.zipf(80) {
            s.pause(12 * SECOND);
            s.receive(server, &connection);
            s.write(server, &input);
            s.read(process, &input);
            shell.command(s);
            s.read(server, &shell.output);
            s.write(server, &connection);
        }
        s.exit(process);
        syslog.note(s, server);
        s.exit(server);
    }

    /// Compresses each log into a new file, and empties it.
    pub fn rotate(&self, s: &mut Script, system: &System, logs: &[&Handle]) {
        let rotator = system.run(s, self.cron, &root(), "logrotate /etc/logrotate.conf");
        for log in logs {
            let gzip = system.run(s, rotator, &root(), &format!("gzip -c {}", log.path()));
            s.read(gzip, log);
            s.pause(SECOND);
            s.save(gzip, format!("{}-{}.gz", log.path(), s.now / SECOND));
            s.exit(gzip);
            s.rewrite(rotator, log);
        }
        s.exit(rotator);
    }
}
