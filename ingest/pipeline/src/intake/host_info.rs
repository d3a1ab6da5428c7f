//! What an agent reports about its machine, and how the machine's clock compares with the server's.
//! Traces use the addresses and the clock skew to join connections across hosts.
//!
//! Both are stored in each of the host's *sources*, which are the store's descriptions of its logs.

use std::net::IpAddr;

use backtrail_graph::{Skew, Source, Time};

/// The most IP addresses that are kept for one host.
pub const MAX_ADDRESSES: usize = 64;
/// The length of a round of clock measurements. The least delayed one in each round counts.
const ROUND_NS: u64 = 60_000_000_000;

/// The current boot of an agent's host.
#[derive(Clone, Default)]
pub struct HostInfo {
    pub(super) boot_id: String,
    pub(super) addresses: Vec<IpAddr>,
    current_round: Option<Round>,
    previous_round: Option<Round>,
}

/// One round of clock measurements.
#[derive(Clone, Copy)]
struct Round {
    start: Time,
    /// The time of the host's boot on the server's clock. A request's delay makes a measurement too
    /// late, so this is the earliest one.
    booted_at_ns: i128,
}

impl HostInfo {
    /// Records the host's boot id and addresses. A new boot discards the clock measurements.
    pub fn update(&mut self, boot_id: &str, addresses: &[IpAddr]) {
        if boot_id != self.boot_id {
            *self = Self { boot_id: boot_id.to_owned(), ..Self::default() };
        }
        self.addresses = addresses.iter().copied().take(MAX_ADDRESSES).collect();
    }

    /// Records that a request which was sent at `boot_ns` on the host's boot clock arrived at `now`
    /// on the server's clock.
    pub fn measure_clock(&mut self, boot_ns: u64, now: Time) {
        let booted_at_ns = i128::from(now.0) - i128::from(boot_ns);
        match &mut self.current_round {
            Some(round) if now.0.abs_diff(round.start.0) < ROUND_NS => {
                round.booted_at_ns = round.booted_at_ns.min(booted_at_ns);
            }
            current => self.previous_round = current.replace(Round { start: now, booted_at_ns }),
        }
    }

    /// Adds the clock skew and the addresses to a source of this boot. `booted_at` is the time of the
    /// boot on the source's own clock.
    pub(super) fn describe_source(&self, source: &mut Source, booted_at: Time) {
        source.skew = source.skew.into_iter().chain(self.skew(booted_at)).reduce(Skew::hull);
        for address in &self.addresses {
            if !source.addresses.contains(address) && source.addresses.len() < MAX_ADDRESSES {
                source.addresses.push(*address);
            }
        }
    }

    /// Returns how far a clock that has the boot at `booted_at` is ahead of the server's. A round
    /// that has just begun may have seen only delayed requests, so the previous one is preferred.
    fn skew(&self, booted_at: Time) -> Option<Skew> {
        let round = self.previous_round.or(self.current_round)?;
        let skew_ns = (i128::from(booted_at.0) - round.booted_at_ns).try_into().ok()?;
        Some(Skew { min_ns: skew_ns, max_ns: skew_ns })
    }
}
