//! Boots the simulated host, and then starts each recurring task, such as a web request or a build,
//! when that is due.

use super::build::{Job, Runner};
use super::database::Database;
use super::init::{Init, root_dir};
use super::kind::Activity;
use super::logins::Logins;
use super::syslog::Syslog;
use super::web::Web;
use crate::generate::random::Draw;
use crate::generate::script::Script;
use crate::generate::system::System;
use crate::generate::time::{MILLISECOND, SECOND};

/// How often a task starts.
enum Pace {
    /// Independent arrivals, with this mean interval in nanoseconds at the usual load.
    Random(u64),
    /// A fixed period in nanoseconds, whatever the load.
    Every(u64),
}

/// Something that the host does again and again.
struct Task {
    activity: Activity,
    pace: Pace,
    /// Writes all steps of one occurrence.
    write_steps: fn(&mut Scheduler, &mut Script),
}

const TASKS: [Task; 7] = [
    Task {
        activity: Activity::Web,
        pace: Pace::Random(220 * MILLISECOND),
        write_steps: |host, script| host.web.serve(script),
    },
    Task {
        activity: Activity::Database,
        pace: Pace::Random(600 * MILLISECOND),
        write_steps: |host, script| host.database.query(script),
    },
    Task {
        activity: Activity::Logging,
        pace: Pace::Random(SECOND),
        write_steps: |host, script| host.syslog.log_from_daemon(script),
    },
    Task {
        activity: Activity::Logging,
        pace: Pace::Every(86_400 * SECOND),
        write_steps: |host, script| {
            host.logins.rotate_logs(
                script,
                &host.system,
                &[&host.web.access_log, &host.syslog.file],
            );
        },
    },
    Task {
        activity: Activity::Cron,
        pace: Pace::Random(6 * SECOND),
        write_steps: |host, script| host.logins.cron_job(script, &host.system, &host.syslog),
    },
    Task {
        activity: Activity::Logins,
        pace: Pace::Random(40 * SECOND),
        write_steps: |host, script| host.logins.session(script, &host.system, &host.syslog),
    },
    Task {
        activity: Activity::Builds,
        pace: Pace::Every(400 * SECOND),
        write_steps: |host, script| {
            host.jobs.push(host.runner.build(script, &host.system, host.jobs.len()))
        },
    },
];

/// The state of the host's daemons, and the times of their next tasks.
pub struct Scheduler {
    system: System,
    syslog: Syslog,
    /// The rate of the random tasks, in percent of the usual rate.
    load_percent: u64,
    web: Web,
    database: Database,
    logins: Logins,
    runner: Runner,
    /// When each of `TASKS` next starts.
    due: [u64; TASKS.len()],
    /// The build jobs so far.
    pub jobs: Vec<Job>,
}

impl Scheduler {
    /// Writes the steps that start the daemons. `phase` is how far into its period each periodic
    /// task first starts, in percent.
    pub fn boot(script: &mut Script, load_percent: u64, phase: Option<u64>) -> Self {
        let mut system = System::install();
        let process = system.exec(script, None, system.tool("systemd"), &root_dir(), "/sbin/init");
        let init = &mut Init { system: &mut system, process };
        let mut syslog = Syslog::start(script, init);
        let web = Web::start(script, init);
        let database = Database::start(script, init);
        let logins = Logins::start(script, init);
        let runner = Runner::start(script, init);
        syslog.attach(script, web.workers.iter().chain(&database.backends).chain([&process]));
        let due = TASKS.map(|task| match task.pace {
            Pace::Random(mean_ns) => {
                script.now + script.random.arrival(mean_ns * 100 / load_percent)
            }
            Pace::Every(period_ns) => {
                script.now + phase.map_or(period_ns / 16, |percent| period_ns / 100 * percent)
            }
        });
        Self { system, syslog, web, database, logins, runner, due, load_percent, jobs: Vec::new() }
    }

    /// Writes all steps of the task that is due first. Returns the time at which the following task
    /// starts.
    pub fn start_next(&mut self, script: &mut Script) -> u64 {
        let index = (0..TASKS.len()).min_by_key(|&index| self.due[index]).expect("a task");
        let Task { activity, pace, write_steps } = &TASKS[index];
        script.now = self.due[index];
        script.activity = *activity;
        self.due[index] += match *pace {
            Pace::Random(mean_ns) => script.random.arrival(mean_ns * 100 / self.load_percent),
            Pace::Every(period_ns) => period_ns,
        };
        write_steps(self, script);
        self.due.into_iter().min().expect("a task")
    }
}
