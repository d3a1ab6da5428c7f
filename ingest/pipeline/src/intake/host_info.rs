//! What an agent says of its machine, and how its clock compares with the server's.

use std::net::IpAddr;

use backtrail_graph::{Skew, Source, Time};

/// Of the measurements in so long, the one that was delayed least counts.
const ROUND_NS: u64 = 60_000_000_000;

#[derive(Clone, Default)]
pub struct HostInfo {
    pub(super) boot: String,
    pub(super) addresses: Vec<IpAddr>,
    /// The server's time at which the host booted: by this round, and by the last.
    booted: Option<(i128, Time)>,
    booted_before: Option<i128>,
}

impl HostInfo {
    pub fn update(&mut self, boot: &str, addresses: &[IpAddr]) {
        if boot != self.boot {
            *self = Self { boot: boot.to_owned(), ..Self::default() };
        }
        self.addresses = addresses.iter().copied().take(super::MAX_ADDRESSES).collect();
    }

    /// A request that was sent at `boot_ns` came at `now`.
    pub fn measure_clock(&mut self, boot_ns: u64, now: Time) {
        let booted = i128::from(now.0) - i128::from(boot_ns);
        self.booted = match self.booted {
            Some((best, since)) if now.0.abs_diff(since.0) < ROUND_NS => {
                Some((best.min(booted), since))
            }
            last => {
                self.booted_before = last.map(|(best, _)| best);
                Some((booted, now))
            }
        };
    }

    /// Adds the clock skew and the addresses to a source of this boot, whose times have the boot at `boot`.
    pub(super) fn describe_source(&self, source: &mut Source, boot: Time) {
        source.skew = self.skew(boot, source.skew);
        for address in &self.addresses {
            if !source.addresses.contains(address) && source.addresses.len() < super::MAX_ADDRESSES
            {
                source.addresses.push(*address);
            }
        }
    }

    /// For a source whose times have the boot at `boot`, and whose skew has been `known`. A round
    /// that has just begun may have met only delays, so it widens nothing until it is over.
    fn skew(&self, boot: Time, known: Option<Skew>) -> Option<Skew> {
        let skew = |booted: i128| {
            let ns = (i128::from(boot.0) - booted).try_into().ok()?;
            Some(Skew { min_ns: ns, max_ns: ns })
        };
        let now = self.booted_before.or(self.booted.map(|(best, _)| best)).and_then(skew);
        known.into_iter().chain(now).reduce(Skew::hull)
    }
}
