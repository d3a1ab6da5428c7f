//! Asks what this machine is and what it can do.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use backtrail_event::{BootNs, Header};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};
use nix::time::ClockId;

use crate::{Error, Kernel, Options, Scope};

const CAP_KILL: u64 = 1 << 5;
const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
const CAP_BPF: u64 = 1 << 39;

const UNSEEN_PAST: &str = "of a process that was running before it came into scope, asynchronous \
    requests from that time may be missing, and its mappings if it ended at once";

pub fn clock_ns(clock: ClockId) -> u64 {
    clock.now().map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

/// The clock that the BPF programs read.
pub fn now() -> BootNs {
    BootNs(clock_ns(ClockId::CLOCK_BOOTTIME))
}

/// The length of a jiffy.
pub fn jiffy() -> Result<Duration, Error> {
    Ok(ClockId::CLOCK_MONOTONIC_COARSE.res()?.into())
}

pub fn random() -> io::Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(u128::from_le_bytes(bytes))
}

fn capabilities() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let parse = |line: &str| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok();
    status.lines().find_map(parse).unwrap_or(0)
}

pub fn may_signal_anyone() -> bool {
    capabilities() & CAP_KILL != 0
}

/// Explains why the kernel denied us.
pub fn explain_denial() -> Error {
    let held = capabilities();
    let has = |capability: u64| held & (capability | CAP_SYS_ADMIN) != 0;
    match (has(CAP_BPF), has(CAP_PERFMON)) {
        (false, false) => Error::MissingCapabilities("CAP_BPF and CAP_PERFMON are"),
        (false, true) => Error::MissingCapabilities("CAP_BPF is"),
        (true, false) => Error::MissingCapabilities("CAP_PERFMON is"),
        (true, true) => Error::Refused,
    }
}

/// A cgroup's id is its folder's inode number.
pub fn cgroup_id(folder: &Path) -> Result<u64, Error> {
    let refuse = |cause: String| Error::Cgroup { dir: folder.to_owned(), cause };
    let found = fs::metadata(folder).map_err(|error| refuse(error.to_string()))?;
    if !found.is_dir() || statfs(folder)?.filesystem_type() != CGROUP2_SUPER_MAGIC {
        return Err(refuse("it is not a folder of the cgroup v2 filesystem".to_owned()));
    }
    Ok(found.ino())
}

fn kernel_setting(name: &str) -> io::Result<String> {
    fs::read(format!("/proc/sys/kernel/{name}"))
        .map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
        .map_err(|error| io::Error::other(format!("cannot read /proc ({error}); mount it")))
}

pub fn host_name() -> io::Result<String> {
    kernel_setting("hostname")
}

pub fn boot_id() -> io::Result<String> {
    kernel_setting("random/boot_id")
}

pub fn header(options: &Options, kernel: &Kernel) -> Result<Header, Error> {
    let (scope, watched) = match &options.scope {
        Scope::Command => (
            String::new(),
            "only the recorded commands and their descendants were watched".to_owned(),
        ),
        Scope::Cgroup(folder) => {
            let scope = format!("cgroup {:?}", folder.canonicalize()?);
            (scope.clone(), format!("only the processes of the {scope} were watched"))
        }
        Scope::Host => ("host".to_owned(), "the recorder itself was not watched".to_owned()),
    };
    let mut blind_spots = [vec![watched], kernel.blind_spots()].concat();
    blind_spots.extend((!scope.is_empty()).then(|| UNSEEN_PAST.to_owned()));
    if !options.disabled_rules.is_empty() {
        blind_spots
            .push("a rule of reduction was taken out, so any flow may be missing".to_owned());
    }
    Ok(Header {
        host: host_name()?,
        boot: boot_id()?,
        session: format!("{:032x}", random()?),
        kernel: kernel_setting("osrelease")?,
        scope,
        boot_ns: now().0,
        wall_ns: clock_ns(ClockId::CLOCK_REALTIME),
        window_ns: if options.reduce { options.window.as_nanos() as u64 } else { 0 },
        blind_spots,
        ..Header::default()
    })
}
