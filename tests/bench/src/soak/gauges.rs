//! What a process holds at one moment.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use libbpf_rs::{MapCore, MapHandle, MapType};
use nix::unistd::Pid;

fn number(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn read_each(folder: String, file: &str) -> Result<Vec<String>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let paths = paths.map(|path| if file.is_empty() { path } else { path.join(file) });
    Ok(paths.filter_map(|path| fs::read_to_string(path).ok()).collect())
}

/// What no file backs.
pub fn memory_mib(pid: Pid) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok(number(&status, "RssAnon:").context("a process has died")? as f64 / 1024.0)
}

pub fn descriptors(pid: Pid) -> Result<f64> {
    Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64)
}

/// Of its BPF maps: the memory as the kernel counts it, and the entries of those that are not arrays.
pub fn maps(pid: Pid) -> Result<[f64; 2]> {
    let infos = read_each(format!("/proc/{pid}/fdinfo"), "")?;
    let maps = infos.iter().filter_map(|it| number(it, "map_id:").zip(number(it, "memlock:")));
    let (mut bytes, mut entries) = (0, 0);
    for (id, memlock) in BTreeSet::from_iter(maps) {
        let map = MapHandle::from_map_id(id as u32)?;
        if matches!(map.map_type(), MapType::Hash | MapType::LruHash) {
            entries += map.keys().count();
        }
        bytes += memlock;
    }
    Ok([bytes as f64 / f64::from(1 << 20), entries as f64])
}

/// How often its main thread, and all the others, have gone to sleep.
pub fn sleeps(pid: Pid) -> Result<[u64; 2]> {
    let mut counts = [0; 2];
    for status in read_each(format!("/proc/{pid}/task"), "status")? {
        let is_other = number(&status, "Pid:") != number(&status, "Tgid:");
        counts[usize::from(is_other)] += number(&status, "voluntary_ctxt_switches:").unwrap_or(0);
    }
    Ok(counts)
}
