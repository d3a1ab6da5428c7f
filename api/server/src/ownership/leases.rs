//! This server's in-memory view of the leases: those that it holds, and those that it or another
//! server wants. The catalog has the authoritative copy, and this file does no I/O.
//!
//! A *lease* is a server's time-limited right to take a host's uploads, or to run the cluster's
//! background work. The *catalog* is the SQL database that the servers share.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use backtrail_catalog::LEASE_DURATION;
use parking_lot::Mutex;

/// How long after a renewal this server relies on its leases. That ends well before the catalog
/// lets another server have them.
pub(super) const LEASE_VALIDITY: Duration = LEASE_DURATION.saturating_sub(Duration::from_secs(3));
/// How long a request to another server, for a host or for a flush, stands unless it is repeated.
pub(super) const REQUEST_DURATION: Duration = Duration::from_secs(4);

/// This server's row in the catalog. Renewing the row renews all leases that were taken under it.
#[derive(Clone)]
pub(super) struct Registration {
    /// The id of the row. A server whose registration has lapsed registers under another id.
    pub server_id: Arc<str>,
    pub valid_until: Instant,
}

pub(super) struct Leases {
    registration: Mutex<Registration>,
    /// The server id under which each lease was acquired, by the lease's name. A host's lease is
    /// named after the host.
    held: Mutex<HashMap<String, Arc<str>>>,
    /// When this server last wanted each host that it does not own.
    wanted: Mutex<HashMap<String, Instant>>,
    wanted_by_others: Mutex<BTreeSet<String>>,
    /// The hosts that are being adopted or released at this moment.
    in_transfer: Mutex<BTreeSet<String>>,
}

/// The exclusive right to adopt or release one host.
pub(super) struct TransferGuard<'a> {
    leases: &'a Leases,
    host: &'a str,
}

impl Drop for TransferGuard<'_> {
    fn drop(&mut self) {
        self.leases.in_transfer.lock().remove(self.host);
    }
}

impl Leases {
    pub fn new(registration: Registration) -> Self {
        Self {
            registration: Mutex::new(registration),
            held: Mutex::default(),
            wanted: Mutex::default(),
            wanted_by_others: Mutex::default(),
            in_transfer: Mutex::default(),
        }
    }

    pub fn server_id(&self) -> Arc<str> {
        self.registration.lock().server_id.clone()
    }

    pub fn set_registration(&self, registration: Registration) {
        *self.registration.lock() = registration;
    }

    /// Returns whether this server holds the lease, and no other server can at this moment.
    pub fn is_valid(&self, name: &str) -> bool {
        let Registration { server_id, valid_until } = self.registration.lock().clone();
        Instant::now() < valid_until && self.held.lock().get(name) == Some(&server_id)
    }

    /// Returns whether the lease was acquired under the current registration, even if the renewal
    /// of that is late.
    pub fn is_held(&self, name: &str) -> bool {
        let server_id = self.server_id();
        self.held.lock().get(name) == Some(&server_id)
    }

    /// Returns whether the lease was acquired under an earlier registration, which has lapsed.
    pub fn is_lost(&self, name: &str) -> bool {
        self.held.lock().get(name).is_some_and(|server_id| *server_id != self.server_id())
    }

    /// Records a lease that the catalog has granted to `server_id`.
    pub fn insert(&self, name: &str, server_id: Arc<str>) {
        self.held.lock().insert(name.to_owned(), server_id);
        self.wanted.lock().remove(name);
    }

    /// Forgets a lease, and returns whether it was recorded.
    pub fn remove(&self, name: &str) -> bool {
        self.held.lock().remove(name).is_some()
    }

    pub fn mark_wanted(&self, host: &str) {
        self.wanted.lock().insert(host.to_owned(), Instant::now());
    }

    /// Forgets the hosts that have not been wanted lately, and returns the remaining ones.
    pub fn wanted_hosts(&self) -> BTreeSet<String> {
        let mut wanted = self.wanted.lock();
        wanted.retain(|_, wanted_at| wanted_at.elapsed() < REQUEST_DURATION);
        wanted.keys().cloned().collect()
    }

    pub fn set_wanted_by_others(&self, hosts: BTreeSet<String>) {
        *self.wanted_by_others.lock() = hosts;
    }

    pub fn is_wanted_by_others(&self, host: &str) -> bool {
        self.wanted_by_others.lock().contains(host)
    }

    /// Returns `None` if another task is already adopting or releasing the host.
    pub fn begin_transfer<'a>(&'a self, host: &'a str) -> Option<TransferGuard<'a>> {
        let is_first = self.in_transfer.lock().insert(host.to_owned());
        if is_first { Some(TransferGuard { leases: self, host }) } else { None }
    }
}
