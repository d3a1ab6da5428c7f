//! Builds the header of a new log: the host, the session, the scope, and the blind spots that are
//! known before the recording starts.

use backtrail_event::Header;
use nix::time::ClockId;

use crate::{Error, Kernel, Options, Scope, host};

const PREEXISTING_BLIND_SPOT: &str = "of a process that was running before it came into scope, \
    asynchronous requests from that time may be missing, and its mappings if it ended at once";
const DISABLED_RULE_BLIND_SPOT: &str =
    "a rule of reduction was taken out, so any flow may be missing";

/// Returns the header for a session that starts now. The caller adds the seal.
pub fn new_header(options: &Options, kernel: &Kernel) -> Result<Header, Error> {
    let scope = match &options.scope {
        Scope::Command => String::new(),
        Scope::Cgroup(dir) => format!("cgroup {:?}", dir.canonicalize()?),
        Scope::Host => "host".to_owned(),
    };
    let scope_blind_spot = match options.scope {
        Scope::Command => {
            "only the recorded commands and their descendants were watched".to_owned()
        }
        Scope::Cgroup(_) => format!("only the processes of the {scope} were watched"),
        Scope::Host => "the recorder itself was not watched".to_owned(),
    };
    let mut blind_spots = vec![scope_blind_spot];
    blind_spots.extend(kernel.blind_spots());
    if options.scope != Scope::Command {
        blind_spots.push(PREEXISTING_BLIND_SPOT.to_owned());
    }
    if !options.disabled_rules.is_empty() {
        blind_spots.push(DISABLED_RULE_BLIND_SPOT.to_owned());
    }
    Ok(Header {
        host: host::host_name()?,
        boot: host::boot_id()?,
        session: format!("{:032x}", host::random()?),
        kernel: host::kernel_setting("osrelease")?,
        scope,
        boot_ns: host::now().0,
        wall_ns: host::clock_ns(ClockId::CLOCK_REALTIME),
        window_ns: if options.reduce { options.window.as_nanos() as u64 } else { 0 },
        blind_spots,
        ..Header::default()
    })
}
