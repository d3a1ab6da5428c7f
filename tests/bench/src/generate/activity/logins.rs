//! The simulated cron and sshd, and the shells that they start.

use std::rc::Rc;

use fastrand::Rng;

use super::init::{Init, root_dir};
use super::network::inbound;
use super::shell::Shell;
use super::syslog::Syslog;
use crate::generate::object::{Credentials, Login, ObjectKind, ObjectRef};
use crate::generate::random::Draw;
use crate::generate::script::{Call, Process, Script};
use crate::generate::system::{System, USERS, numbered_files};
use crate::generate::time::{MILLISECOND, SECOND};

pub struct Logins {
    cron: Process,
    sshd: Process,
    cron_scripts: Vec<ObjectRef>,
    /// One file for each cron script, which every run of that script reads and rewrites.
    stamp_files: Vec<ObjectRef>,
    session_count: u32,
}

impl Logins {
    pub fn start(script: &mut Script, init: &mut Init<'_>) -> Self {
        let random = &mut Rng::with_seed(2);
        Self {
            cron: init.start(script, 0, "cron -f"),
            sshd: init.start(script, 0, "sshd -D"),
            cron_scripts: numbered_files(random, 80, "/usr/local/lib/jobs", ".sh"),
            stamp_files: numbered_files(random, 80, "/var/lib/jobs", ".last"),
            session_count: 0,
        }
    }

    /// Gives the process the credentials of a new login session.
    fn log_in(&mut self, script: &mut Script, process: Process, uid: u32, is_cron: bool) {
        self.session_count += 1;
        let cgroup = if is_cron {
            "/system.slice/cron.service".to_owned()
        } else {
            format!("/user.slice/user-{uid}.slice/session-{}.scope", self.session_count)
        };
        let credentials =
            Credentials { uid, login: Some(Login { uid, session: self.session_count }), cgroup };
        script.call(process, Call::SetCredentials(Rc::new(credentials)));
    }

    /// Runs one cron script of a few commands.
    pub fn cron_job(&mut self, script: &mut Script, system: &System, syslog: &Syslog) {
        let number = script.random.zipf(self.cron_scripts.len());
        // Cron forks a process that starts the job, and collects its output.
        let monitor = script.fork(self.cron);
        system.read_config(script, monitor, 10);
        syslog.log_once(script, monitor);
        let child = script.fork(monitor);
        // These are the uids of root (twice), www-data, postgres and deploy.
        self.log_in(script, child, [0, 0, 33, 105, 1001][number % 5], true);
        let cron_script = &self.cron_scripts[number];
        let cwd = Rc::from("/var/spool/reports");
        let command = format!("/bin/sh {}", cron_script.path());
        let process = system.exec(script, Some(child), system.tool("dash"), &cwd, &command);
        script.read(process, cron_script);
        script.read(process, &self.stamp_files[number]);
        let output = script.object(ObjectKind::Pipe);
        let mut shell = Shell { system, process, cwd, output, files: Vec::new() };
        for _ in 0..script.random.u32(1..=8) {
            shell.run_command(script);
            script.pause(10 * MILLISECOND);
        }
        shell.remove_newest_files(script, 2);
        script.rewrite(process, &self.stamp_files[number]);
        script.exit(process);
        script.read(monitor, &shell.output);
        script.exit(monitor);
    }

    /// Runs one SSH session, in which a person types commands.
    pub fn session(&mut self, script: &mut Script, system: &System, syslog: &Syslog) {
        // The first four users are system accounts, which do not log in.
        let user = script.random.popular(&USERS[4..]);
        let connection = inbound(script, 22, 50);
        script.accept(self.sshd, &connection);
        let server = system.run(script, self.sshd, &root_dir(), "sshd -D -R");
        system.read_config(script, server, 16);
        script.receive(server, &connection);
        syslog.log_once(script, server);
        let child = script.fork(server);
        let cwd = Rc::from(format!("/home/{}", user.name));
        self.log_in(script, child, user.uid, false);
        let process = system.exec(script, Some(child), system.tool("bash"), &cwd, "-bash");
        system.read_config(script, process, 10);
        let input = script.object(ObjectKind::Pipe);
        let output = script.object(ObjectKind::Pipe);
        let mut shell = Shell { system, process, cwd, output, files: Vec::new() };
        for _ in 0..1 + script.random.zipf(80) {
            script.pause(12 * SECOND);
            script.receive(server, &connection);
            script.write(server, &input);
            script.read(process, &input);
            shell.run_command(script);
            script.read(server, &shell.output);
            script.write(server, &connection);
        }
        script.exit(process);
        syslog.log_once(script, server);
        script.exit(server);
    }

    /// Compresses each log into a new file, and empties the log.
    pub fn rotate_logs(&self, script: &mut Script, system: &System, logs: &[&ObjectRef]) {
        let rotator = system.run(script, self.cron, &root_dir(), "logrotate /etc/logrotate.conf");
        for log in logs {
            let gzip = system.run(script, rotator, &root_dir(), &format!("gzip -c {}", log.path()));
            script.read(gzip, log);
            script.pause(SECOND);
            script.save(gzip, format!("{}-{}.gz", log.path(), script.now / SECOND));
            script.exit(gzip);
            script.rewrite(rotator, log);
        }
        script.exit(rotator);
    }
}
