//! The hosts that this server has lately been asked about, by a query or an alert.
//!
//! In a cluster the heartbeat publishes them, and their owners then flush each new record at once,
//! so that this server can see it. Outside a cluster nothing reads them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use backtrail_protocol::messages::MAX_HOST_BYTES;
use parking_lot::Mutex;

/// How long a host stays watched after it was last asked about.
const WATCH_DURATION: Duration = Duration::from_secs(120);
const MAX_WATCHED_HOSTS: usize = 64;

#[derive(Default)]
pub(crate) struct WatchedHosts {
    last_asked: Mutex<BTreeMap<String, Instant>>,
}

impl WatchedHosts {
    /// Starts or renews the watch on a host, unless too many others are watched. The name comes
    /// from a request, so one that is too long for an agent's host is ignored.
    pub fn add(&self, host: &str) {
        let mut last_asked = self.last_asked.lock();
        let has_room = last_asked.len() < MAX_WATCHED_HOSTS || last_asked.contains_key(host);
        if has_room && host.len() <= MAX_HOST_BYTES {
            last_asked.insert(host.to_owned(), Instant::now());
        }
    }

    /// Forgets the watches that have expired, and returns the remaining hosts.
    pub(super) fn current(&self) -> BTreeSet<String> {
        let mut last_asked = self.last_asked.lock();
        last_asked.retain(|_, asked_at| asked_at.elapsed() < WATCH_DURATION);
        last_asked.keys().cloned().collect()
    }
}
