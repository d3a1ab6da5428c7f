//! Sums the kernel's profiled threads by process.

use std::collections::BTreeMap;
use std::io::{self, Read};

use backtrail_profile::{ProcessStatus, State};
use libbpf_rs::{Iter, Link};

use crate::sink::take;
use crate::skeleton::types::profiled_thread;

/// `describe` gives the executable and the state of the profile with an id, if there still is one.
pub fn list(
    walker: &Link,
    describe: impl Fn(u32) -> Option<(String, State)>,
) -> io::Result<Vec<ProcessStatus>> {
    let (mut bytes, mut all) = (Vec::new(), BTreeMap::new());
    Iter::new(walker).map_err(io::Error::other)?.read_to_end(&mut bytes)?;
    let mut rest = &bytes[..];
    while let Some(thread @ profiled_thread { pid, .. }) = take(&mut rest) {
        let Some((exe, state)) = describe(thread.id) else { continue };
        let new =
            ProcessStatus { pid, exe, state, threads: 0, calls: 0, anomalies: 0, in_frame: 0 };
        let process = all.entry(pid).or_insert(new);
        process.threads += 1;
        process.calls += thread.calls;
        process.anomalies = process.anomalies.saturating_add(thread.anomalies);
        process.in_frame = process.in_frame.max(thread.in_frame);
    }
    Ok(all.into_values().collect())
}
