//! The activities of the simulated host, one to a file, and the scheduler that decides when each of
//! them does something.

mod build;
mod database;
mod init;
mod kind;
mod logins;
mod network;
mod scheduler;
mod shell;
mod syslog;
mod web;

pub use self::build::{JOB_NODES, Job};
pub use self::kind::Activity;
pub use self::scheduler::Scheduler;
