//! Records a command, a cgroup or the whole host into a log.

mod capture;
mod digests;
mod error;
mod escort;
mod host;
mod kernel;
mod lanes;
mod ledger;
mod mapped;
mod options;
mod priority;
mod probes;
mod profiles;
mod pump;
mod recorder;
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

pub use capture::{Capture, parse_size};
pub use error::Error;
pub use host::{boot_id, host_name, now};
pub use kernel::Kernel;
pub use options::{Feature, Options, Overload, Rule, Scope};
pub use priority::Weight;
pub use profiles::Profiling;
pub use recorder::{Outcome, Progress, Recorder};
