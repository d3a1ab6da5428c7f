//! Records a command, a cgroup or the whole host into a log.

mod affinity;
mod args;
mod checkpoint;
mod error;
mod event_loop;
mod hasher;
mod host;
mod kernel;
mod mapped_array;
mod options;
mod priority;
mod probes;
mod profiles;
mod recorder;
mod seal;
pub mod signals;
mod sink;
mod snapshot;
mod supervisor;
mod sweeper;
mod throttle;

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, unsafe_op_in_unsafe_fn)]
mod skeleton {
    include!(concat!(env!("OUT_DIR"), "/collector.skel.rs"));
}

pub use args::{CaptureArgs, parse_size};
pub use error::Error;
pub use host::{boot_id, host_name, now};
pub use kernel::Kernel;
pub use options::{Feature, Options, OverloadPolicy, Rule, Scope};
pub use priority::ClassWeight;
pub use profiles::ProfileSettings;
pub use recorder::{Outcome, Progress, Recorder};
