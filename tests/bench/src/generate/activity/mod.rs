//! What the host does, and how often.

mod build;
mod database;
mod logins;
mod shell;
mod syslog;
mod web;

use std::rc::Rc;

use serde::Serialize;

use self::build::Runner;
pub use self::build::{JOB_NODES, Job};
use self::database::Database;
use self::logins::Logins;
use self::syslog::Syslog;
use self::web::Web;
use super::object::Credentials;
use super::random::Draw;
use super::script::{Call, MILLISECOND, Process, SECOND, Script};
use super::system::System;

pub const USERS: [(u32, &str); 9] = [
    (0, "root"),
    (33, "www-data"),
    (105, "postgres"),
    (998, "ci"),
    (1000, "ada"),
    (1001, "deploy"),
    (1002, "grace"),
    (1003, "ken"),
    (1004, "radia"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Boot,
    Web,
    Database,
    Logging,
    Cron,
    Logins,
    Builds,
}

impl Activity {
    pub const ALL: [Self; 7] = {
        use Activity::*;
        [Boot, Web, Database, Logging, Cron, Logins, Builds]
    };
}

enum Pace {
    /// Independent arrivals, with this mean gap.
    Random(u64),
    Every(u64),
}

struct Source {
    activity: Activity,
    pace: Pace,
    write: fn(&mut Workload, &mut Script),
}

const SOURCES: [Source; 7] = [
    Source {
        activity: Activity::Web,
        pace: Pace::Random(220 * MILLISECOND),
        write: |host, s| host.web.serve(s),
    },
    Source {
        activity: Activity::Database,
        pace: Pace::Random(600 * MILLISECOND),
        write: |host, s| host.database.query(s),
    },
    Source {
        activity: Activity::Logging,
        pace: Pace::Random(SECOND),
        write: |host, s| host.syslog.chatter(s),
    },
    Source {
        activity: Activity::Logging,
        pace: Pace::Every(86_400 * SECOND),
        write: |host, s| {
            host.logins.rotate(s, &host.system, &[&host.web.access_log, &host.syslog.file]);
        },
    },
    Source {
        activity: Activity::Cron,
        pace: Pace::Random(6 * SECOND),
        write: |host, s| host.logins.cron_job(s, &host.system, &host.syslog),
    },
    Source {
        activity: Activity::Logins,
        pace: Pace::Random(40 * SECOND),
        write: |host, s| host.logins.session(s, &host.system, &host.syslog),
    },
    Source {
        activity: Activity::Builds,
        pace: Pace::Every(400 * SECOND),
        write: |host, s| host.jobs.push(host.runner.build(s, &host.system, host.jobs.len())),
    },
];

pub struct Workload {
    system: System,
    syslog: Syslog,
    /// In percent.
    load: u64,
    web: Web,
    database: Database,
    logins: Logins,
    runner: Runner,
    /// When each source next starts something.
    due: [u64; SOURCES.len()],
    pub jobs: Vec<Job>,
}

/// The first process, which starts the daemons.
struct Init<'a> {
    system: &'a mut System,
    process: Process,
}

impl Init<'_> {
    fn start(&self, s: &mut Script, uid: u32, command: &str) -> Process {
        let (child, name) = (s.fork(self.process), command.split(' ').next().unwrap_or(command));
        s.call(child, Call::Become(Credentials::service(uid, name)));
        let daemon = self.system.exec(s, Some(child), self.system.tool(name), &root(), command);
        self.system.configure(s, daemon, 8);
        daemon
    }
}

fn root() -> Rc<str> {
    Rc::from("/")
}

impl Workload {
    pub fn boot(s: &mut Script, load: u64, phase: Option<u64>) -> Self {
        let mut system = System::install();
        let process = system.exec(s, None, system.tool("systemd"), &root(), "/sbin/init");
        let init = &mut Init { system: &mut system, process };
        let mut syslog = Syslog::start(s, init);
        let (web, database) = (Web::start(s, init), Database::start(s, init));
        let (logins, runner) = (Logins::start(s, init), Runner::start(s, init));
        syslog.attach(s, web.workers.iter().chain(&database.backends).chain([&process]));
        let due = SOURCES.map(|source| match source.pace {
            Pace::Random(mean_ns) => s.now + s.random.arrival(mean_ns * 100 / load),
            Pace::Every(period_ns) => {
                s.now + phase.map_or(period_ns / 16, |it| period_ns / 100 * it)
            }
        });
        Self { system, syslog, web, database, logins, runner, due, load, jobs: Vec::new() }
    }

    /// Writes all steps of the next thing that begins. Returns when the one after it does.
    pub fn start_next(&mut self, s: &mut Script) -> u64 {
        let index = (0..SOURCES.len()).min_by_key(|&index| self.due[index]).expect("a source");
        let Source { activity, pace, write } = &SOURCES[index];
        (s.now, s.activity) = (self.due[index], *activity);
        self.due[index] += match *pace {
            Pace::Random(mean_ns) => s.random.arrival(mean_ns * 100 / self.load),
            Pace::Every(period_ns) => period_ns,
        };
        write(self, s);
        self.due.into_iter().min().expect("a source")
    }
}
