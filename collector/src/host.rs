//! Asks what this machine is and what it can do.

use std::io::Read;
use std::time::Duration;
use std::{fs, io};

use backtrail_event::{BootNs, Header};
use libbpf_rs::btf::Btf;
use libbpf_rs::btf::types::{Func, Typedef};
use nix::time::ClockId;

use crate::{Error, Feature, Options};

const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";
const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
const CAP_BPF: u64 = 1 << 39;

const UNSEEN_CHANNELS: &str = "not recorded: UDP and other datagram sockets, io_uring and AIO, \
    vmsplice, shared anonymous memory, IPC, eventfd, signals, access to another process's memory, \
    core dumps, data in extended attributes or names, a terminal's master side, and the calls of \
    32-bit programs";

pub fn clock_ns(clock: ClockId) -> u64 {
    clock.now().map_or(0, |time| Duration::from(time).as_nanos() as u64)
}

/// The clock that the BPF programs read.
pub fn now() -> BootNs {
    BootNs(clock_ns(ClockId::CLOCK_BOOTTIME))
}

/// The length of a jiffy.
pub fn tick() -> Result<Duration, Error> {
    Ok(ClockId::CLOCK_MONOTONIC_COARSE.res()?.into())
}

pub fn random() -> io::Result<u128> {
    let mut bytes = [0; 16];
    fs::File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(u128::from_le_bytes(bytes))
}

/// Explains why the kernel denied us.
pub fn denial() -> Error {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let held = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok())
        .unwrap_or(0);
    let has = |capability: u64| held & (capability | CAP_SYS_ADMIN) != 0;
    match (has(CAP_BPF), has(CAP_PERFMON)) {
        (false, false) => Error::Privileges("CAP_BPF and CAP_PERFMON are"),
        (false, true) => Error::Privileges("CAP_BPF is"),
        (true, false) => Error::Privileges("CAP_PERFMON is"),
        (true, true) => Error::Refused,
    }
}

/// The features that the kernel has and the options allow.
pub fn features(options: &Options) -> Result<Vec<Feature>, Error> {
    let btf = Btf::from_path(BTF_PATH).map_err(|_| Error::NoBtf)?;
    let has_function = |name: &str| btf.type_by_name::<Func<'_>>(name).is_some();
    let has_tracepoint =
        |name: &str| btf.type_by_name::<Typedef<'_>>(&format!("btf_trace_{name}")).is_some();
    let ctime_tracepoints = ["inode_set_ctime_to_ts", "ctime_ns_xchg", "ctime_xchg_skip"];
    let found = [
        (Feature::Casts, has_function("bpf_rdonly_cast")),
        (Feature::FindVma, has_function("bpf_find_vma")),
        (Feature::Witnesses, ctime_tracepoints.into_iter().all(has_tracepoint)),
    ];
    let is_usable =
        |&(feature, is_there): &(Feature, bool)| is_there && !options.without.contains(&feature);
    Ok(found.into_iter().filter(is_usable).map(|(feature, _)| feature).collect())
}

pub fn header(options: &Options, features: &[Feature]) -> Result<Header, Error> {
    let setting = |name: &str| {
        fs::read(format!("/proc/sys/kernel/{name}"))
            .map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
            .map_err(|error| io::Error::other(format!("cannot read /proc ({error}); mount it")))
    };
    let mut blind_spots = vec![
        "only the recorded commands and their descendants were watched".to_owned(),
        UNSEEN_CHANNELS.to_owned(),
    ];
    if !features.contains(&Feature::FindVma) {
        blind_spots.push("this kernel does not show a program's dynamic loader".to_owned());
    }
    if !features.contains(&Feature::Witnesses) {
        let reason = "renames, links, deletions and mode changes were matched to files by name";
        blind_spots.push(reason.to_owned());
    }
    if !options.broken_rules.is_empty() {
        blind_spots
            .push("a rule of reduction was taken out, so any flow may be missing".to_owned());
    }
    Ok(Header {
        host: setting("hostname")?,
        boot: setting("random/boot_id")?,
        session: format!("{:032x}", random()?),
        kernel: setting("osrelease")?,
        boot_ns: now().0,
        wall_ns: clock_ns(ClockId::CLOCK_REALTIME),
        window_ns: if options.reduce { options.window.as_nanos() as u64 } else { 0 },
        blind_spots,
    })
}
