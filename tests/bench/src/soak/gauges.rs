//! Reads what a process holds at one moment: memory, descriptors and BPF maps. It also counts the
//! wake-ups of the process's threads.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use libbpf_rs::{MapCore, MapHandle, MapType};
use nix::unistd::Pid;

/// Returns the number on the line of a `/proc` file that begins with `name`.
fn numeric_field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

/// Reads `file` in each entry of `dir`, or the entry itself if `file` is empty. Entries that cannot
/// be read are skipped.
fn read_each(dir: String, file: &str) -> Result<Vec<String>> {
    let paths = fs::read_dir(dir)?.flatten().map(|entry| entry.path());
    let paths = paths.map(|path| if file.is_empty() { path } else { path.join(file) });
    Ok(paths.filter_map(|path| fs::read_to_string(path).ok()).collect())
}

/// Returns the process's resident memory that no file backs.
pub fn memory_mib(pid: Pid) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok(numeric_field(&status, "RssAnon:").context("a process has died")? as f64 / 1024.0)
}

pub fn descriptors(pid: Pid) -> Result<f64> {
    Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64)
}

/// The BPF maps that a process has open.
pub struct BpfMaps {
    /// The maps' memory, as the kernel counts it.
    pub mib: f64,
    /// The number of entries in the hash maps.
    pub hash_entries: usize,
}

pub fn bpf_maps(pid: Pid) -> Result<BpfMaps> {
    let infos = read_each(format!("/proc/{pid}/fdinfo"), "")?;
    let maps: BTreeSet<_> = infos
        .iter()
        .filter_map(|info| numeric_field(info, "map_id:").zip(numeric_field(info, "memlock:")))
        .collect();
    let mut bytes = 0;
    let mut hash_entries = 0;
    for (id, memlock) in maps {
        let map = MapHandle::from_map_id(id as u32)?;
        if matches!(map.map_type(), MapType::Hash | MapType::LruHash) {
            hash_entries += map.keys().count();
        }
        bytes += memlock;
    }
    Ok(BpfMaps { mib: bytes as f64 / f64::from(1 << 20), hash_entries })
}

/// How often the threads of a process have gone to sleep.
#[derive(Default)]
pub struct Sleeps {
    pub main_thread: u64,
    pub other_threads: u64,
}

pub fn sleeps(pid: Pid) -> Result<Sleeps> {
    let mut sleeps = Sleeps::default();
    for status in read_each(format!("/proc/{pid}/task"), "status")? {
        let count = numeric_field(&status, "voluntary_ctxt_switches:").unwrap_or(0);
        if numeric_field(&status, "Pid:") == numeric_field(&status, "Tgid:") {
            sleeps.main_thread += count;
        } else {
            sleeps.other_threads += count;
        }
    }
    Ok(sleeps)
}
