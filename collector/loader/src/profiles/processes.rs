//! Lists the running processes that have a profile, for `backtrail profile ps`. The kernel reports
//! threads, which this module sums by process.

use std::collections::BTreeMap;
use std::io::{self, Read};

use backtrail_profile::{ProcessStatus, State};
use libbpf_rs::{Iter, Link};
use zerocopy::FromBytes;

use crate::wire::profiled_thread;

/// Returns the processes in the order of their pids. `describe_profile` gives the executable's path and
/// the state for a profile id, or `None` if no profile has that id any more.
pub fn list(
    thread_iterator: &Link,
    describe_profile: impl Fn(u32) -> Option<(String, State)>,
) -> io::Result<Vec<ProcessStatus>> {
    let mut bytes = Vec::new();
    Iter::new(thread_iterator).map_err(io::Error::other)?.read_to_end(&mut bytes)?;
    let mut processes = BTreeMap::new();
    let mut remaining = &bytes[..];
    while let Ok((thread, after)) = profiled_thread::read_from_prefix(remaining) {
        remaining = after;
        let Some((exe, state)) = describe_profile(thread.profile_id) else { continue };
        let process = processes.entry(thread.pid).or_insert(ProcessStatus {
            pid: thread.pid,
            exe,
            state,
            threads: 0,
            calls: 0,
            anomalies: 0,
            in_frame: 0,
        });
        process.threads += 1;
        process.calls += thread.calls;
        process.anomalies = process.anomalies.saturating_add(thread.anomalies);
        process.in_frame = process.in_frame.max(thread.anomalies_in_frame);
    }
    Ok(processes.into_values().collect())
}
