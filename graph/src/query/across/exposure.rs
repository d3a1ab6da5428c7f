//! The other hosts whose gaps can have hidden the far end of a connection.

use std::collections::BTreeSet;
use std::net::IpAddr;

use foldhash::HashMap;

use super::{Clock, end_of, source_of};
use crate::Skew;
use crate::query::coverage::Exposure;
use crate::query::subgraph::Subgraph;
use crate::store::Manifest;

/// An address that more hosts have is that of a private bridge on each.
const MAX_OWNERS: usize = 4;

/// By address, the hosts that have it, each with its clock.
fn owners(manifest: &Manifest) -> HashMap<IpAddr, Vec<(&String, Option<Skew>)>> {
    let mut owners = HashMap::<_, Vec<_>>::default();
    for source in manifest.sources.values() {
        let owner = (&source.id.host, source.skew);
        source.addresses.iter().for_each(|&ip| owners.entry(ip).or_default().push(owner));
    }
    for (host, (_, addresses)) in &manifest.absences {
        for &ip in addresses {
            let known = owners.entry(ip).or_default();
            if known.iter().all(|owner| owner.0 != host) {
                known.push((host, None));
            }
        }
    }
    owners
}

/// A connection to a host of the fleet has no other end while that host's records are missing.
pub(in crate::query) fn expose(exposure: &mut Exposure, manifest: &Manifest, found: &Subgraph) {
    let mut all = None;
    for &node in found.nodes.keys() {
        let located = &found.objects[&node.object];
        let Some(end) = end_of(manifest, located.object.view_of(node), &located.occurrences, node)
        else {
            continue;
        };
        let far = all.get_or_insert_with(|| owners(manifest)).get(&end.remote.ip());
        let (Some(far), Some(own)) = (far, source_of(manifest, located)) else { continue };
        let hosts = BTreeSet::from_iter(far.iter().map(|owner| owner.0));
        let is_theirs = hosts.len() <= MAX_OWNERS && !hosts.contains(&own.id.host);
        for &(host, skew) in far.iter().filter(|_| is_theirs) {
            let span = Clock::between(own.skew, skew).convert(end.seen);
            exposure.entry(host.clone()).or_default().push(span);
        }
    }
}
